package dispatch

import (
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
)

// A write that would change nothing is served from the replica in this process, before it becomes a
// request, so it needs no deduplication. Memory mode has no log to avoid.

func (d *Dispatcher) canReadNoOp(s *session.Session) bool {
	return d.host == nil && d.replica != nil && d.client.CanBypassLog(s)
}

// readNoOp returns the result of op in session s, or in any session if s is nil. isNoOp is false if
// the call must be sent as a request.
func (d *Dispatcher) readNoOp[A, R any](s *session.Session, op *machine.Op[A, R], args *A) (result R, isNoOp bool) {
	if op.MayBeNoOp(args) && d.canReadNoOp(s) {
		d.readReplica(false, func(m *machine.Machine, now clock.Timestamp) { result, isNoOp = op.ReadNoOp(m, now, args) })
	}
	if isNoOp {
		d.replica.Counters().Count(op.Code(), nil)
	}
	return result, isNoOp
}

// readNoOpPipeline is readNoOp for a pipeline, and stores the results in it.
func (d *Dispatcher) readNoOpPipeline(p *machine.Pipeline) (isNoOp bool) {
	if d.canReadNoOp(nil) && p.Kind() == machine.Write && machine.MayBeNoOp(p) {
		d.readReplica(false, func(m *machine.Machine, now clock.Timestamp) { isNoOp = m.ReadNoOp(now, p) })
	}
	if isNoOp {
		d.replica.Counters().CountCall(p, nil)
	}
	return isNoOp
}
