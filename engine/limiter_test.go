package engine_test

import (
	"context"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/rate"
)

func newLimitPerAlgorithm(permits int64, period time.Duration) []rate.Limit {
	return []rate.Limit{
		rate.FixedWindow(permits, period), rate.SlidingWindow(permits, period),
		rate.TokenBucket(permits, period, permits), rate.LeakyBucket(permits, period),
	}
}

// countAllowed requests one permit attemptCount times and returns the number of allowed requests.
func countAllowed(t *testing.T, l engine.Limiter, attemptCount int) (allowed int) {
	t.Helper()
	for range attemptCount {
		if newResult(l.Allow(t.Context(), 1)).requireOK(t).Allowed {
			allowed++
		}
	}
	return allowed
}

func startWait(ctx context.Context, l engine.Limiter, n int64) asyncCall[rate.Decision] {
	p := startCall(func() (rate.Decision, error) { return l.Wait(ctx, n) })
	time.Sleep(time.Millisecond)
	return p
}

func TestLimitIsSharedAndReportsRemainingAndRetryAfter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		retryAfter := []time.Duration{time.Second, time.Second, 250 * time.Millisecond, 750 * time.Millisecond}
		for i, limit := range newLimitPerAlgorithm(4, time.Second) {
			a, b := m.A.Limiter(limit.Algorithm.String(), limit), m.B.Limiter(limit.Algorithm.String(), limit)
			first, deniedDecision := newResult(a.Allow(m.ctx, 3)).requireOK(t), newResult(b.Allow(m.ctx, 2)).requireOK(t)
			require.True(t, first.Allowed)
			require.False(t, deniedDecision.Allowed)
			require.Equal(t, []int64{1, 1, 1, 0}[i], deniedDecision.Remaining, limit.Algorithm)
			require.InDelta(t, retryAfter[i], deniedDecision.RetryAfter, float64(maxLatency), limit.Algorithm)
			time.Sleep(deniedDecision.RetryAfter - maxLatency)
			require.False(t, newResult(b.Allow(m.ctx, 2)).requireOK(t).Allowed)
			time.Sleep(maxLatency)
			require.True(t, newResult(b.Allow(m.ctx, 2)).requireOK(t).Allowed)
		}
	})
}

func TestPerKeyAndPerEngineLimitsAreIndependent(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		limit := rate.FixedWindow(2, time.Hour)
		a, b := m.A.Limiter("api", limit), m.B.Limiter("api", limit)
		for _, l := range []engine.Limiter{a, a.For("ann"), a.For("bob"), a.PerEngine(), m.A.Limiter("other", limit)} {
			require.Equal(t, 2, countAllowed(t, l, 3))
		}
		require.Equal(t, m.A != m.B, countAllowed(t, b.PerEngine(), 1) == 1)
		require.NoError(t, b.For("ann").Reset(m.ctx))
		require.Equal(t, []int{2, 0, 0}, []int{countAllowed(t, a.For("ann"), 3), countAllowed(t, b.For("bob"), 1), countAllowed(t, b.For(""), 1)})
	})
}

func TestSlidingWindowIsExactAtItsBoundary(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		limit := rate.SlidingWindow(5, 10*time.Second)
		require.Equal(t, 1, countAllowed(t, m.A.Limiter("api", limit), 1))
		time.Sleep(9900 * time.Millisecond)
		require.Equal(t, 4, countAllowed(t, m.B.Limiter("api", limit), 4))
		time.Sleep(200 * time.Millisecond)
		require.Equal(t, 1, countAllowed(t, m.A.Limiter("api", limit), 5))
	})
}

func TestSettingOrChangingALimitKeepsItsUsage(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		allowed := 0
		for range 5 {
			allowed += countAllowed(t, m.A.Limiter("api", rate.FixedWindow(3, time.Hour)), 1)
		}
		require.Equal(t, 3, allowed)
		require.Equal(t, 2, countAllowed(t, m.B.Limiter("api", rate.FixedWindow(5, time.Hour)), 5))
		require.Equal(t, 1, countAllowed(t, m.A.Limiter("api", rate.SlidingWindow(6, time.Hour)), 5))
		require.Equal(t, 0, countAllowed(t, m.B.Limiter("api", rate.TokenBucket(1, time.Hour, 2)), 5))
		require.Equal(t, 1, countAllowed(t, m.B.Limiter("api", rate.TokenBucket(1, time.Hour, 7)), 5))
	})
}

// Package rate has the same test over a full day.
func TestWaitSustainsRateWithoutDrift(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		seconds := 1
		if m.Name == "memory" {
			seconds = scaleSize(600)
		}
		l, startTime := m.B.Limiter("api", rate.LeakyBucket(115, time.Second)), time.Now()
		for range 115*seconds + 1 {
			require.True(t, newResult(l.Wait(m.ctx, 1)).requireOK(t).Allowed)
		}
		require.InDelta(t, time.Duration(seconds)*time.Second, time.Since(startTime), float64(time.Millisecond))
	})
}

func TestIdleLimiterKeysAreFreedWithoutResettingActiveKeys(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		longLived, shortLived := m.A.Limiter("busy", rate.TokenBucket(1, time.Hour, 2)), m.B.Limiter("once", rate.FixedWindow(1, time.Second))
		require.Equal(t, 1, countAllowed(t, longLived, 1))
		for _, round := range generateNames("round", 3) {
			var err error
			for _, key := range generateNames(round, smallMemoryLimit/rate.KeyBytes) {
				_, err = shortLived.For(key).Allow(m.ctx, 1)
			}
			require.ErrorIs(t, err, engine.ErrFull)
			require.Equal(t, round == "round00000000", countAllowed(t, longLived, 2) == 1, "a throttled key must stay throttled")
			time.Sleep(3*time.Second + maxLatency)
			require.Equal(t, 1, countAllowed(t, shortLived.For(round), 2))
		}
	})
}

func TestLimiterWaitersAreServedInFIFOOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		limit, startTime := rate.TokenBucket(1, time.Second, 3), time.Now()
		a, b := m.A.Limiter("api", limit), m.B.Limiter("api", limit)
		newResult(a.Wait(m.ctx, 3)).requireOK(t)
		large, small := startWait(m.ctx, b, 3), startWait(m.ctx, a, 1)
		small.requireBlocked(t, 2*time.Second)
		deniedDecision := newResult(a.Allow(m.ctx, 1)).requireOK(t)
		require.False(t, deniedDecision.Allowed)
		require.InDelta(t, time.Second, deniedDecision.RetryAfter, float64(maxLatency))
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) { a.In(tx).Allow(1) }), engine.ErrRefused)
		large.waitForResult(t, 2*time.Second).requireOK(t)
		requireElapsed(t, startTime, 3*time.Second)
		small.waitForResult(t, 2*time.Second).requireOK(t)
		requireElapsed(t, startTime, 4*time.Second)
	})
}

func TestWaitEndsWithItsContextOrAReset(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		l, startTime := m.B.Limiter("api", rate.FixedWindow(3, time.Hour)), time.Now()
		newResult(l.Wait(m.ctx, 2)).requireOK(t)
		rejected := newResult(l.Wait(contextWithTimeout(t, time.Minute), 2))
		rejected.requireErrorIs(t, context.DeadlineExceeded, engine.ErrNotApplied)
		require.InDelta(t, time.Hour, rejected.value.RetryAfter, float64(maxLatency))
		requireElapsed(t, startTime, 0)

		ctx, cancel := context.WithCancel(m.ctx)
		cancelledCall, next, last := startWait(ctx, l, 2), startWait(m.ctx, l, 1), startWait(m.ctx, l, 3)
		next.requireBlocked(t, time.Second)
		cancel()
		cancelledCall.waitForResult(t, maxLatency).requireErrorIs(t, context.Canceled)
		next.waitForResult(t, maxLatency).requireOK(t)
		last.requireBlocked(t, time.Second)
		require.NoError(t, l.Reset(m.ctx))
		last.waitForResult(t, maxLatency).requireOK(t)
	})
}

func TestPermitsAreConsumedOnlyOnCommit(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, limit := range newLimitPerAlgorithm(4, time.Hour)[:3] {
			l := m.A.Limiter(limit.Algorithm.String(), limit)
			require.NoError(t, m.commitTx(func(tx *engine.Tx) { l.In(tx).Allow(1) }))
			tx := m.A.Begin()
			m.keysA.In(tx).Set("k", "v", engine.Forever)
			l.For("new").In(tx).Allow(4)
			first, second := l.In(tx).Allow(2), l.In(tx).Allow(2)
			require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrRefused)
			require.Equal(t, []bool{false, true}, []bool{first.Refused(), second.Refused()})
			require.Equal(t, []int{3, 4}, []int{countAllowed(t, l, 5), countAllowed(t, l.For("new"), 5)})
		}
		m.requireStateUnchanged(t)
	})
}

func TestLeaderFailureNeitherAddsPermitsNorLosesAWaiter(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		limit, startTime := rate.TokenBucket(1, 5*time.Second, 2), time.Now()
		a, b := m.A.Limiter("api", limit), m.B.Limiter("api", limit)
		require.Equal(t, 1, countAllowed(t, b, 1))
		var waiter asyncCall[rate.Decision]
		allowResult := callWithLostReply(t, m, func() (rate.Decision, error) { return a.Allow(m.ctx, 1) }, func() { waiter = startWait(m.ctx, b, 1) })
		require.True(t, allowResult.requireOK(t).Allowed)
		waiter.waitForResult(t, 5*time.Second).requireOK(t)
		require.WithinRange(t, time.Now(), startTime.Add(5*time.Second), startTime.Add(5*time.Second+failoverTimeout))
		require.Zero(t, countAllowed(t, a, 1))
	})
}

// The clock of every synctest bubble starts at the same time, so the wall clock of the second run
// is behind that of the first.
func TestWallClockRegressionGrantsNoExtraPermits(t *testing.T) {
	t.Parallel()
	for _, nodeCount := range []int{1, 3} {
		dir := t.TempDir()
		run := func(clockOffset time.Duration, test func(*testing.T, engine.Limiter)) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(clockOffset)
				c := testcluster.Start(t, nodeCount, func(config *raftstore.Config) { config.Dir = filepath.Join(dir, config.ID) })
				test(t, c.Node(c.Leader()).Engine().Limiter("api", rate.TokenBucket(1, 5*time.Second, 3)))
			})
		}
		run(time.Hour, func(t *testing.T, l engine.Limiter) { require.Equal(t, 3, countAllowed(t, l, 5)) })
		run(0, func(t *testing.T, l engine.Limiter) {
			require.Zero(t, countAllowed(t, l, 5))
			time.Sleep(5 * time.Second)
			require.Equal(t, 1, countAllowed(t, l, 5))
		})
	}
}

func TestLimitersHashesAndCachesSurviveARestart(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		limit := rate.SlidingWindow(3, time.Hour)
		require.Equal(t, 2, countAllowed(t, m.A.Limiter("api", limit), 2))
		require.NoError(t, newCache(t, m.A, cacheConfig{}).Set(m.ctx, "k", "kept"))
		require.NoError(t, newCartHash(m.A).Set(m.ctx, "brief", "v", time.Second))
		require.NoError(t, newCartHash(m.A).Set(m.ctx, "long", "v", time.Hour))
		m = restart(time.Minute)
		require.Equal(t, 1, countAllowed(t, m.A.Limiter("api", limit), 3))
		newOptional(newCache(t, m.A, cacheConfig{}).Get(m.ctx, "k", newConstantLoader("loaded", 0))).requireEqual(t, "kept")
		newResult(newCartHash(m.A).All(m.ctx)).requireEqual(t, map[string]string{"long": "v"})
	})
}
