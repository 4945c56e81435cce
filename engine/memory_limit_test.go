package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
)

const smallMemoryLimit = 64 << 10

// fillMemory writes keys of decreasing size until a 1-byte value fails with ErrFull.
func (m mode) fillMemory(t *testing.T) {
	n := 0
	for size := smallMemoryLimit; size > 0; size /= 2 {
		for {
			n++
			if err := m.keysA.Set(m.ctx, fmt.Sprint("f", n), strings.Repeat("x", size), time.Hour); err != nil {
				require.ErrorIs(t, err, engine.ErrFull)
				break
			}
		}
	}
}

func TestMemoryLimitRejectsOnlyWritesThatGrowState(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "large", strings.Repeat("x", 8000), engine.Forever))
		require.NoError(t, m.A.Counter("stock").Set(m.ctx, 9))
		m.offerMessage(t, "a", 0)
		renewing, fixed := newResult(m.lockA.Acquire(m.ctx)).requireOK(t), newResult(m.A.Lock("fixed").WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.lockB)
		m.fillMemory(t)

		newResult(m.queueB.Offer(m.ctx, "another", "payload", 0)).requireErrorIs(t, engine.ErrFull)
		newResult(m.B.Lock("resource2").Acquire(m.ctx)).requireErrorIs(t, engine.ErrFull)
		newResult(m.B.Filter("seen").Create(m.ctx, 10, 0.1)).requireErrorIs(t, engine.ErrFull)
		newResult(m.B.Counter("another counter").Add(m.ctx, 1)).requireErrorIs(t, engine.ErrFull)
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
			m.queueA.In(tx).Cancel("a")
			m.keysA.In(tx).Set("large", strings.Repeat("x", 16000), engine.Forever)
		}), engine.ErrFull)

		newResult(m.queueB.Offer(m.ctx, "a", "", 0)).requireEqual(t, false)
		newResult(m.B.Counter("stock").Add(m.ctx, 1_000_000)).requireEqual(t, 1_000_009)
		require.NoError(t, m.keysB.Set(m.ctx, "large", strings.Repeat("y", 8000), engine.Forever))
		require.NoError(t, fixed.Extend(m.ctx, time.Hour))
		time.Sleep(sessionTimeout + time.Second)
		d := m.takeMessage(t, time.Minute)
		require.NoError(t, renewing.Release())
		waiter.waitForResult(t, maxLatency).requireOK(t)
		require.NoError(t, d.Ack(m.ctx))
		newResult(m.keysB.Delete(m.ctx, "large")).requireEqual(t, true)
		m.offerMessage(t, "another", 0)
	})
}

func TestExpiryDeletionAndRollbackFreeMemory(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		large := strings.Repeat("x", smallMemoryLimit*3/4)
		for range 2 {
			require.NoError(t, m.keysA.Set(m.ctx, "k", large, time.Second))
			time.Sleep(time.Second)
			newResult(m.queueA.Offer(m.ctx, "a", large, 0)).requireEqual(t, true)
			require.NoError(t, m.takeMessage(t, time.Minute).Bury(m.ctx, "why"))
			newResult(m.queueA.PurgeDead(m.ctx)).requireEqual(t, 1)
			newResult(m.A.Filter("seen").Create(m.ctx, 30_000, 0.01)).requireEqual(t, true)
			newResult(m.A.Filter("seen").Delete(m.ctx)).requireEqual(t, true)
			require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
				m.queueA.In(tx).Offer("a", large, 0)
				m.keysA.In(tx).Set("k", large, engine.Forever)
			}), engine.ErrFull)
		}
	})
}

func TestFilterDoesNotGrowPastTheMemoryLimit(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		f := m.A.Filter("seen")
		newResult(f.Create(m.ctx, 100, 1e-9)).requireEqual(t, true)
		newResult(f.AddBatch(m.ctx, generateNames("k", engine.MaxBatch))).requireErrorIs(t, engine.ErrFull)
		newResult(f.Add(m.ctx, "one")).requireEqual(t, true)
	})
}

func TestFilterDoesNotGrowPastTheMemoryLimitInATransaction(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		f := m.A.Filter("seen")
		newResult(f.Create(m.ctx, 100, 1e-9)).requireEqual(t, true)
		err := m.commitTx(func(tx *engine.Tx) {
			for _, key := range generateNames("k", engine.MaxBatch) {
				f.In(tx).Add(key)
			}
		})
		require.LessOrEqual(t, newResult(f.Info(m.ctx)).requireOK(t).Bytes, int64(smallMemoryLimit))
		require.ErrorIs(t, err, engine.ErrFull)
	})
}

func TestPeriodicJobWaitsForMemory(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "large", strings.Repeat("x", 8000), engine.Forever))
		instance := startSchedule(t, m.queueA, periodic{Name: "report", Every: 5 * time.Second})
		m.fillMemory(t)
		sleepUntil(7 * time.Second)
		instance.requireBlocked(t, 0)
		m.requireCounts(t, delay.Counts{})
		newResult(m.keysB.Delete(m.ctx, "large")).requireEqual(t, true)
		sleepUntil(9 * time.Second)
		require.Equal(t, []string{"00:00:05"}, m.drainOccurrences(t, time.TimeOnly))
	})
}
