package lock

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenon/tenon/internal/container/timerheap"
)

// heapThreshold is the claim count up to which a linear scan is faster than a heap.
const heapThreshold = 16

// A claimList holds the holders, the reserved claims or the waiters of a lock, sorted by ID. Removing
// a claim leaves a tombstone. The list is compacted when tombstones outnumber claims, so each change
// takes amortized logarithmic time.
type claimList struct {
	entries []claimEntry
	start   int32           // index of the first entry that is not a tombstone
	len     int32           // number of claims
	leases  *timerheap.Heap // keyed by entry index; nil while there are few entries
}

type claimEntry struct {
	Claim
	isTombstone bool
}

// id returns the token of a holder or a reserved claim, or the ticket of a waiter.
func (c *Claim) id() uint64 { return cmp.Or(c.Token, c.Ticket) }

// getExpiry returns the lease deadline of a holder, or timerheap.Never for a waiter or a holder
// without a lease.
func (c *Claim) getExpiry() time.Duration {
	if c.Token != 0 && c.Lease > 0 {
		return c.Deadline
	}
	return timerheap.Never
}

func (l *claimList) clone() claimList {
	c := *l
	if c.entries = slices.Clone(l.entries); l.leases != nil {
		c.leases = l.leases.Clone()
	}
	return c
}

func (l *claimList) at(i int32) *Claim { return &l.entries[i].Claim }
func (l *claimList) first() *Claim     { return l.at(l.start) }

// last returns the last claim. The list must not be empty.
func (l *claimList) last() *Claim {
	i := int32(len(l.entries) - 1)
	for l.entries[i].isTombstone {
		i--
	}
	return l.at(i)
}

// getLen returns the number of claims. l may be nil.
func (l *claimList) getLen() int {
	if l == nil {
		return 0
	}
	return int(l.len)
}

// get returns the claim with id, or nil. l may be nil.
func (l *claimList) get(id uint64) *Claim {
	if l.getLen() > 0 {
		if i, ok := l.find(id); ok {
			return l.at(i)
		}
	}
	return nil
}

// all yields the claims in order. l may be nil.
func (l *claimList) all(yield func(*Claim) bool) {
	if l == nil {
		return
	}
	for i := int(l.start); i < len(l.entries); i++ {
		if entry := &l.entries[i]; !entry.isTombstone && !yield(&entry.Claim) {
			return
		}
	}
}

// find returns the index of the claim with id, valid until the next remove. The list must not be
// empty.
func (l *claimList) find(id uint64) (int32, bool) {
	if l.first().id() == id {
		return l.start, true
	}
	i, ok := slices.BinarySearchFunc(l.entries, id, func(entry claimEntry, id uint64) int {
		return cmp.Compare(entry.id(), id)
	})
	return int32(i), ok && !l.entries[i].isTombstone
}

// add appends c, whose ID must be higher than all earlier ones.
func (l *claimList) add(c *Claim) {
	l.entries = append(l.entries, claimEntry{Claim: *c})
	if l.len++; l.leases == nil && len(l.entries) > heapThreshold && c.isHolder() {
		l.scheduleAll()
	} else {
		l.schedule(int32(len(l.entries) - 1))
	}
}

// schedule updates the lease timer of entry i. Call it after each change to a deadline.
func (l *claimList) schedule(i int32) {
	if c := l.at(i); l.leases != nil && c.getExpiry() != timerheap.Never {
		l.leases.Set(timerheap.Timer{At: c.Deadline, Order: c.Token, ID: i})
	}
}

func (l *claimList) scheduleAll() {
	l.leases = new(timerheap.Heap)
	for i := range l.entries {
		if !l.entries[i].isTombstone {
			l.schedule(int32(i))
		}
	}
}

func (l *claimList) remove(i int32) {
	if l.len--; l.len == 0 {
		clear(l.entries)
		l.entries, l.start, l.leases = l.entries[:0], 0, nil
		return
	}
	if l.entries[i].isTombstone, l.entries[i].Label = true, ""; l.leases != nil {
		l.leases.Stop(i)
	}
	for l.entries[l.start].isTombstone {
		l.start++
	}
	if len(l.entries) > 2*int(l.len) {
		l.compact()
	}
}

func (l *claimList) compact() {
	l.entries, l.start = slices.DeleteFunc(l.entries, func(entry claimEntry) bool { return entry.isTombstone }), 0
	if cap(l.entries) > 8*max(len(l.entries), heapThreshold) {
		l.entries = slices.Clone(l.entries)
	}
	if l.leases != nil && l.len > heapThreshold {
		l.scheduleAll()
	} else {
		l.leases = nil
	}
}

// getNextExpiry returns the earliest lease expiry and the index of its entry.
func (l *claimList) getNextExpiry() (expiry time.Duration, index int32) {
	if l.leases != nil {
		index, _ = l.leases.Due(timerheap.Never)
		return l.leases.Next(), index
	}
	expiry = timerheap.Never
	for i := int(l.start); i < len(l.entries); i++ {
		if entry := &l.entries[i]; !entry.isTombstone && entry.getExpiry() < expiry {
			expiry, index = entry.getExpiry(), int32(i)
		}
	}
	return expiry, index
}
