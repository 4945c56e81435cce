package lock

// ownerCounts counts, for each owner, the claims that end with it. Consecutive claims usually have
// the same owner, so the last owner's count is cached outside the map. The zero value is empty.
type ownerCounts struct {
	lastOwner uint64
	lastCount int
	counts    map[uint64]int
}

func (o *ownerCounts) add(owner uint64, n int) {
	if owner != o.lastOwner {
		o.switchOwner(owner)
	}
	o.lastCount += n
}

// getCount returns the count of owner.
func (o *ownerCounts) getCount(owner uint64) int {
	if owner == o.lastOwner {
		return o.lastCount
	}
	return o.counts[owner]
}

func (o *ownerCounts) switchOwner(owner uint64) {
	switch {
	case o.lastCount == 0:
		delete(o.counts, o.lastOwner)
	case o.counts == nil:
		o.counts = map[uint64]int{o.lastOwner: o.lastCount}
	default:
		o.counts[o.lastOwner] = o.lastCount
	}
	o.lastOwner, o.lastCount = owner, o.counts[owner]
}
