package engine_test

import (
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

type (
	stringCache = *engine.Cache[string]
	cacheConfig = engine.CacheConfig
)

func newCache(t *testing.T, e *engine.Engine, config cacheConfig) stringCache {
	return newResult(engine.NewCache(e, "products", engine.String(), config)).requireOK(t)
}

func (m mode) newCaches(t *testing.T, config cacheConfig) (a, b stringCache) {
	return newCache(t, m.A, config), newCache(t, m.B, config)
}

// A fakeDatabase is the backing store of a cache. The value of a key is the key itself; keys with
// the prefix "no" do not exist.
type fakeDatabase struct {
	latency time.Duration

	mu         sync.Mutex
	loadedKeys []string
}

func (db *fakeDatabase) loadBatch(_ context.Context, keys []string) (map[string]string, error) {
	db.mu.Lock()
	db.loadedKeys = append(db.loadedKeys, keys...)
	db.mu.Unlock()
	time.Sleep(db.latency)
	values := map[string]string{}
	for _, key := range keys {
		if !strings.HasPrefix(key, "no") {
			values[key] = key
		}
	}
	return values, nil
}

func (db *fakeDatabase) load(ctx context.Context, key string) (string, bool, error) {
	values, err := db.loadBatch(ctx, []string{key})
	return values[key], len(values) > 0, err
}

// drainLoadedKeys returns, sorted, the keys loaded since the previous call.
func (db *fakeDatabase) drainLoadedKeys() []string {
	db.mu.Lock()
	defer db.mu.Unlock()
	loadedKeys := db.loadedKeys
	db.loadedKeys = nil
	slices.Sort(loadedKeys)
	return loadedKeys
}

// newConstantLoader returns a loader that returns value after latency.
func newConstantLoader(value string, latency time.Duration) engine.Loader[string] {
	return func(ctx context.Context, _ string) (string, bool, error) {
		select {
		case <-time.After(latency):
			return value, true, nil
		case <-ctx.Done():
			return "", false, ctx.Err()
		}
	}
}

// startGet calls Get for the key "k" in a goroutine, and waits for its load to start.
func startGet(ctx context.Context, c stringCache, load engine.Loader[string]) asyncCall[string] {
	p := startCall(func() (string, error) {
		value, _, err := c.Get(ctx, "k", load)
		return value, err
	})
	time.Sleep(maxLatency)
	return p
}

func requireCacheLen(t *testing.T, c stringCache, values, misses int) {
	t.Helper()
	v, m, err := c.Len(t.Context())
	require.NoError(t, err)
	require.Equal(t, [2]int{values, misses}, [2]int{v, m}, "values and misses")
}

func TestCacheLoadsOnceAndKeepsAValueUntilItExpiresOrIsReplaced(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{TTL: 2 * time.Second, Jitter: engine.NoJitter})
		newOptional(a.Get(m.ctx, "k", newConstantLoader("v1", 0))).requireEqual(t, "v1")
		time.Sleep(2*time.Second - maxLatency)
		newOptional(b.Get(m.ctx, "k", newConstantLoader("v2", 0))).requireEqual(t, "v1")
		time.Sleep(maxLatency)
		newOptional(b.Get(m.ctx, "k", newConstantLoader("v2", 0))).requireEqual(t, "v2")
		require.NoError(t, a.Set(m.ctx, "k", ""))
		newOptional(b.Get(m.ctx, "k", newConstantLoader("v3", 0))).requireEqual(t, "")
		require.NoError(t, a.Invalidate(m.ctx, "k"))
		requireCacheLen(t, b, 0, 0)
		newOptional(b.Get(m.ctx, "k", newConstantLoader("v3", 0))).requireEqual(t, "v3")

		otherCache := newResult(engine.NewCache(m.A, "other", engine.String(), cacheConfig{})).requireOK(t)
		newOptional(otherCache.Get(m.ctx, "k", newConstantLoader("separate", 0))).requireEqual(t, "separate")
		m.requireStateUnchanged(t)
	})
}

// The state machine reuses the index of an empty cache for another cache.
func TestCachesStayIsolatedWhenOthersAreEmptiedAndRefilled(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		cacheNames := strings.Fields("ant bee cat dog eel fox")
		caches := map[string]stringCache{}
		for _, name := range cacheNames {
			caches[name] = newResult(engine.NewCache(m.A, name, engine.String(), cacheConfig{})).requireOK(t)
			require.NoError(t, caches[name].Set(m.ctx, "k", name))
		}
		for _, emptied := range cacheNames {
			require.NoError(t, caches[emptied].Invalidate(m.ctx, "k"))
			for _, name := range cacheNames {
				if name == emptied {
					newOptional(caches[name].Get(m.ctx, "k", newConstantLoader(name, 0))).requireEqual(t, name)
				} else {
					newOptional(caches[name].Get(m.ctx, "k", newConstantLoader("loaded again", 0))).requireEqual(t, name)
				}
			}
		}
		for _, name := range slices.Backward(cacheNames) {
			require.NoError(t, caches[name].Invalidate(m.ctx, "k"))
		}
		for _, name := range cacheNames {
			newOptional(caches[name].Get(m.ctx, "k", newConstantLoader("new "+name, 0))).requireEqual(t, "new "+name)
		}
	})
}

func TestCacheStatsCountHitsMissesAndLoads(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		c, guard := newCache(t, m.B, cacheConfig{Guard: "known"}), m.A.Filter("known")
		newOptional(c.Get(m.ctx, "a", db.load)).requireErrorIs(t, engine.ErrNotFound)
		newResult(guard.Create(m.ctx, 100, 1e-9)).requireOK(t)
		newResult(guard.AddBatch(m.ctx, []string{"a", "b", "no more"})).requireOK(t)
		for range 3 {
			newOptional(c.Get(m.ctx, "a", db.load)).requireEqual(t, "a")
			newOptional(c.Get(m.ctx, "no more", db.load)).requireAbsent(t)
			newOptional(c.Get(m.ctx, "unknown", db.load)).requireAbsent(t)
		}
		newOptional(c.Get(m.ctx, "b", func(context.Context, string) (string, bool, error) { return "", false, errInjected })).requireErrorIs(t, errInjected)
		require.Equal(t, []string{"a", "no more"}, db.drainLoadedKeys())
		requireCacheLen(t, c, 1, 1)
		require.Equal(t, engine.CacheStats{Hits: 4, Guarded: 3, Misses: 3, Loads: 3, LoadErrors: 1}, newCache(t, m.B, cacheConfig{}).Stats())
	})
}

func TestNegativeCacheHonorsMissTTLAndMaxMisses(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		a, b := m.newCaches(t, cacheConfig{Size: 2, MaxMisses: 10, MissTTL: time.Second})
		require.NoError(t, a.Set(m.ctx, "k", "kept"))
		for _, key := range generateNames("no", 30) {
			newOptional(a.Get(m.ctx, key, db.load)).requireAbsent(t)
		}
		requireCacheLen(t, b, 1, 10)
		require.Len(t, db.drainLoadedKeys(), 30)
		newResult(b.GetBatch(m.ctx, generateNames("no", 30)[20:], db.loadBatch)).requireEqual(t, map[string]string{})
		require.Empty(t, db.drainLoadedKeys())
		time.Sleep(time.Second + maxLatency)
		requireCacheLen(t, b, 1, 0)
	})
}

func TestGetBatchAppliesTTLJitter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := newCache(t, m.A, cacheConfig{TTL: time.Second})
		newResult(c.GetBatch(m.ctx, generateNames("k", 200), new(fakeDatabase).loadBatch)).requireOK(t)
		time.Sleep(800*time.Millisecond - maxLatency)
		requireCacheLen(t, c, 200, 0)
		time.Sleep(100*time.Millisecond + maxLatency)
		values, _, err := c.Len(m.ctx)
		require.NoError(t, err)
		require.InDelta(t, 100, values, 60) // over eight standard deviations
		time.Sleep(100 * time.Millisecond)
		requireCacheLen(t, c, 0, 0)
	})
}

func TestCacheSetInMemoryAppliesTTLJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newResult(engine.New(engine.Config{})).requireOK(t)
		defer e.Close()
		c := newCache(t, e, cacheConfig{TTL: 100 * time.Minute})
		for _, key := range generateNames("k", 1000) {
			require.NoError(t, c.Set(t.Context(), key, "v"))
		}
		time.Sleep(80 * time.Minute)
		requireCacheLen(t, c, 1000, 0)
		time.Sleep(10 * time.Minute)
		values, _, err := c.Len(t.Context())
		require.NoError(t, err)
		require.InDelta(t, 500, values, 130) // over eight standard deviations
		time.Sleep(10 * time.Minute)
		requireCacheLen(t, c, 0, 0)
	})
}

func TestEvictionKeepsHotKeys(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, size := range []int{2, 3, 12} {
			var db fakeDatabase
			c := newResult(engine.NewCache(m.B, strings.Repeat("c", size), engine.String(), cacheConfig{Size: size})).requireOK(t)
			coldKeys := generateNames("cold", 3*size)
			for _, key := range coldKeys {
				newOptional(c.Get(m.ctx, "hot", db.load)).requireEqual(t, "hot")
				time.Sleep(maxLatency)
				newOptional(c.Get(m.ctx, key, db.load)).requireEqual(t, key)
			}
			require.Equal(t, append(coldKeys, "hot"), db.drainLoadedKeys(), "size %d", size)
			requireCacheLen(t, c, size, 0)
		}
	})
}

func TestGetBatchLoadsOnlyUncachedKeysThatAreNotInFlight(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		require.NoError(t, a.Set(m.ctx, "cached", "set"))
		startGet(m.ctx, a, newConstantLoader("slow", time.Second))
		var calls [][]string
		newResult(b.GetBatch(m.ctx, []string{"y", "k", "no", "x", "cached", "x"}, func(ctx context.Context, keys []string) (map[string]string, error) {
			calls = append(calls, slices.Sorted(slices.Values(keys)))
			return new(fakeDatabase).loadBatch(ctx, append(keys, "unrequested"))
		})).requireEqual(t, map[string]string{"cached": "set", "k": "slow", "x": "x", "y": "y"})
		require.Equal(t, [][]string{{"no", "x", "y"}}, calls)
		requireCacheLen(t, a, 4, 1)
		newResult(b.GetBatch(m.ctx, nil, new(fakeDatabase).loadBatch)).requireEqual(t, map[string]string{})
	})
}

func TestGetBatchSpansMultipleRequestsAndResults(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.A.Filter("exists").Create(m.ctx, 100, 1e-9)).requireOK(t)
		a, b := m.newCaches(t, cacheConfig{Guard: "exists"})
		expected := map[string]string{"a": strings.Repeat("a", 1<<20), "b": "b", "c": strings.Repeat("c", 1<<20), "d": "d"}
		for key, value := range expected {
			require.NoError(t, a.Set(m.ctx, key, value))
		}
		var db fakeDatabase
		keys := slices.Concat([]string{"a", "b", "a", "c"}, generateNames("no", 1100), []string{"d", "b"})
		require.True(t, maps.Equal(expected, newResult(b.GetBatch(m.ctx, keys, db.loadBatch)).requireOK(t)))
		require.Equal(t, engine.CacheStats{Hits: 4, Guarded: 1100}, b.Stats())
		newResult(b.GetBatch(m.ctx, []string{"a", ""}, db.loadBatch)).requireErrorIs(t, engine.ErrInvalid)
		require.Empty(t, newResult(b.GetBatch(m.ctx, nil, db.loadBatch)).requireOK(t))
		require.Empty(t, db.drainLoadedKeys())
	})
}

func TestBatchLoaderMayReorderItsKeys(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		values := newResult(newCache(t, m.A, cacheConfig{}).GetBatch(m.ctx, []string{"a", "b", "no"}, func(ctx context.Context, keys []string) (map[string]string, error) {
			slices.Reverse(keys)
			return db.loadBatch(ctx, keys)
		})).requireOK(t)
		require.Equal(t, map[string]string{"a": "a", "b": "b"}, values)
	})
}

func TestOverlappingBatchesDoNotWaitForEachOther(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		db, keys, startTime := &fakeDatabase{latency: time.Second}, generateNames("k", 100), time.Now()
		a, b := m.newCaches(t, cacheConfig{})
		var wg sync.WaitGroup
		for _, c := range []stringCache{a, b, a, b} {
			wg.Go(func() {
				values, err := c.GetBatch(m.ctx, keys, db.loadBatch)
				assert.Equal(t, keys, slices.Sorted(maps.Values(values)), err)
			})
		}
		wg.Wait()
		requireElapsed(t, startTime, time.Second)
		require.Equal(t, keys, db.drainLoadedKeys())
	})
}

func TestLoaderErrorReachesAllCallersAndIsNotCached(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := newCache(t, m.B, cacheConfig{LoadTimeout: 2 * time.Second})
		for text, fail := range map[string]func() error{
			"boom":                               func() error { return errInjected },
			"the loader panicked: oh":            func() error { panic("oh") },
			"the loader ended its goroutine":     func() error { runtime.Goexit(); return nil },
			"the loader exceeded LoadTimeout 2s": func() error { time.Sleep(time.Second + maxLatency); return nil },
		} {
			first := startGet(m.ctx, c, func(context.Context, string) (string, bool, error) {
				time.Sleep(time.Second)
				return "half", true, fail()
			})
			follower := startGet(m.ctx, c, newConstantLoader("unused", 0))
			require.ErrorContains(t, first.waitForResult(t, 2*time.Second).err, text)
			require.ErrorContains(t, follower.waitForResult(t, maxLatency).err, text)
			requireCacheLen(t, c, 0, 0)
		}
		startGet(m.ctx, c, newConstantLoader("v", 0)).waitForResult(t, maxLatency).requireEqual(t, "v")
		time.Sleep(maxLatency) // let the timed-out loader return
	})
}

func TestCacheHandlesOversizedValuesAndCodecErrors(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		text, oversizedValue := newCache(t, m.A, cacheConfig{}), strings.Repeat("x", engine.MaxValue+1)
		require.ErrorIs(t, text.Set(m.ctx, "k", oversizedValue), engine.ErrTooLarge)
		require.Len(t, newOptional(text.Get(m.ctx, "k", newConstantLoader(oversizedValue, 0))).requireOK(t), len(oversizedValue))
		requireCacheLen(t, text, 0, 0)

		numbers := newResult(engine.NewCache(m.B, "products", engine.JSON[float64](), cacheConfig{})).requireOK(t)
		nan := func(context.Context, string) (float64, bool, error) { return math.NaN(), true, nil }
		newOptional(numbers.Get(m.ctx, "k", nan)).requireErrorIs(t, engine.ErrCodec)
		require.ErrorIs(t, numbers.Set(m.ctx, "k", math.NaN()), engine.ErrCodec)
		require.NoError(t, text.Set(m.ctx, "k", "text"))
		require.ErrorContains(t, newOptional(numbers.Get(m.ctx, "k", nan)).err, `cache "products", key "k": tenon: codec failed`)
	})
}

func TestCacheStepsApplyOnlyOnCommit(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		a, b := m.newCaches(t, cacheConfig{})
		require.NoError(t, a.Set(m.ctx, "old", "cached"))
		steps := func(tx *engine.Tx) {
			a.In(tx).Set("new", "set")
			a.In(tx).Invalidate("old")
			m.A.Counter("stock").In(tx).Subtract(1)
		}
		require.ErrorIs(t, m.commitTx(steps), engine.ErrRefused)
		newResult(b.GetBatch(m.ctx, []string{"old", "new"}, db.loadBatch)).requireEqual(t, map[string]string{"old": "cached", "new": "new"})
		require.NoError(t, m.A.Counter("stock").Set(m.ctx, 1))
		require.NoError(t, m.commitTx(steps))
		newResult(b.GetBatch(m.ctx, []string{"old", "new"}, db.loadBatch)).requireEqual(t, map[string]string{"old": "old", "new": "set"})
	})
}

func TestCloseCancelsInflightLoadAndItsCallers(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c, loading := newCache(t, m.A, cacheConfig{}), make(chan context.Context, 1)
		get := startGet(m.ctx, c, func(ctx context.Context, key string) (string, bool, error) {
			loading <- ctx
			return newConstantLoader("v", time.Hour)(ctx, key)
		})
		require.NoError(t, m.A.Close())
		get.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrClosed)
		synctest.Wait()
		require.Error(t, (<-loading).Err())
		newOptional(c.Get(m.ctx, "k", newConstantLoader("v", 0))).requireErrorIs(t, engine.ErrClosed)
	})
}

func TestCacheHitAndLimiterCheckInMemoryAllocateNothing(t *testing.T) {
	e, ctx := newMemoryEngine(), t.Context()
	defer e.Close()
	load := newConstantLoader("v", 0)
	for _, config := range []cacheConfig{{}, {Size: 100}} {
		c := newCache(t, e, config)
		newOptional(c.Get(ctx, "k", load)).requireEqual(t, "v")
		require.Zero(t, testing.AllocsPerRun(100, func() { _, _, _ = c.Get(ctx, "k", load) }))
	}
	for _, limit := range newLimitPerAlgorithm(50, time.Hour) { // 50 permits, so that the calls are first allowed and then denied
		l := e.Limiter(limit.Algorithm.String(), limit).For("ann")
		require.True(t, newResult(l.Allow(ctx, 1)).requireOK(t).Allowed)
		for range 2 {
			require.Zero(t, testing.AllocsPerRun(48, func() { _, _ = l.Allow(ctx, 1) }), limit.Algorithm)
		}
	}
}
