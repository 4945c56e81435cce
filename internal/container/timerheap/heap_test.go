package timerheap_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/container/timerheap"
)

func TestAgainstMap(t *testing.T) {
	const ids = 100
	random := rand.New(rand.NewPCG(1, 0))
	var h timerheap.Heap
	model := map[int32]timerheap.Timer{}
	for step := range 5000 {
		id, now := random.Int32N(ids), time.Duration(random.IntN(20)-5)
		switch n := random.IntN(10); {
		case n < 5:
			model[id] = timerheap.Timer{At: now, Order: random.Uint64(), ID: id}
			h.Set(model[id])
		case n < 8:
			delete(model, id)
			h.Stop(id)
		case n < 9:
			h.Shrink(ids)
		case id > 0:
			to := random.Int32N(id)
			delete(model, to)
			h.Stop(to)
			h.Rename(id, to)
			if timer, ok := model[id]; ok {
				timer.ID = to
				model[to] = timer
				delete(model, id)
			}
		}

		next, expected := timerheap.Never, []int32(nil)
		for _, timer := range slices.SortedFunc(maps.Values(model), func(a, b timerheap.Timer) int {
			return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Order, b.Order))
		}) {
			if next = min(next, timer.At); timer.At <= now {
				expected = append(expected, timer.ID)
			}
		}
		require.Equal(t, next, h.Next(), "step %d", step)
		first, ok := h.Due(now)
		require.Equal(t, len(expected) > 0, ok, "step %d", step)
		if ok {
			require.Equal(t, expected[0], first, "step %d", step)
		}
		var due []int32
		h.EachDue(now, func(id int32) { due = append(due, id) })
		slices.Sort(due)
		slices.Sort(expected)
		require.Equal(t, expected, due, "step %d", step)
	}
}
