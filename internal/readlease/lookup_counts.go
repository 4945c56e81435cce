package readlease

import (
	"sync"

	"github.com/tenon/tenon/internal/machine"
)

const (
	// minLookups is the number of lookups after which an engine first requests a filter.
	minLookups = 16
	// maxCountedScopes bounds a lookupCounts.
	maxCountedScopes = 1024
)

// lookupCounts has an engine's number of remote lookups in each filter or guard scope. The leader
// grants such a scope once they have cost about as much as the grant does. It is safe for concurrent
// use.
type lookupCounts struct {
	mu      sync.Mutex
	byScope map[machine.Scope]lookupCount
}

type lookupCount struct{ total, atLastRequest int }

// countLookups requests scope each time that its number of lookups has doubled.
func (c *leaderConn) countLookups(scope machine.Scope, keyCount int) {
	counts := &c.lookups
	counts.mu.Lock()
	if counts.byScope == nil || len(counts.byScope) > maxCountedScopes {
		counts.byScope = map[machine.Scope]lookupCount{}
	}
	count := counts.byScope[scope]
	count.total += keyCount
	counts.byScope[scope] = count
	counts.mu.Unlock()

	if count.total >= max(minLookups, 2*count.atLastRequest) && c.requestGrant(request{scope: scope, lookupCount: count.total}) {
		counts.mu.Lock()
		defer counts.mu.Unlock()
		if latest, ok := counts.byScope[scope]; ok { // otherwise the grant has already arrived
			counts.byScope[scope] = lookupCount{latest.total, count.total}
		}
	}
}

func (counts *lookupCounts) reset(scope machine.Scope) {
	counts.mu.Lock()
	defer counts.mu.Unlock()
	delete(counts.byScope, scope)
}
