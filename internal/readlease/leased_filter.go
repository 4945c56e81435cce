package readlease

import (
	"slices"
	"sync/atomic"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/machine"
)

const (
	// additionWindow is the number of additions after which an engine releases a filter, unless it
	// has looked up as many keys. Each addition to a leased filter waits for a round trip.
	additionWindow = 256
)

// A leasedFilter is an engine's copy of a filter. An addition does not revoke it. The leader announces
// the key before it logs the addition, and sends the outcome after it has applied it. In between, only
// the leader can look up that key.
type leasedFilter struct {
	filter        *bloom.Filter
	announced     map[bloom.Hash]bool
	additionCount int          // in the current window
	lookupCount   atomic.Int32 // in the current window
}

// FindInFilter implements [machine.LeaseStore]. The caller must hold c.mu.
func (c *leaderConn) FindInFilter(lookup machine.Hashes) (machine.FilterResult, bool) {
	f := c.filters[lookup.Name]
	if f == nil || len(f.announced) > 0 && (f.announced[lookup.First] || slices.ContainsFunc(lookup.Rest, func(h bloom.Hash) bool { return f.announced[h] })) {
		return machine.FilterResult{}, false
	}
	addSaturating(&f.lookupCount, int32(1+len(lookup.Rest)), additionWindow)
	return lookup.FindIn(f.filter), true
}

func (c *leaderConn) installFilter(scope machine.Scope) {
	leased := &leasedFilter{filter: new(bloom.Filter), announced: map[bloom.Hash]bool{}}
	if leased.filter.UnmarshalBinary(c.filterChunks) == nil {
		c.filters[scope.Name] = leased
	} else {
		c.send(request{kind: requestRelease, scope: scope})
	}
	c.filterChunks = nil
	c.lookups.reset(scope)
}

func (c *leaderConn) announceKeys(m *message) {
	leased := c.filters[m.scope.Name]
	if leased == nil {
		return
	}
	for _, hash := range m.hashes {
		leased.announced[hash] = true
	}
	if leased.additionCount += len(m.hashes); leased.additionCount < additionWindow {
		return
	}
	if leased.additionCount = 0; leased.lookupCount.Swap(0) < additionWindow {
		delete(c.filters, m.scope.Name)
		c.send(request{kind: requestRelease, scope: m.scope})
	}
}

func (c *leaderConn) applyAdditions(m *message) {
	if leased := c.filters[m.scope.Name]; leased != nil {
		leased.filter.AddHashes(m.hashes)
		for _, hash := range slices.Concat(m.hashes, m.unaddedKeys) {
			delete(leased.announced, hash)
		}
	}
}
