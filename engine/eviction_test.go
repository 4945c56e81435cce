package engine_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/httplimit"
	"github.com/tenon/tenon/rate"
)

// requireWritesSucceed runs one write of each kind. Two of them store a value of valueBytes bytes.
func (m mode) requireWritesSucceed(t *testing.T, valueBytes int) {
	t.Helper()
	value := strings.Repeat("x", valueBytes)
	newResult(m.queueB.Offer(m.ctx, "a", value, 0)).requireEqual(t, true)
	newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
	require.NoError(t, m.commitTx(func(tx *engine.Tx) { m.keysA.In(tx).Set("k", value, engine.Forever) }))
	newResult(m.B.Counter("stock").Add(m.ctx, 1)).requireEqual(t, 1)
	newResult(m.B.Filter("seen").Create(m.ctx, 10, 0.1)).requireEqual(t, true)
	require.Equal(t, 1, countAllowed(t, m.B.Limiter("login", rate.FixedWindow(1, time.Hour)), 2))
}

// floodLimiter uses new keys until one fails with ErrFull, and returns the number of accepted keys.
func floodLimiter(t *testing.T, limiter engine.Limiter) int {
	t.Helper()
	for keyCount, key := range generateNames("ip", smallMemoryLimit/rate.KeyBytes) {
		if _, err := limiter.For(key).Allow(t.Context(), 1); err != nil {
			require.ErrorIs(t, err, engine.ErrFull)
			return keyCount
		}
	}
	require.FailNow(t, "the limiter accepted more keys than MaxMemory holds")
	return 0
}

func TestDefaultCacheIsEvictedBeforeAWriteIsRejected(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		cache, value := newCache(t, m.A, engine.CacheConfig{}), strings.Repeat("x", 1000)
		keys := generateNames("product", 2*smallMemoryLimit/len(value))
		for i, key := range keys {
			if i%2 == 0 {
				require.NoError(t, cache.Set(m.ctx, key, value))
			} else {
				newOptional(cache.Get(m.ctx, key, newConstantLoader(value, 0))).requireEqual(t, value)
			}
		}
		m.requireWritesSucceed(t, smallMemoryLimit/3)
		newOptional(cache.Get(m.ctx, keys[len(keys)-1], newConstantLoader("reloaded", 0))).requireEqual(t, value)
		newOptional(cache.Get(m.ctx, keys[0], newConstantLoader("reloaded", 0))).requireEqual(t, "reloaded")
	})
}

func TestLimiterKeyFloodStopsNoOtherWriteAndResetsNoUsage(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		limiter := m.A.Limiter("api", rate.SlidingWindow(2, time.Hour))
		require.Equal(t, 2, countAllowed(t, limiter.For("throttled"), 3))
		require.Equal(t, 1, countAllowed(t, limiter.For("active"), 1))
		require.Greater(t, floodLimiter(t, limiter), 40)
		m.requireWritesSucceed(t, smallMemoryLimit/5)
		require.Zero(t, countAllowed(t, limiter.For("throttled"), 1))
		require.Equal(t, 1, countAllowed(t, limiter.For("active"), 2))

		middleware := newResult(httplimit.New(limiter, httplimit.Config{Key: func(r *http.Request) string { return r.Host }})).requireOK(t)
		for key, expected := range map[string]int{"throttled": http.StatusTooManyRequests, "new": http.StatusServiceUnavailable} {
			response := httptest.NewRecorder()
			middleware(http.NotFoundHandler()).ServeHTTP(response, httptest.NewRequestWithContext(m.ctx, http.MethodGet, "http://"+key, nil))
			require.Equal(t, expected, response.Code, "key %q", key)
		}
	})
}

func TestLimiterKeyFloodLeavesMemoryInANearlyFullState(t *testing.T) {
	forEachModeWithMemoryLimit(t, smallMemoryLimit, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "large", strings.Repeat("x", smallMemoryLimit*7/8), engine.Forever))
		require.Positive(t, floodLimiter(t, m.A.Limiter("api", rate.FixedWindow(1, time.Hour))))
		newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		newResult(m.queueB.Offer(m.ctx, "a", strings.Repeat("x", smallMemoryLimit/32), 0)).requireEqual(t, true)
	})
}
