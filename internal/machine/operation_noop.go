package machine

import (
	"slices"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/wire"
)

// A no-op is a write that would change nothing in the present state, such as a refused OpAcquire. A
// host that can read linearizably may serve it as a read, without a log entry.

// withNoOp declares when the operation is a no-op. isCandidate excludes calls by their arguments
// alone, so that those need no lock. evaluate must only read the state. If it returns true, applying
// the call at now must return the same result and no error, and change nothing. That must also hold
// at any time between m.now and now, which the next leader may resume from, except for the deadlines
// that [Machine.TimeUntilDeadline] tracks and for the times in the result.
func (op *Op[A, R]) withNoOp(isCandidate func(A) bool, evaluate func(m *Machine, now clock.Timestamp, args A) (R, bool)) *Op[A, R] {
	op.isNoOpCandidate, op.evaluateNoOp = isCandidate, evaluate
	return op
}

// MayBeNoOp reports whether a call with args is a no-op in some state.
func (op *Op[A, R]) MayBeNoOp(args *A) bool {
	return op.isNoOpCandidate != nil && op.isNoOpCandidate(*args)
}

// ReadNoOp returns the result of a call that satisfies MayBeNoOp, or false if it must be logged. m
// must be locked for a linearizable read. It is safe for concurrent use.
func (op *Op[A, R]) ReadNoOp(m *Machine, now clock.Timestamp, args *A) (R, bool) {
	return op.evaluateNoOp(m, m.clampTimestamp(now), *args)
}

// MayBeNoOp is [Op.MayBeNoOp] for a call of kind Write.
func MayBeNoOp(call Call) bool { return call.mayBeNoOp() }

// ReadNoOp is [Op.ReadNoOp] for a call, and stores the result in it.
func (m *Machine) ReadNoOp(now clock.Timestamp, call Call) bool { return call.readNoOp(m, now) }

func (b *BoundCall[A, R]) mayBeNoOp() bool { return b.op.MayBeNoOp(&b.args) }

func (b *BoundCall[A, R]) readNoOp(m *Machine, now clock.Timestamp) (isNoOp bool) {
	b.Result, isNoOp = b.op.ReadNoOp(m, now, &b.args)
	return isNoOp
}

func (p *Pipeline) mayBeNoOp() bool {
	return p.allWrites(Call.mayBeNoOp) && !HasScan(p) && !HasScript(p)
}

// allWrites reports whether every step that is not a read satisfies predicate.
func (p *Pipeline) allWrites(predicate func(Call) bool) bool {
	for i := range p.Commands {
		for _, step := range p.Commands[i].Steps {
			if !step.Kind().IsRead() && !predicate(step) {
				return false
			}
		}
	}
	return true
}

// readNoOp evaluates the writes first, in any order, since none of them changes the state. It then
// runs a copy of the pipeline in which they do nothing, for the reads, guards and size limits.
func (p *Pipeline) readNoOp(m *Machine, now clock.Timestamp) bool {
	if !p.allWrites(func(step Call) bool { return step.readNoOp(m, now) }) {
		return false
	}
	readOnly := *p
	readOnly.Commands = slices.Clone(p.Commands)
	for i := range readOnly.Commands {
		cmd := &readOnly.Commands[i]
		cmd.Steps = slices.Clone(cmd.Steps)
		for j, step := range cmd.Steps {
			if !step.Kind().IsRead() {
				cmd.Steps[j] = &evaluatedStep{Call: step, isOnlyStep: len(cmd.Steps) == 1}
			}
		}
	}
	readOnly.ReadLocal(m, now)
	p.GuardFailed, p.Done = readOnly.GuardFailed, readOnly.Done
	for i := range p.Done {
		p.Commands[i].Err = readOnly.Commands[i].Err
	}
	return true
}

// An evaluatedStep is a no-op that already has its result.
type evaluatedStep struct {
	Call
	isOnlyStep bool
}

func (*evaluatedStep) run(*Machine, clock.Timestamp) error { return nil }
func (*evaluatedStep) compensate(*Machine)                 {}

// Kind is Read in a command of several steps, which otherwise would install an undo log in the
// machine. A command's only step stays a Write, whose result may exceed the pipeline's size limit.
func (s *evaluatedStep) Kind() Kind {
	if s.isOnlyStep {
		return Write
	}
	return Read
}

// ReadNoOpRequest is [Machine.ReadNoOp] for the call of r, and returns its encoded result or nil.
//
// The caller must know that no other transmission of r can still be logged, or the engine could be
// told that nothing happened before the call takes effect.
func (m *Machine) ReadNoOpRequest(coder *wire.Coder, now clock.Timestamp, r *Request, call Call) []byte {
	if !m.IsUnapplied(r) || !call.readNoOp(m, now) {
		return nil
	}
	return encodeResult(coder, call, nil)
}

// IsUnapplied reports whether r would run if it were logged now: its session is live, and neither r
// nor a later request has been applied in its slot.
func (m *Machine) IsUnapplied(r *Request) bool {
	s := m.sessions[r.Session]
	return s != nil && (int(r.Slot) >= len(s.slots) || s.slots[r.Slot].seq < r.Seq)
}

// OpStartConnection tells a leader which requests on a connection were never sent on another, so
// that it may serve those as no-ops. It is not logged, and its sender ignores any reply.
var OpStartConnection = declareOp(119, "connection_start", Read, noFlags, func(*Machine, clock.Timestamp, StartConnection) (None, error) {
	return None{}, nil
}).withMinVersion(Version2)

// StartConnection is the argument of OpStartConnection.
type StartConnection struct {
	FirstSeq uint64 // the Seq of the first request that the engine creates after connecting
}

func (a StartConnection) check() error          { return nil }
func (a *StartConnection) fields(c *wire.Codec) { wire.Uint(c, &a.FirstSeq) }

// GetFirstSeq returns the FirstSeq of a call of OpStartConnection, or false for any other call.
func GetFirstSeq(call Call) (uint64, bool) {
	if start, ok := call.(*BoundCall[StartConnection, None]); ok {
		return start.args.FirstSeq, true
	}
	return 0, false
}

// IsCancellation reports whether call is an OpCancelRequest.
func IsCancellation(call Call) bool { return call.getDescriptor() == &OpCancelRequest.descriptor }
