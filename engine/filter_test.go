package engine_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/engine"
)

func countTrue(results []bool) (n int) {
	for _, result := range results {
		if result {
			n++
		}
	}
	return n
}

func TestFilterIsCreatedOnceAndContainsAddedKeys(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.A.Filter("seen"), m.B.Filter("seen")
		newResult(a.Create(m.ctx, 1000, 1e-6)).requireEqual(t, true)
		for _, key := range []string{"a", "", strings.Repeat("long", engine.MaxName)} {
			newResult(b.Contains(m.ctx, key)).requireEqual(t, false)
			newResult(a.Add(m.ctx, key)).requireEqual(t, true)
			newResult(a.Add(m.ctx, key)).requireEqual(t, false)
			newResult(b.Contains(m.ctx, key)).requireEqual(t, true)
		}
		newResult(b.Create(m.ctx, 1000, 1e-6)).requireEqual(t, false)
		newResult(b.Create(m.ctx, 1001, 1e-6)).requireErrorIs(t, engine.ErrMismatch)
		newResult(b.Create(m.ctx, 1000, 1e-5)).requireErrorIs(t, engine.ErrMismatch)
		newResult(a.AddBatch(m.ctx, []string{"a", "b", "c", "c"})).requireEqual(t, 2)
		newResult(b.ContainsBatch(m.ctx, []string{"x", "a", "y", "c"})).requireEqual(t, []bool{false, true, false, true})

		info := newResult(b.Info(m.ctx)).requireOK(t)
		require.Less(t, info.CurrentRate, 1e-6)
		require.Positive(t, info.Bytes)
		require.Equal(t, engine.FilterInfo{Capacity: 1000, Rate: 1e-6, Count: 5, CurrentRate: info.CurrentRate, Bytes: info.Bytes}, info)
	})
}

func TestMissingFilterReturnsErrNotFound(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		f := m.B.Filter("seen")
		newResult(f.Create(m.ctx, 10, 0.01)).requireEqual(t, true)
		require.ErrorIs(t, f.Replace(m.ctx, "unbuilt"), engine.ErrNotFound)
		newResult(f.Delete(m.ctx)).requireEqual(t, true)
		newResult(f.Delete(m.ctx)).requireEqual(t, false)
		newResult(f.Contains(m.ctx, "a")).requireErrorIs(t, engine.ErrNotFound)
		newResult(f.ContainsBatch(m.ctx, []string{"a"})).requireErrorIs(t, engine.ErrNotFound)
		newResult(f.Add(m.ctx, "a")).requireErrorIs(t, engine.ErrNotFound)
		newResult(f.AddBatch(m.ctx, []string{"a"})).requireErrorIs(t, engine.ErrNotFound)
		newResult(f.Info(m.ctx)).requireErrorIs(t, engine.ErrNotFound)
	})
}

func TestRebuiltFilterIsSwappedInUnderReadsWithNoFalseNegative(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		keys, rebuilt := generateNames("k", 50), m.A.Filter("rebuilt")
		swap := func(capacity int) {
			newResult(rebuilt.Create(m.ctx, capacity, 0.01)).requireEqual(t, true)
			newResult(rebuilt.AddBatch(m.ctx, keys)).requireOK(t)
			require.NoError(t, m.A.Filter("seen").Replace(m.ctx, "rebuilt"))
		}
		swap(100)
		readCtx, stop := context.WithCancel(m.ctx)
		defer stop()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for i := 1; readCtx.Err() == nil; i++ {
					found, err := m.B.Filter("seen").ContainsBatch(m.ctx, keys)
					if !assert.Equal(t, len(keys), countTrue(found), err) {
						return
					}
					if runtime.Gosched(); i%10_000 == 0 {
						time.Sleep(time.Millisecond) // advance fake time, or a swap that waits for a timer never finishes
					}
				}
			})
		}
		swaps := 10
		if m.Name == "memory" { // a swap takes microseconds in this mode
			swaps = 2000
		}
		for i := range swaps {
			swap(200 + i)
		}
		stop()
		wg.Wait()
		require.NoError(t, m.A.Filter("seen").Replace(m.ctx, "seen"))
		require.Equal(t, 199+swaps, newResult(m.B.Filter("seen").Info(m.ctx)).requireOK(t).Capacity)
	})
}

func TestFilterMeetsFalsePositiveRateAtOneAndTenTimesCapacity(t *testing.T) {
	const capacity = 5000
	present, absent := generateNames("in", 10*capacity), generateNames("out", scaleSize(1_000_000))
	forEachMode(t, func(t *testing.T, m mode) {
		for _, rate := range []float64{0.1, 1e-2, 1e-4, 1e-6} {
			f := m.B.Filter(fmt.Sprint(rate))
			newResult(f.Create(m.ctx, capacity, rate)).requireEqual(t, true)
			probes := absent[:min(len(absent), int(1000/rate))]
			for _, keys := range [][]string{present[:capacity], present} {
				newResult(f.AddBatch(m.ctx, keys)).requireOK(t)
				require.Equal(t, len(keys), countTrue(newResult(f.ContainsBatch(m.ctx, keys)).requireOK(t)))
				// Allow three standard deviations of sampling error, rounded up to whole keys.
				expected := rate * float64(len(probes))
				falsePositives := countTrue(newResult(f.ContainsBatch(m.ctx, probes)).requireOK(t))
				require.LessOrEqual(t, float64(falsePositives), math.Ceil(expected+3*math.Sqrt(expected)), "%d keys at %v", len(keys), rate)
				require.LessOrEqual(t, newResult(f.Info(m.ctx)).requireOK(t).CurrentRate, rate)
			}
		}
	})
}

func TestFilterNearTwoToThe32BitsWorksWithinMemoryLimit(t *testing.T) {
	const rate, boundary = 0.01, int64(1) << 32 / 8
	getFilterBytes := func(capacity int) int64 { return newResult(bloom.NewPlan(capacity, rate)).requireOK(t).Bytes() }
	boundaryCapacity := sort.Search(1<<30, func(capacity int) bool { return capacity > 0 && getFilterBytes(capacity) >= boundary })
	keys := generateNames("k", 200)
	forEachMode(t, func(t *testing.T, m mode) {
		f := m.A.Filter("large")
		for _, capacity := range []int{boundaryCapacity - 1, boundaryCapacity, boundaryCapacity + 1000} {
			newResult(f.Create(m.ctx, capacity, rate)).requireEqual(t, true)
			require.InDelta(t, boundary, newResult(f.Info(m.ctx)).requireOK(t).Bytes, 4096)
			newResult(f.AddBatch(m.ctx, keys[:100])).requireEqual(t, 100)
			newResult(m.B.Filter("large").ContainsBatch(m.ctx, keys)).requireEqual(t, append(slices.Repeat([]bool{true}, 100), make([]bool, 100)...))
			newResult(f.Delete(m.ctx)).requireEqual(t, true)
		}
		rejected := newResult(f.Create(m.ctx, 3*boundaryCapacity, rate))
		rejected.requireErrorIs(t, engine.ErrFull)
		require.ErrorContains(t, rejected.err, "the limit is 1073741824")
	})
}
