package suspend_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/suspend"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

// runInEachMode runs the modes in sequence, as the simulated suspend is global.
func runInEachMode(t *testing.T, test func(t *testing.T, m testcluster.Mode, suspendFor func(time.Duration))) {
	for _, name := range testcluster.ModeNames {
		t.Run(name, func(t *testing.T) {
			suspendFor := suspend.Simulate(t)
			synctest.Test(t, func(t *testing.T) { test(t, testcluster.StartMode(t, name, 0), suspendFor) })
		})
	}
}

func requireClosedWithin(t *testing.T, done <-chan struct{}, timeout time.Duration) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(timeout):
		t.Fatalf("the channel is still open after %v", timeout)
	}
}

func TestSystemClocksAddNothingWithoutASuspend(t *testing.T) {
	var stopwatch suspend.Stopwatch
	stopwatch.Start(time.Now())
	for stopwatch.Elapsed() < 50*time.Millisecond {
		require.Zero(t, stopwatch.Suspended())
	}
}

func TestFixedLeaseEndsDuringASuspend(t *testing.T) {
	runInEachMode(t, func(t *testing.T, m testcluster.Mode, suspendFor func(time.Duration)) {
		acquire := func(name string, duration time.Duration) *engine.Lease {
			lease, err := m.A.Lock(name).WithLease(duration).Acquire(t.Context())
			require.NoError(t, err)
			return lease
		}
		polled, awaited, longer := acquire("polled", time.Minute), acquire("awaited", time.Minute), acquire("longer", time.Hour+time.Minute)
		awaitedDone, longerDone := awaited.Context().Done(), longer.Context().Done()
		suspendFor(time.Hour)
		require.Error(t, polled.Context().Err())
		requireClosedWithin(t, awaitedDone, 300*time.Millisecond)
		require.NoError(t, longer.Context().Err())
		requireClosedWithin(t, longerDone, time.Minute)

		_, acquired, err := m.B.Lock("polled").TryAcquire(t.Context())
		require.NoError(t, err)
		require.True(t, acquired)
	})
}

func TestRenewedLeaseSurvivesOnlyASuspendWithinItsSessionTimeout(t *testing.T) {
	runInEachMode(t, func(t *testing.T, m testcluster.Mode, suspendFor func(time.Duration)) {
		lease, err := m.A.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		done := lease.Context().Done()
		suspendFor(9 * time.Second)
		time.Sleep(time.Minute)
		require.NoError(t, lease.Check(t.Context()))

		suspendFor(time.Hour)
		if m.Name == "memory" { // the holder and the state are suspended together
			require.NoError(t, lease.Check(t.Context()))
			return
		}
		requireClosedWithin(t, done, 300*time.Millisecond)
		require.ErrorIs(t, lease.Check(t.Context()), engine.ErrNotHeld)
	})
}

func TestDelaysAndExpiriesCountASuspend(t *testing.T) {
	runInEachMode(t, func(t *testing.T, m testcluster.Mode, suspendFor func(time.Duration)) {
		keys, queue := engine.NewKeys(m.A, engine.String()), engine.NewQueue(m.A, "q", engine.String())
		require.NoError(t, keys.Set(t.Context(), "k", "v", time.Minute))
		for id, delay := range map[string]time.Duration{"due": time.Minute, "later": time.Hour + time.Minute} {
			_, err := queue.Offer(t.Context(), id, "", delay)
			require.NoError(t, err)
		}
		suspendFor(time.Hour)
		resumed := time.Now()
		exists, err := keys.Exists(t.Context(), "k")
		require.NoError(t, err)
		require.False(t, exists)
		for _, expectedWait := range []time.Duration{0, time.Minute} {
			_, err := queue.Take(t.Context(), time.Hour)
			require.NoError(t, err)
			require.InDelta(t, expectedWait+time.Second, time.Since(resumed), float64(2*time.Second))
		}
	})
}
