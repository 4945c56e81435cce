package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

const (
	otterCache = "otter"

	cachedKeyCount = 10_000
	cacheTTL       = time.Hour
)

var errCacheMiss = errors.New("unexpected result: cache miss")

// A cache stores values with a TTL. It is safe for concurrent use.
type cache[T any] struct {
	get func(ctx context.Context, key string) (T, error) // a miss is an error
	set func(ctx context.Context, key string, value T) error
}

// makeTextValue returns a 64-byte value that is unique to i.
func makeTextValue(i int) string { return fmt.Sprintf("%064d", i) }

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

func newProduct(id int) product { return product{id, "oak bench", 24_900} }

// BenchmarkCacheHit reads string values with a 100% hit rate. Client-side caching is disabled for
// Redis, because it can return stale values.
func BenchmarkCacheHit(b *testing.B) {
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, newCacheHitWorkload(makeTextValue), listSingleNodeTenonSystems(newTenonCache(engine.String())), listSingleNodeRedisSystems(callers, newRedisCache))
	})
}

// BenchmarkCacheDecode is BenchmarkCacheHit with JSON values, against otter, an in-process cache.
func BenchmarkCacheDecode(b *testing.B) {
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, _ int) {
		compareSystems(b, newCacheHitWorkload(newProduct), filterSystems(listTenonSystems(newTenonCache(engine.JSON[product]())), tenonMemory), []system[cache[product]]{{otterCache, startOtter}})
	})
}

// BenchmarkCacheSet stores string values with a TTL.
func BenchmarkCacheSet(b *testing.B) {
	keys, value := makeIDs(cachedKeyCount), makeTextValue(0)
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, c cache[string]) workload {
			l := newLoadGenerator(b, callers, func(int) operation {
				return cycleKeys(keys, func(ctx context.Context, i int) error { return c.set(ctx, keys[i], value) })
			})
			return workload{l.runRound, func() {
				// The busiest caller has set at least minHits distinct keys.
				minHits := min(l.totalOps/int64(callers), cachedKeyCount)
				require.GreaterOrEqual(b, countHits(b, c, keys, value), minHits, "number of cached keys")
			}}
		}, listSingleNodeTenonSystems(newTenonCache(engine.String())), listSingleNodeRedisSystems(callers, newRedisCache))
	})
}

// countHits returns how many of keys are cached. It fails b if a cached value differs from value.
func countHits(b *testing.B, c cache[string], keys []string, value string) int64 {
	var hits atomic.Int64
	runConcurrently(b, len(keys), func(i int) error {
		actual, err := c.get(b.Context(), keys[i])
		if errors.Is(err, errCacheMiss) || rueidis.IsRedisNil(err) {
			return nil
		}
		hits.Add(1)
		return checkResult(actual == value, err, "cached value differs from the stored value")
	})
	return hits.Load()
}

func newCacheHitWorkload[T comparable](value func(int) T) func(*testing.B, cache[T]) workload {
	return func(b *testing.B, c cache[T]) workload {
		keys, values := makeIDs(cachedKeyCount), make([]T, cachedKeyCount)
		runConcurrently(b, len(keys), func(i int) error {
			values[i] = value(i)
			return c.set(b.Context(), keys[i], value(i))
		})
		return newLoadWorkload(b, defaultCallers, func(int) operation {
			return cycleKeys(keys, func(ctx context.Context, i int) error {
				actual, err := c.get(ctx, keys[i])
				return checkResult(actual == values[i], err, "cached value does not match its key")
			})
		})
	}
}

func newTenonCache[T any](codec engine.Codec[T]) func(*testing.B, tenonInstance) cache[T] {
	return func(b *testing.B, t tenonInstance) cache[T] {
		c, err := engine.NewCache(t.Engine, "cache", codec, engine.CacheConfig{TTL: cacheTTL})
		require.NoError(b, err)
		load := func(context.Context, string) (zero T, _ bool, _ error) { return zero, false, errCacheMiss }
		return cache[T]{
			get: func(ctx context.Context, key string) (T, error) {
				value, _, err := c.Get(ctx, key, load)
				return value, err
			},
			set: c.Set,
		}
	}
}

func newRedisCache(_ *testing.B, r redisClient) cache[string] {
	return cache[string]{
		get: func(ctx context.Context, key string) (string, error) {
			return r.Do(ctx, r.B().Get().Key(key).Build()).ToString()
		},
		set: func(ctx context.Context, key, value string) error {
			return r.write(ctx, r.B().Set().Key(key).Value(value).Ex(cacheTTL).Build()).Error()
		},
	}
}

// startOtter creates an otter cache with statistics disabled and, like Tenon's cache in this
// benchmark, no size limit.
func startOtter(b *testing.B) cache[product] {
	c, err := otter.New(&otter.Options[string, []byte]{ExpiryCalculator: otter.ExpiryWriting[string, []byte](cacheTTL)})
	require.NoError(b, err)
	b.Cleanup(func() { c.StopAllGoroutines() })
	return cache[product]{
		get: func(_ context.Context, key string) (p product, err error) {
			data, ok := c.GetIfPresent(key)
			if !ok {
				return p, errCacheMiss
			}
			err = json.Unmarshal(data, &p)
			return p, err
		},
		set: func(_ context.Context, key string, p product) error {
			data, err := json.Marshal(p)
			c.Set(key, data)
			return err
		},
	}
}
