package machine

import "github.com/tenon/tenon/internal/clock"

// The next leader's clock may resume slightly behind this leader's, though never behind the last
// batch. So a read must not report the effect of a deadline that has passed since that batch. Hosts
// check [Machine.TimeUntilDeadline] for most deadlines. It omits the due times of messages, whose
// passing needs no batch unless a read depends on it.

// withUntrackedDeadline is for a read that depends on deadlines that [Machine.TimeUntilDeadline]
// omits. hasPassed reports whether one of them is later than m.now and no later than now. The
// operation must not be a pipeline command.
func (op *Op[A, R]) withUntrackedDeadline(hasPassed func(m *Machine, now clock.Timestamp, args A) bool) *Op[A, R] {
	op.hasPassedDeadline = hasPassed
	return op
}

// NeedsBatch reports whether a batch must be applied before a read with args may run at now. It is
// safe for concurrent use under a read lock.
func (op *Op[A, R]) NeedsBatch(m *Machine, now clock.Timestamp, args *A) bool {
	return op.hasPassedDeadline != nil && now.Due > m.now.Due && op.hasPassedDeadline(m, now, *args)
}

// NeedsBatch is [Op.NeedsBatch] for a call.
func (m *Machine) NeedsBatch(now clock.Timestamp, call Call) bool { return call.needsBatch(m, now) }

func (b *BoundCall[A, R]) needsBatch(m *Machine, now clock.Timestamp) bool {
	return b.op.NeedsBatch(m, now, &b.args)
}

func (*Pipeline) needsBatch(*Machine, clock.Timestamp) bool { return false }
