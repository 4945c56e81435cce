package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

func TestFastPathAllocationCounts(t *testing.T) {
	e, ctx := newMemoryEngine(), t.Context()
	defer e.Close()
	cache := newResult(engine.NewCache(e, "cache", engine.String(), engine.CacheConfig{})).requireOK(t)
	queue, channel := engine.NewQueue(e, "jobs", engine.String()), engine.NewChannel(e, "events", engine.String())
	lock, limiter, keys := e.Lock("resource"), e.Limiter("api", rate.FixedWindow(1000, time.Hour)), engine.NewKeys(e, engine.String())
	require.NoError(t, cache.Set(ctx, "k", "v"))

	for _, c := range []struct {
		name  string
		limit float64
		call  func()
	}{
		{"acquire and release", 1, func() { _ = newResult(lock.Acquire(ctx)).requireOK(t).Release() }},
		{"offer, take and ack", 1, func() {
			_, _ = queue.Offer(ctx, "id", "v", 0)
			_ = newResult(queue.Take(ctx, time.Minute)).requireOK(t).Ack(ctx)
		}},
		{"publish", 0, func() { _, _ = channel.Publish(ctx, "v") }},
		{"cache set", 0, func() { _ = cache.Set(ctx, "k", "v") }},
		{"cache hit", 0, func() { _, _, _ = cache.Get(ctx, "k", nil) }},
		{"allow", 0, func() { _, _ = limiter.Allow(ctx, 1) }},
		{"get", 0, func() { _, _, _ = keys.Get(ctx, "k") }},
	} {
		require.LessOrEqual(t, testing.AllocsPerRun(100, c.call), c.limit, c.name)
	}
}
