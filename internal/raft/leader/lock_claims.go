package leader

import (
	"cmp"
	"slices"

	"github.com/tenon/tenon/internal/machine"
)

// groupLockClaims reorders the claims in writes so that each session's claims on a lock are
// consecutive, which lets the state machine grant them as one run. The requests of a batch are
// concurrent, so any order is FIFO. Other requests keep their indexes, and the claims of one session
// keep their order.
func (l *Loop) groupLockClaims(writes []queuedRequest) {
	if !slices.ContainsFunc(writes, func(r queuedRequest) bool { return r.Session != writes[0].Session }) {
		return
	}
	var indexesByName map[string][]int
	for i := range writes {
		if name, ok := machine.GetHandoffLockName(writes[i].runnableCall); ok {
			if indexesByName == nil {
				indexesByName = map[string][]int{}
			}
			indexesByName[name] = append(indexesByName[name], i)
		}
	}
	for name, indexes := range indexesByName {
		if slices.ContainsFunc(indexes, func(i int) bool { return writes[i].Session != writes[indexes[0]].Session }) {
			l.fsm.RLock()
			holderSession, tailSession := l.fsm.Machine().GetLockSessions(name)
			l.fsm.RUnlock()
			sortClaims(writes, indexes, holderSession, tailSession)
		}
	}
}

// sortClaims sorts the requests at indexes by session. The claims of tailSession come first, because
// they extend the last run in the lock's queue. Those of holderSession come last, because that
// engine's callers are the next to claim again. The other sessions are in order of arrival.
func sortClaims(writes []queuedRequest, indexes []int, holderSession, tailSession uint64) {
	ranks := map[uint64]int{holderSession: len(writes)}
	ranks[tailSession] = -1
	claims := make([]queuedRequest, len(indexes))
	for n, i := range indexes {
		claims[n] = writes[i]
		if _, ok := ranks[claims[n].Session]; !ok {
			ranks[claims[n].Session] = i
		}
	}
	slices.SortStableFunc(claims, func(a, b queuedRequest) int { return cmp.Compare(ranks[a.Session], ranks[b.Session]) })
	for n, i := range indexes {
		writes[i] = claims[n]
	}
}
