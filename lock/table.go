package lock

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenon/tenon/internal/container/table"
	"github.com/tenon/tenon/internal/container/timerheap"
)

// A Table is a set of named locks. The zero value is empty. Set its fields before the first call.
// Reads may run concurrently with each other, but not with a write.
type Table struct {
	// NextSequence generates tickets and tokens, which must be positive and strictly increasing. By
	// default they count from 1.
	NextSequence func() uint64
	// OnGrant is called for each waiter that becomes a holder or is reserved, with its wait time. It
	// must not call the table.
	OnGrant func(c Claim, waited time.Duration)
	// CanReserve, if set, enables runs. It reports whether r, a request without a lease, may be part
	// of a run that follows a hold of the duration previousHold. The claims of a run have one owner
	// and one weight, and get their tokens consecutively. It must not call the table.
	CanReserve func(name string, r Request, previousHold time.Duration) bool
	// OnPromote is called for each reserved claim whose weight has become free. releasedToken is the
	// claim whose Release freed it, or 0. It must not call the table.
	OnPromote func(c Claim, releasedToken uint64)
	// OnChange is called with the name of each lock whose holders may have changed. It must not
	// call the table.
	OnChange func(name string)

	locks     table.Table[lockState, *lockState]
	owners    ownerCounts
	lastID    uint64 // the last ticket or token, if NextSequence is nil
	bytes     int64
	idleCount int        // number of idle locks
	clockHand table.Slot // see evictIdle
	lastSlot  table.Slot // see findForWrite
}

// Acquire requests the lock name. If it is granted immediately, the claim has a Token. Otherwise,
// if wait is set, the claim is queued and has only a Ticket; if not, it is the zero Claim.
func (t *Table) Acquire(now time.Duration, name string, r Request, wait bool) (c Claim, _ error) {
	if r.Weight < 1 || r.Weight > r.Capacity {
		return Claim{}, ErrWeight
	}
	s, l := t.findForWrite(now, name)
	if l == nil {
		s = t.locks.Insert(lockState{name: name})
		l = t.locks.Edit(s)
	} else if l.holderCount() == 0 {
		t.idleCount--
	}
	free := l.waiterCount() == 0 && l.hasCapacityFor(&r)
	switch {
	case l.holderCount() > 0 && l.holders.first().Capacity != r.Capacity:
		return Claim{}, ErrCapacity
	case !free && !wait:
		return Claim{}, nil
	case l.holderCount()+l.waiterCount() >= MaxClaims:
		return Claim{}, fmt.Errorf("%w: the limit is %d", ErrTooManyClaims, MaxClaims)
	}

	c.Request, c.Ticket, c.Since = r, t.allocateID(), now
	if free {
		c.Token, c.Deadline = c.Ticket, timerheap.After(now, c.Lease)
	}
	if t.add(l, &c); free {
		t.handleHoldersChanged(s, l)
	}
	return c, nil
}

// Release releases the claim with token, and reports whether it was valid: a holder or a reserved
// claim, unexpired and not revoked.
func (t *Table) Release(now time.Duration, name string, token uint64) bool {
	s, l, i := t.findHolder(now, name, token)
	if l == nil {
		return t.releaseReserved(now, name, token)
	}
	held, holdTime := !l.holders.at(i).Revoked, now-l.holders.at(i).Since
	if t.remove(l, &l.holders, i); l.waiterCount() > 0 && t.grantWaiters(now, l, token) {
		t.reserveRun(now, l, &l.holders.last().Request, holdTime)
	}
	t.handleHoldersChanged(s, l)
	return held
}

// Renew extends the deadline of token to now+lease, unless it is later already or the claim has no
// lease. It reports whether token is valid; see [Table.Release].
func (t *Table) Renew(now time.Duration, name string, token uint64, lease time.Duration) bool {
	s, l, i := t.findHolder(now, name, token)
	if l == nil {
		c := t.findReserved(now, name, token)
		return c != nil && !c.Revoked
	}
	if l.holders.at(i).Revoked {
		return false
	}
	if c := l.holders.at(i); c.Lease > 0 {
		c.Deadline = max(c.Deadline, timerheap.After(now, lease))
		l.holders.schedule(i)
		t.expireAndGrant(now, s)
	}
	return true
}

// CancelWaiter removes the waiter or the reserved claim with ticket.
func (t *Table) CancelWaiter(now time.Duration, name string, ticket uint64) {
	if s, ok := t.locks.Find(name); ok && t.locks.At(s).waiterCount() > 0 {
		l := t.locks.Edit(s)
		t.removeByID(l, l.waiters, ticket)
		for c := range l.reserved.all {
			if c.Ticket == ticket {
				t.removeByID(l, l.reserved, c.Token)
				break
			}
		}
		t.expireAndGrant(now, s)
	}
}

// Revoke marks the holder or the reserved claim with token as revoked, or all holders if token is 0,
// and returns the newly revoked claims. Each keeps its weight until it is released or its lease or
// owner ends, because until then its client may not have been notified.
func (t *Table) Revoke(now time.Duration, name string, token uint64) []Claim {
	s, l := t.findForWrite(now, name)
	if l == nil || l.holderCount() == 0 {
		return nil
	}
	var revoked []Claim
	revoke := func(c *Claim) bool {
		if !c.Revoked {
			c.Revoked = true
			revoked = append(revoked, *c)
		}
		return true
	}
	if holders := &l.holders; token == 0 {
		holders.all(revoke)
	} else if c := cmp.Or(holders.get(token), l.reserved.get(token)); c != nil {
		revoke(c)
	}
	t.expireAndGrant(now, s)
	return revoked
}

// EndOwner removes the waiters of owners, and their holders that have no lease. If there are any,
// it scans the whole table.
func (t *Table) EndOwner(now time.Duration, owners ...uint64) {
	endedOwners := map[uint64]bool{}
	for _, owner := range owners {
		if t.owners.getCount(owner) > 0 {
			endedOwners[owner] = true
		}
	}
	shouldRemove := func(c Claim) bool { return c.endsWithOwner() && endedOwners[c.Owner] }
	var names []string
	if len(endedOwners) > 0 {
		for l := range t.locks.All() {
			for c := range l.claims {
				if shouldRemove(c) {
					names = append(names, l.name)
					break
				}
			}
		}
	}
	slices.Sort(names)
	for _, name := range names {
		s, _ := t.locks.Find(name)
		l := t.locks.Edit(s)
		for _, c := range slices.Collect(l.claims) {
			switch {
			case !shouldRemove(c):
			case c.Token == 0:
				t.removeByID(l, l.waiters, c.Ticket)
			case c.Reserved:
				t.removeByID(l, l.reserved, c.Token)
			default:
				t.removeByID(l, &l.holders, c.Token)
			}
		}
		t.expireAndGrant(now, s)
	}
}

// Expire removes the expired leases of at most limit locks. Other methods also check deadlines, but
// only Expire grants to the waiters of a lock that is not otherwise accessed.
func (t *Table) Expire(now time.Duration, limit int) {
	for range limit {
		s, ok := t.locks.Due(now)
		if !ok {
			return
		}
		t.expireAndGrant(now, s)
	}
}

// Next returns the earliest lease expiry, or the maximum duration if there is none.
func (t *Table) Next() time.Duration { return t.locks.Next() }

// Holder returns the holder or the reserved claim with token, unless it was released or has expired.
func (t *Table) Holder(now time.Duration, name string, token uint64) (Claim, bool) {
	if s, ok := t.locks.Find(name); ok && t.locks.At(s).holderCount() > 0 {
		l := t.locks.At(s)
		if c := cmp.Or(l.holders.get(token), l.reserved.get(token)); c != nil && !c.isExpired(now) && !c.Released {
			return *c, true
		}
	}
	return Claim{}, false
}

// Claims yields the unexpired holders of a name by token, and then its reserved claims and its
// waiters in order.
func (t *Table) Claims(now time.Duration, name string) iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		if s, ok := t.locks.Find(name); ok {
			t.locks.At(s).claims(func(c Claim) bool { return c.Token != 0 && c.isExpired(now) || yield(c) })
		}
	}
}

// Bytes returns the accounted memory of all claims.
func (t *Table) Bytes() int64 { return t.bytes }

// Snapshot returns a point-in-time view of all claims, ordered by lock name. Another goroutine may
// range over it while the table changes.
func (t *Table) Snapshot() iter.Seq2[string, Claim] {
	locks := t.locks.Freeze()
	return func(yield func(string, Claim) bool) {
		for l := range locks {
			for c := range l.claims {
				if !yield(l.name, c) {
					return
				}
			}
		}
	}
}

// Restore inserts a claim from a snapshot. Call it in the snapshot's order.
func (t *Table) Restore(name string, c Claim) {
	s, ok := t.locks.Find(name)
	if !ok {
		s = t.locks.Insert(lockState{name: name})
	} else if t.locks.At(s).holderCount() == 0 {
		t.idleCount--
	}
	l := t.locks.Edit(s)
	t.add(l, &c)
	t.lastID = max(t.lastID, c.Ticket, c.Token)
	if c.Token != 0 && c.Lease > 0 {
		t.locks.Schedule(s, l.getNextExpiry(), l.holders.first().Token)
	}
}
