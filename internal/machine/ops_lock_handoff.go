package machine

import (
	"time"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/lock"
)

// A release that grants a contended lock also reserves it for the directly following waiters of the
// same session. Such a run has consecutive tokens. Its engine hands the lock from each token to the
// next without waiting for the release to commit, so the machine accepts a reserved token wherever
// it accepts a holder's.
//
// While a hand-off is possible, only that engine knows the holder. So a caller whose run has
// stalled for a short timeout sends OpAwaitGrant, and takes no hand-off from then on. Once the
// callers of all reserved claims have done that, the state is exact again. Operations that report
// or revoke the holders wait until it is.

// HandoffRef is the Ref of an auto-renewed claim whose engine implements hand-off. Engines of
// Version1 send 0. The Ref of a fixed lease must be higher.
const HandoffRef = 1

// maxContendedHold is the longest hold whose release starts a run. After longer holds a saved commit
// gains little, and an unreachable engine's run would block OpInspectExact and OpRevoke.
const maxContendedHold = 250 * time.Millisecond

// reservedWait is the value of [Grant.Waited] that marks a reserved claim.
const reservedWait = -1

// IsReserved reports whether the caller must still wait for the lock: for a hand-off from the
// token before its own, for [ReplyLockGranted], or with OpAwaitGrant.
func (g Grant) IsReserved() bool { return g.Waited == reservedWait }

// MayBeInRun reports whether a reserved claim may follow an auto-renewed grant. None follows one that
// did not wait.
func (g Grant) MayBeInRun() bool { return g.Waited != 0 }

// canReserveLock requires an exclusive claim. Otherwise a permit that was handed off would count twice
// until its release commits, and a concurrent TryAcquire could be refused although a permit is free.
func (m *Machine) canReserveLock(name string, r lock.Request, previousHold time.Duration) bool {
	return r.Ref == HandoffRef && r.Weight == r.Capacity && m.version >= Version2 && previousHold <= maxContendedHold &&
		m.waiters.getFirst(waitKey{kind: waitExactLock, name: name}) == nil
}

// onLockPromoted notifies the engine of a reserved claim that has become a holder, unless the
// release of releasedToken has already handed it the lock.
func (m *Machine) onLockPromoted(c lock.Claim, releasedToken uint64) {
	if m.isParked(c.Ticket) {
		m.onLockGranted(c, 0)
	} else if c.Token != releasedToken+1 {
		m.pushes = append(m.pushes, Push{c.Owner, Reply{Kind: ReplyLockGranted, Seq: c.Token}})
	}
}

func (m *Machine) isParked(ticket uint64) bool {
	_, ok := m.waiters.parked[ticket]
	return ok
}

// isHandoffPossible reports whether an engine may have handed off the lock name, so that the
// holders in the state are not exact.
func (m *Machine) isHandoffPossible(name string) bool {
	for c := range m.locks.Reserved(name) {
		if !m.isParked(c.Ticket) {
			return true
		}
	}
	return false
}

// requireExactLock returns a waitState while a hand-off of the lock name is possible, and otherwise
// nil.
func (m *Machine) requireExactLock(name LockName) error {
	if m.isHandoffPossible(string(name)) {
		return &waitState{kind: waitExactLock, name: string(name), retryAt: Never}
	}
	return nil
}

// OpAwaitGrant waits until a reserved claim is no longer reserved. Its caller takes no hand-off.
var OpAwaitGrant = declareOp(7, "lock_await_grant", Write, mayBlock|highPriority, func(m *Machine, now clock.Timestamp, ref LeaseRef) (Grant, error) {
	c, _ := m.locks.Holder(now.Lease, ref.Name, ref.Token)
	switch {
	case !c.Reserved:
		return Grant{Token: ref.Token}, nil
	case c.Owner != m.callContext.session || m.isParked(c.Ticket):
		return Grant{}, validate.NewInvalidError("token %d of lock %q belongs to another session or is already awaited", ref.Token, ref.Name)
	}
	m.waiters.markReady(waitExactLock, ref.Name, "")
	return Grant{}, &waitState{waitKey{kind: waitLockGrant, name: ref.Name}, Never, c.Ticket}
}).withMinVersion(Version2).withCompensation(func(m *Machine, ref LeaseRef, _ Grant) {
	m.locks.CancelGrant(m.now.Lease, ref.Name, ref.Token)
})

// OpCancelGrant removes a claim that was reserved for a caller that has stopped waiting.
var OpCancelGrant = declareOp(8, "lock_cancel_grant", Write, highPriority, func(m *Machine, now clock.Timestamp, ref LeaseRef) (None, error) {
	m.locks.CancelGrant(now.Lease, ref.Name, ref.Token)
	return None{}, nil
}).withMinVersion(Version2)

// OpInspectExact is OpInspect after waiting until no hand-off is possible.
var OpInspectExact = declareOp(19, "lock_inspect_exact", Write, mayBlock, func(m *Machine, now clock.Timestamp, name LockName) (Claims, error) {
	if err := m.requireExactLock(name); err != nil {
		return Claims{}, err
	}
	return inspectLock(m, now, name)
}).withMinVersion(Version2).withCompensation(func(*Machine, LockName, Claims) {}) // nothing to undo

// IsExact reports whether the listing is linearizable. If it is not, the lock may have been handed
// off, and the caller must use OpInspectExact. The flag is encoded as a first claim without a
// ticket, because engines of Version1 reject additional fields.
func (l Claims) IsExact() bool { return len(l.List) == 0 || l.List[0].Ticket != 0 }

// GetHandoffLockName returns the name of the lock if call is a claim that can be part of a run.
func GetHandoffLockName(call Call) (name string, ok bool) {
	if b, ok := call.(*BoundCall[Acquire, Grant]); ok && b.args.Ref == HandoffRef && b.args.Lease == 0 && b.args.Wait {
		return b.args.Name, true
	}
	return "", false
}

// GetLockSessions returns the sessions of the first holder and of the last claim of the lock name,
// or zeros if it has no claim.
func (m *Machine) GetLockSessions(name string) (holder, last uint64) { return m.locks.Owners(name) }
