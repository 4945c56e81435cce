package engine_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// outageDetectionTime is long enough without a leader for a cache to stop waiting and call its
// loader directly.
const outageDetectionTime = 5 * time.Second

// runStampede reads each key from readerCount concurrent goroutines, distributed across caches.
func runStampede(t *testing.T, db *fakeDatabase, readerCount int, keys []string, caches ...stringCache) {
	var wg sync.WaitGroup
	for _, key := range keys {
		for i := range readerCount {
			wg.Go(func() {
				if value, found, err := caches[i%len(caches)].Get(t.Context(), key, db.load); value != key || !found || err != nil {
					assert.Fail(t, "Get did not return the expected value", "key %q: %q, %v, %v", key, value, found, err)
				}
			})
		}
	}
	wg.Wait()
}

func TestConcurrentReadersLoadEachColdKeyOnce(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{TTL: time.Hour})
		caches, keys := []stringCache{a, b}, generateNames("k", scaleSize(200))
		switch m.Name {
		case "memory":
			keys = generateNames("k", scaleSize(10_000))
		case "member":
			caches = append(caches, newCache(t, m.Cluster.Node(m.Cluster.Followers()[1]).Engine(), cacheConfig{}))
		}
		db := &fakeDatabase{latency: time.Millisecond}
		for i := 0; i < len(keys); i += 10 {
			runStampede(t, db, 100, keys[i:i+10], caches...)
		}
		require.Equal(t, keys, db.drainLoadedKeys())
	})
}

func TestLoadedValueIsNotCachedAfterConcurrentWrite(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		for _, concurrentWrite := range []func() error{
			func() error { return b.Invalidate(m.ctx, "k") },
			func() error { return b.Set(m.ctx, "k", "v2") },
			func() error { return m.commitTx(func(tx *engine.Tx) { a.In(tx).Invalidate("k") }) },
		} {
			require.NoError(t, b.Invalidate(m.ctx, "k"))
			slowGet, follower := startGet(m.ctx, a, newConstantLoader("v1", time.Second)), startGet(m.ctx, a, newConstantLoader("unused", 0))
			require.NoError(t, concurrentWrite())
			slowGet.waitForResult(t, time.Second).requireEqual(t, "v1")
			follower.waitForResult(t, maxLatency).requireEqual(t, "v1")
			newOptional(a.Get(m.ctx, "k", newConstantLoader("v2", 0))).requireEqual(t, "v2")
		}
	})
}

func TestGetAfterInvalidateNeverJoinsAnEarlierLoad(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		for _, reader := range []stringCache{a, b} {
			require.NoError(t, b.Invalidate(m.ctx, "k"))
			slowGet := startGet(m.ctx, a, newConstantLoader("v1", time.Second))
			require.NoError(t, b.Invalidate(m.ctx, "k"))
			startGet(m.ctx, reader, newConstantLoader("v2", 0)).waitForResult(t, maxLatency).requireEqual(t, "v2")
			slowGet.waitForResult(t, time.Second).requireEqual(t, "v1")
			newOptional(a.Get(m.ctx, "k", newConstantLoader("v3", 0))).requireEqual(t, "v2")
		}
	})
}

func TestGetAfterInvalidateNeverJoinsALoadFromAnOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		m.Cluster.Net.Isolate(m.hostA)
		time.Sleep(outageDetectionTime)
		startGet(m.ctx, a, newConstantLoader("v1", 2*sessionTimeout))
		m.Cluster.Net.Heal()
		newResult(m.keysA.Delete(m.ctx, "none")).requireOK(t)
		require.NoError(t, b.Invalidate(m.ctx, "k"))
		newOptional(a.Get(m.ctx, "k", newConstantLoader("v2", 0))).requireEqual(t, "v2")
	})
}

func TestGetInAnOutageNeverJoinsALoadFromBeforeIt(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a := newCache(t, m.A, cacheConfig{})
		startGet(m.ctx, a, newConstantLoader("v1", 2*sessionTimeout))
		require.NoError(t, a.Invalidate(m.ctx, "k"))
		m.Cluster.Net.Isolate(m.hostA)
		newOptional(a.Get(m.ctx, "k", newConstantLoader("v2", 0))).requireEqual(t, "v2")
	})
}

func TestCacheAtMemoryLimitSerializesLoadsAndSharesNoStaleLoad(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		m.fillMemory(t)
		newOptional(a.Get(m.ctx, "k", newConstantLoader("uncached", 0))).requireEqual(t, "uncached")
		db := &fakeDatabase{latency: time.Second}
		runStampede(t, db, 20, []string{"k"}, a)
		require.Equal(t, []string{"k"}, db.drainLoadedKeys())

		for _, concurrentWrite := range []func() error{
			func() error { return b.Invalidate(m.ctx, "k") },
			func() error { return b.Set(m.ctx, "k", "k") },
		} {
			slowGet := startGet(m.ctx, a, newConstantLoader("stale", time.Second))
			var later []asyncCall[string]
			for range 5 {
				require.NoError(t, concurrentWrite())
				later = append(later, startGet(m.ctx, a, db.load))
			}
			require.Empty(t, db.drainLoadedKeys())
			slowGet.waitForResult(t, time.Second).requireEqual(t, "stale")
			for _, get := range later {
				get.waitForResult(t, time.Second+maxLatency).requireEqual(t, "k")
			}
			require.Equal(t, []string{"k"}, db.drainLoadedKeys())
		}
		requireCacheLen(t, a, 0, 0)
	})
}

func TestCallerTimeoutDoesNotCancelSharedLoad(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		initiator := startGet(contextWithTimeout(t, time.Second), a, newConstantLoader("v", 3*time.Second))
		cancelledCall := startGet(contextWithTimeout(t, 2*time.Second), b, newConstantLoader("unused", 0))
		remainingGets := []asyncCall[string]{startGet(m.ctx, a, newConstantLoader("unused", 0)), startGet(m.ctx, b, newConstantLoader("unused", 0))}
		initiator.waitForResult(t, time.Second).requireErrorIs(t, context.DeadlineExceeded)
		cancelledCall.waitForResult(t, time.Second+2*maxLatency).requireErrorIs(t, context.DeadlineExceeded)
		for _, get := range remainingGets {
			get.waitForResult(t, time.Second).requireEqual(t, "v")
		}
	})
}

func TestAnotherEngineTakesOverAfterLoaderErrorTimeoutOrCrash(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{LoadTimeout: time.Hour})
		startTakeover := func(load engine.Loader[string], loadingCache stringCache) asyncCall[string] {
			require.NoError(t, b.Invalidate(m.ctx, "k"))
			startGet(m.ctx, loadingCache, load)
			waiter := startGet(m.ctx, b, newConstantLoader("taken over", 0))
			waiter.requireBlocked(t, time.Second-3*maxLatency)
			return waiter
		}
		startTakeover(func(context.Context, string) (string, bool, error) {
			time.Sleep(time.Second)
			return "", false, errInjected
		}, a).waitForResult(t, 2*maxLatency).requireEqual(t, "taken over")

		shortTimeoutCache := newCache(t, m.A, cacheConfig{LoadTimeout: time.Second})
		startTakeover(newConstantLoader("late", time.Hour), shortTimeoutCache).waitForResult(t, 2*maxLatency).requireEqual(t, "taken over")

		waiter := startTakeover(newConstantLoader("dead", time.Minute), a)
		m.crashEngineA(t)
		waiter.waitForResult(t, sessionTimeout).requireEqual(t, "taken over")
	})
}

func TestLoadIsStillSharedAfterLeaderFailure(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		gets := []asyncCall[string]{startGet(m.ctx, a, newConstantLoader("v", outageDetectionTime)), startGet(m.ctx, b, newConstantLoader("second load", 0))}
		m.Cluster.Kill(m.Cluster.Leader())
		for _, get := range gets {
			get.waitForResult(t, outageDetectionTime).requireEqual(t, "v")
		}
	})
}

func TestCacheSharesOneLoadPerKeyDuringOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		db, keys := &fakeDatabase{latency: 100 * time.Millisecond}, generateNames("k", 5)
		a, b := m.newCaches(t, cacheConfig{})
		for _, id := range m.Cluster.IDs {
			m.Cluster.Net.Isolate(id)
		}
		startTime := time.Now()
		runStampede(t, db, 20, keys, a)
		require.Less(t, time.Since(startTime), outageDetectionTime)
		require.Equal(t, keys, db.drainLoadedKeys())

		time.Sleep(2 * sessionTimeout)
		startTime = time.Now()
		runStampede(t, db, 20, keys, b)
		requireElapsed(t, startTime, db.latency)
		require.Equal(t, keys, db.drainLoadedKeys())

		m.Cluster.Net.Heal()
		newResult(m.keysA.Delete(m.ctx, "none")).requireOK(t)
		newResult(m.keysB.Delete(m.ctx, "none")).requireOK(t)
		runStampede(t, db, 20, keys, a, b)
		require.Equal(t, keys, db.drainLoadedKeys())
		requireCacheLen(t, b, len(keys), 0)
	})
}

func TestLoadFinishedDuringOutageDoesNotBlockLaterGets(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		get := startGet(m.ctx, a, newConstantLoader("v", time.Second))
		m.Cluster.Net.Isolate(m.hostA)
		m.Cluster.Net.Reset(m.hostA)
		get.waitForResult(t, outageDetectionTime).requireEqual(t, "v")
		m.Cluster.Net.Heal()
		startGet(m.ctx, b, newConstantLoader("v", 0)).waitForResult(t, outageDetectionTime).requireEqual(t, "v")
	})
}

func TestGetBatchFallsBackToLoaderDuringOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		for _, id := range m.Cluster.IDs {
			m.Cluster.Net.Isolate(id)
		}
		values := newResult(newCache(t, m.A, cacheConfig{}).GetBatch(m.ctx, []string{"a", "no", "b"}, db.loadBatch)).requireOK(t)
		require.Equal(t, map[string]string{"a": "a", "b": "b"}, values)
		m.Cluster.Net.Heal()
	})
}
