package lock

import (
	"iter"
	"time"
)

// MaxRun is the maximum number of claims in a run: a holder, and the reserved claims that follow
// it.
const MaxRun = 64

// reserveRun reserves the waiters at the head of the queue that have the owner and the weight of
// first, which was just granted. previousHold is how long the lock's last holder held it.
func (t *Table) reserveRun(now time.Duration, l *lockState, first *Request, previousHold time.Duration) {
	if t.CanReserve == nil || first.Lease > 0 || l.waiters.getLen() == 0 || !t.CanReserve(l.name, *first, previousHold) {
		return
	}
	for l.waiters.getLen() > 0 && l.reserved.getLen() < MaxRun-1 {
		c := *l.waiters.first()
		if c.Owner != first.Owner || c.Weight != first.Weight || c.Lease > 0 || !t.CanReserve(l.name, c.Request, previousHold) {
			return
		}
		t.remove(l, l.waiters, l.waiters.start)
		c.Token, c.Reserved = t.allocateID(), true
		if t.add(l, &c); t.OnGrant != nil {
			t.OnGrant(c, now-c.Since)
		}
	}
}

// promoteReserved makes reserved claims holders in FIFO order while they fit, and drops those that
// were already released. releasedToken is the holder whose release freed the capacity, or 0.
func (t *Table) promoteReserved(now time.Duration, l *lockState, releasedToken uint64) {
	for l.reserved.getLen() > 0 && l.hasCapacityFor(&l.reserved.first().Request) {
		c := *l.reserved.first()
		t.remove(l, l.reserved, l.reserved.start)
		if c.Reserved, c.Since = false, now; t.OnPromote != nil {
			t.OnPromote(c, releasedToken)
		}
		if c.Released {
			releasedToken = c.Token
		} else {
			t.add(l, &c)
		}
	}
}

// findReserved returns the writable reserved claim with token, or nil.
func (t *Table) findReserved(now time.Duration, name string, token uint64) *Claim {
	if _, l := t.findForWrite(now, name); l != nil {
		return l.reserved.get(token)
	}
	return nil
}

// releaseReserved is Release for a claim that is not a holder. A reserved claim stays in its run
// until the claims before it are released, as evidence that they have been handed off.
func (t *Table) releaseReserved(now time.Duration, name string, token uint64) bool {
	c := t.findReserved(now, name, token)
	if c == nil {
		return false
	}
	held := !c.Revoked
	c.Revoked, c.Released = true, true
	return held
}

// CancelGrant removes the holder or the reserved claim with token, whose caller never received the
// lock and so will not hand it off.
func (t *Table) CancelGrant(now time.Duration, name string, token uint64) {
	s, l := t.findForWrite(now, name)
	switch {
	case l == nil:
		return
	case l.holders.get(token) != nil:
		t.removeByID(l, &l.holders, token)
	case l.reserved.get(token) != nil:
		t.removeByID(l, l.reserved, token)
	default:
		return
	}
	t.expireAndGrant(now, s)
}

// Reserved yields the reserved claims of a name in order.
func (t *Table) Reserved(name string) iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		if s, ok := t.locks.Find(name); ok {
			t.locks.At(s).reserved.all(func(c *Claim) bool { return yield(*c) })
		}
	}
}

// Owners returns the owners of the first holder and of the last claim of a name, or zeros if it
// has no claim.
func (t *Table) Owners(name string) (first, last uint64) {
	s, ok := t.locks.Find(name)
	if !ok || t.locks.At(s).holderCount() == 0 {
		return 0, 0
	}
	l := t.locks.At(s)
	for _, list := range []*claimList{&l.holders, l.reserved, l.waiters} {
		if list.getLen() > 0 {
			last = list.last().Owner
		}
	}
	return l.holders.first().Owner, last
}
