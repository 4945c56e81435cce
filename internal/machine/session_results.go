package machine

import (
	"cmp"
	"slices"

	"github.com/tenon/tenon/internal/validate"
)

// maxSmallResultBytes is the size up to which a result is never evicted. The number of slots bounds
// such results, which include every lock grant.
const maxSmallResultBytes = 256

// getResultBudget returns the limit on the total size of all sessions' larger results. It is
// separate from the memory limit, because OpTake must keep working at that limit.
func (m *Machine) getResultBudget() int64 { return max(m.maxMemory/8, 4*validate.MaxRequest) }

func getAccountedBytes(result []byte) int64 {
	if len(result) <= maxSmallResultBytes {
		return 0
	}
	return int64(len(result))
}

// storeResult replaces sl's result, and evicts results if they exceed the budget.
func (m *Machine) storeResult(sl *slot, result []byte) {
	growth := getAccountedBytes(result) - getAccountedBytes(sl.result)
	sl.result = result
	if m.resultBytes += growth; growth > 0 && m.resultBytes > m.getResultBudget() {
		m.evictResults()
	}
}

// evictResults frees a quarter of the budget, so that its pass over all slots is rare. It evicts
// the oldest results of the sessions that store the most bytes. Those results were already sent, so
// eviction affects only a caller that resends its request.
func (m *Machine) evictResults() {
	type stored struct {
		slotRef
		cumulativeBytes int64 // its size plus that of its session's later results
	}
	var all []stored
	for _, s := range m.sessions {
		first := len(all)
		for i := range s.slots {
			if getAccountedBytes(s.slots[i].result) > 0 {
				all = append(all, stored{slotRef: slotRef{s, uint32(i)}})
			}
		}
		sessionResults, cumulativeBytes := all[first:], int64(0)
		slices.SortStableFunc(sessionResults, func(a, b stored) int { return cmp.Compare(b.getSlot().seq, a.getSlot().seq) })
		for i := range sessionResults {
			cumulativeBytes += getAccountedBytes(sessionResults[i].getSlot().result)
			sessionResults[i].cumulativeBytes = cumulativeBytes
		}
	}
	slices.SortFunc(all, func(a, b stored) int {
		return cmp.Or(cmp.Compare(b.cumulativeBytes, a.cumulativeBytes), a.session.compare(b.session))
	})
	evicted := EncodeError(validate.ErrResultEvicted)
	for _, r := range all {
		if m.resultBytes <= m.getResultBudget()/4*3 {
			return
		}
		m.storeResult(r.getSlot(), evicted)
	}
}
