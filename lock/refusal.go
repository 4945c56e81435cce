package lock

import "time"

// WouldRefuse reports whether [Table.Acquire] without wait, for weight of capacity, would return the
// zero Claim and no error, and change nothing. It is read-only.
func (t *Table) WouldRefuse(now time.Duration, name string, capacity, weight int) bool {
	s, ok := t.locks.Find(name)
	if !ok || weight < 1 || weight > capacity {
		return false
	}
	l := t.locks.At(s)
	return l.holderCount() > 0 && !l.hasExpiredLease(now) && l.holders.first().Capacity == capacity &&
		(l.waiterCount() > 0 || !l.hasCapacityFor(&Request{Capacity: capacity, Weight: weight}))
}
