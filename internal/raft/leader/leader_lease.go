package leader

import (
	"time"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/striped"
)

// startLease starts the leader lease, unless reads must not use one. Members of Version1 do not keep
// the promises that it needs.
func (l *Loop) startLease() {
	if !l.config.QuorumReads && l.version >= machine.Version2 {
		l.lease = l.config.StartLease(l.quorum.servers, l.clock.Elapsed)
	}
}

// hasLease reports whether no other leader can exist at elapsed, a reading of l.clock.
func (l *Loop) hasLease(elapsed time.Duration) bool {
	return l.lease != nil && elapsed < l.lease.GetExpiry()
}

// RLockForLinearizableRead returns the state machine with the FSM read-locked, if the node is the
// sole voter or has a lease, and no deadline has passed since the last batch. Otherwise it returns
// nil and holds no lock.
//
// A pause after the check of the lease is harmless. The check follows the start of the call, so the
// state then has every write that completed before the call, and it only gains committed entries.
func (l *Loop) RLockForLinearizableRead() (*machine.Machine, clock.Timestamp) {
	elapsed, needsLease := l.clock.Elapsed(), !l.quorum.isSoleVoter()
	if needsLease && !l.hasLease(elapsed) {
		return nil, clock.Timestamp{}
	}
	l.fsm.RLock()
	now := l.clock.Extrapolate(elapsed)
	if l.fsm.Machine().TimeUntilDeadline(now) <= 0 {
		l.fsm.RUnlock()
		return nil, clock.Timestamp{}
	}
	if needsLease {
		l.config.Metrics.LeaderLeaseReads.Add(striped.GetStripe(), 1)
	}
	return l.fsm.Machine(), now
}
