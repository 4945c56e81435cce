package lock

import (
	"time"

	"github.com/tenon/tenon/internal/container/table"
	"github.com/tenon/tenon/internal/container/timerheap"
)

// maxIdle is the maximum number of idle locks that a table caches.
const maxIdle = 1024

// findForWrite returns the writable state of the lock name, or nil, after removing its expired
// leases. It tries the last used slot first, because a short hold is often released before another
// lock is accessed.
func (t *Table) findForWrite(now time.Duration, name string) (table.Slot, *lockState) {
	ok := int(t.lastSlot) < t.locks.Len() && t.locks.At(t.lastSlot).name == name
	if !ok {
		t.lastSlot, ok = t.locks.Find(name)
	}
	if ok && t.locks.Next() <= now && t.locks.At(t.lastSlot).hasExpiredLease(now) {
		t.expireAndGrant(now, t.lastSlot)
		t.lastSlot, ok = t.locks.Find(name) // it may have become idle and been evicted
	}
	if !ok {
		return 0, nil
	}
	return t.lastSlot, t.locks.Edit(t.lastSlot)
}

// findHolder is findForWrite for a lock that token holds. It also returns the holder's index.
func (t *Table) findHolder(now time.Duration, name string, token uint64) (table.Slot, *lockState, int32) {
	if s, l := t.findForWrite(now, name); l != nil && l.holderCount() > 0 {
		if i, ok := l.holders.find(token); ok {
			return s, l, i
		}
	}
	return 0, nil, 0
}

// expireAndGrant removes the expired leases of the lock in slot s, and grants the free capacity to
// its waiters.
func (t *Table) expireAndGrant(now time.Duration, s table.Slot) {
	l := t.locks.Edit(s)
	if t.locks.Next() <= now {
		for expiry, i := l.holders.getNextExpiry(); expiry <= now && expiry != timerheap.Never; expiry, i = l.holders.getNextExpiry() {
			t.remove(l, &l.holders, i)
		}
	}
	t.grantWaiters(now, l, 0)
	t.handleHoldersChanged(s, l)
}

// grantWaiters grants the lock to reserved claims and then to waiters, in FIFO order while they fit.
// It reports whether it granted it to a waiter. See promoteReserved for releasedToken.
func (t *Table) grantWaiters(now time.Duration, l *lockState, releasedToken uint64) (granted bool) {
	t.promoteReserved(now, l, releasedToken)
	for l.reserved.getLen() == 0 && l.waiters.getLen() > 0 && l.hasCapacityFor(&l.waiters.first().Request) {
		c := *l.waiters.first()
		t.remove(l, l.waiters, l.waiters.start)
		waited := now - c.Since
		c.Token, c.Since, c.Deadline = t.allocateID(), now, timerheap.After(now, c.Lease)
		t.add(l, &c)
		if t.OnGrant != nil {
			t.OnGrant(c, waited)
		}
		granted = true
	}
	return granted
}

// handleHoldersChanged must be called after every change to the holders of l. It calls OnChange,
// and updates the lock's timer or marks it idle.
func (t *Table) handleHoldersChanged(s table.Slot, l *lockState) {
	if t.OnChange != nil {
		t.OnChange(l.name)
	}
	if l.holderCount() > 0 {
		t.locks.Schedule(s, l.getNextExpiry(), l.holders.first().Token)
		return
	}
	if l.reserved, l.waiters = nil, nil; cap(l.holders.entries) > 1 {
		l.holders = claimList{}
	}
	t.locks.Schedule(s, timerheap.Never, 0)
	if t.idleCount++; t.idleCount > maxIdle {
		t.evictIdle(s)
	}
}

// evictIdle deletes one idle lock: the one at the clock hand if that is idle, so that unused names
// are eventually evicted, or else the one in slot s.
func (t *Table) evictIdle(s table.Slot) {
	if t.clockHand = (t.clockHand + 1) % table.Slot(t.locks.Len()); t.locks.At(t.clockHand).holderCount() == 0 {
		s = t.clockHand
	}
	t.locks.Delete(s)
	t.idleCount--
}

func (t *Table) add(l *lockState, c *Claim) {
	t.updateTotals(l, c, +1)
	if c.isHolder() {
		l.holders.add(c)
		return
	}
	list := &l.waiters
	if c.Reserved {
		list = &l.reserved
	}
	if *list == nil {
		*list = new(claimList)
	}
	(*list).add(c)
}

// remove removes entry i of from, which is one of the lists of l.
func (t *Table) remove(l *lockState, from *claimList, i int32) {
	t.updateTotals(l, from.at(i), -1)
	from.remove(i)
}

// removeByID removes the claim with id from the list from, if it is present. from may be nil.
func (t *Table) removeByID(l *lockState, from *claimList, id uint64) {
	if from.getLen() == 0 {
		return
	}
	if i, ok := from.find(id); ok {
		t.remove(l, from, i)
	}
}

// updateTotals adds c to the byte, weight and owner totals, or subtracts it if sign is -1.
func (t *Table) updateTotals(l *lockState, c *Claim, sign int) {
	t.bytes += int64(sign * (ClaimBytes + len(l.name) + len(c.Label)))
	if c.isHolder() {
		l.usedWeight += sign * c.Weight
	}
	if c.endsWithOwner() {
		t.owners.add(c.Owner, sign)
	}
}

func (t *Table) allocateID() uint64 {
	if t.NextSequence != nil {
		return t.NextSequence()
	}
	t.lastID++
	return t.lastID
}
