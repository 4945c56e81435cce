package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func (m mode) startOutageOfA() {
	m.Cluster.Net.Isolate(m.hostA)
	time.Sleep(outageDetectionTime)
}

func (m mode) endOutageOfA(t *testing.T) {
	m.Cluster.Net.Heal()
	newResult(m.keysA.Delete(m.ctx, "none")).requireOK(t)
}

func newCancelledContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestFailedInvalidationIsRetriedAfterAnOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		for _, duration := range []time.Duration{0, 2 * sessionTimeout} { // the session survives, or expires
			for _, key := range []string{"invalidated", "set", "invalidated in tx", "set in tx", "untouched"} {
				require.NoError(t, b.Set(m.ctx, key, "old"))
			}
			m.Cluster.Net.Isolate(m.hostA)
			require.Error(t, a.Invalidate(contextWithTimeout(t, time.Second), "invalidated"))
			require.Error(t, a.Set(contextWithTimeout(t, time.Second), "set", "new"))
			require.Error(t, m.A.Update(contextWithTimeout(t, time.Second), func(tx *engine.Tx) error {
				a.In(tx).Invalidate("invalidated in tx")
				a.In(tx).Set("set in tx", "new")
				return nil
			}))
			time.Sleep(duration)
			m.endOutageOfA(t)
			time.Sleep(time.Second)
			for _, key := range []string{"invalidated", "set", "invalidated in tx", "set in tx"} {
				newOptional(b.Get(m.ctx, key, newConstantLoader("new", 0))).requireEqual(t, "new")
			}
			newOptional(b.Get(m.ctx, "untouched", newConstantLoader("new", 0))).requireEqual(t, "old")
		}
	})
}

func TestEngineNeverReadsAValueThatItFailedToInvalidate(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := newCache(t, m.B, cacheConfig{})
		for name, fail := range map[string]func() error{
			"cancelled Invalidate": func() error { return c.Invalidate(newCancelledContext(t), "k") },
			"cancelled Set":        func() error { return c.Set(newCancelledContext(t), "k", "k") },
			"oversized Set":        func() error { return c.Set(m.ctx, "k", strings.Repeat("x", engine.MaxValue+1)) },
		} {
			var db fakeDatabase
			for _, get := range []func() string{
				func() string { return newOptional(c.Get(m.ctx, "k", db.load)).requireOK(t) },
				func() string { return newResult(c.GetBatch(m.ctx, []string{"k"}, db.loadBatch)).requireOK(t)["k"] },
			} {
				require.NoError(t, c.Set(m.ctx, "k", "old"))
				require.Error(t, fail())
				require.Equal(t, "k", get(), name)
				time.Sleep(maxLatency)
			}
		}
	})
}

func TestGetAfterFailedInvalidationJoinsNoEarlierLoad(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a := newCache(t, m.A, cacheConfig{})
		m.startOutageOfA()
		earlier := startGet(m.ctx, a, newConstantLoader("old", time.Second))
		require.Error(t, a.Invalidate(contextWithTimeout(t, maxLatency), "k"))
		startGet(m.ctx, a, newConstantLoader("new", 0)).waitForResult(t, maxLatency).requireEqual(t, "new")
		earlier.waitForResult(t, time.Second).requireEqual(t, "old")
		m.endOutageOfA(t)
	})
}

func TestPendingInvalidationsAreSentInBatches(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		var db fakeDatabase
		a, b := m.newCaches(t, cacheConfig{})
		keys := generateNames("k", 1200)
		newResult(b.GetBatch(m.ctx, append(keys, "untouched"), db.loadBatch)).requireOK(t)
		m.startOutageOfA()
		for _, key := range keys {
			require.Error(t, a.Invalidate(newCancelledContext(t), key))
		}
		m.endOutageOfA(t)
		time.Sleep(time.Second)
		requireCacheLen(t, b, 1, 0)
	})
}

func TestRetriedInvalidationDoesNotRemoveALaterSet(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		for _, key := range generateNames("k", 20) {
			require.Error(t, b.Invalidate(newCancelledContext(t), key))
			require.NoError(t, b.Set(m.ctx, key, "set"))
		}
		time.Sleep(time.Second)
		requireCacheLen(t, a, 20, 0)
	})
}

func TestTooManyPendingInvalidationsClearTheCache(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		keys := generateNames(strings.Repeat("x", 4000), 1100) // over 4 MiB
		lastKey := keys[len(keys)-1]
		require.NoError(t, b.Set(m.ctx, lastKey, "old"))
		m.startOutageOfA()
		for _, key := range keys {
			require.Error(t, a.Invalidate(newCancelledContext(t), key))
		}
		m.endOutageOfA(t)
		time.Sleep(time.Second)
		newOptional(b.Get(m.ctx, lastKey, newConstantLoader("new", 0))).requireEqual(t, "new")
		newOptional(a.Get(m.ctx, lastKey, newConstantLoader("reloaded", 0))).requireEqual(t, "new")
	})
}
