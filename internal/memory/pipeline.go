package memory

import "github.com/tenon/tenon/internal/machine"

// Run implements [machine.Runner].
func (h *Host) Run(p *machine.Pipeline) bool {
	m := h.LockState(false)
	if m == nil {
		return false
	}
	defer h.UnlockState()
	p.ApplyDirect(m)
	return true
}

// SetInterpreter implements [machine.ScriptHost].
func (h *Host) SetInterpreter(interpret machine.Interpreter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.interpreter == nil {
		h.interpreter = interpret
	}
}

// runScripts executes the scripts, if any, in the single request of batch, and replaces its
// operation with their effects.
func (h *Host) runScripts(batch *machine.Entry) {
	if h.interpreter == nil {
		return
	}
	r := &batch.Requests[0]
	if call, err := machine.ValidateRequest(nil, r, machine.Version); err == nil && machine.HasScript(call) {
		r.Op = h.machine.NewScriptBatch(batch.Timestamp, h.interpreter).Execute(r, call)
	}
}
