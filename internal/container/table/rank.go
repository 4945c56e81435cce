package table

import (
	"time"

	"github.com/tenon/tenon/internal/container/timerheap"
)

// SetRank sets a row's priority in a second min-heap, which is independent of
// the timers. Ranks must be unique in the table and below 1<<63. Rank 0 removes
// the row from the heap.
func (t *Table[R, P]) SetRank(s Slot, rank uint64) {
	if t.ranks == nil {
		t.ranks = new(timerheap.Heap)
	}
	if rank == 0 {
		t.ranks.Stop(s)
		return
	}
	t.ranks.Set(timerheap.Timer{At: time.Duration(rank), ID: s})
}

// MinRank returns the row with the lowest rank. The rank is 0 if no row has one.
func (t *Table[R, P]) MinRank() (s Slot, rank uint64) {
	if t.ranks != nil {
		if s, ok := t.ranks.Due(timerheap.Never); ok {
			return s, uint64(t.ranks.Next())
		}
	}
	return 0, 0
}
