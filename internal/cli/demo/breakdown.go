package demo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/engine"
)

const (
	hotKey            = "1"
	hotKeyReaderCount = 1000
	readInterval      = 20 * time.Millisecond  // between one reader's reads
	slowQueryLatency  = 200 * time.Millisecond // the time to load the hot row
)

func runBreakdown(ctx context.Context, env *environment) (Output, error) {
	const name, controlPrefix = "breakdown/cache", "breakdown/control/"
	ttl := env.scaleDelay(3 * time.Second)
	// Only the first value has a short TTL, so that the key expires only once.
	shortTTLCache, err := engine.NewCache(env.getEngine(0), name, engine.JSON[int](), engine.CacheConfig{TTL: ttl, Jitter: engine.NoJitter})
	if err != nil {
		return Output{}, err
	}
	caches, err := env.newCaches(name, engine.CacheConfig{TTL: longTTL})
	if err != nil {
		return Output{}, err
	}

	env.logProgress("a hot key expires under %s readers, in a cache and then in a plain key", formatNumber(hotKeyReaderCount))
	actual, err := runStampede(ctx, ttl,
		func() error { return shortTTLCache.Set(ctx, hotKey, staleValue) },
		func(ctx context.Context, reader int, load engine.Loader[int]) (int, bool, error) {
			return caches.forCaller(reader).Get(ctx, hotKey, load)
		})
	if err != nil {
		return Output{}, err
	}
	control, err := runStampede(ctx, ttl,
		func() error { return getPlainKeys(env.getEngine(0)).Set(ctx, controlPrefix+hotKey, staleValue, ttl) },
		func(ctx context.Context, reader int, load engine.Loader[int]) (int, bool, error) {
			return getCacheAside(ctx, env.getEngine(reader), controlPrefix, hotKey, load)
		})

	var missCount int64
	for _, c := range caches {
		missCount += c.Stats().Misses
	}
	return Output{
		Description: fmt.Sprintf("A hot key expires under 1,000 readers on three nodes. Its row takes %v to load.", slowQueryLatency),
		Control:     "a plain key, which every reader loads separately on a miss.",
		Checks:      actual.buildChecks(control),
		Notes:       []string{formatNumber(int(missCount)) + " readers missed the key, and waited for its load."},
	}, err
}

// runStampede calls set to cache staleValue for ttl, then has each reader call get until it returns
// another value.
func runStampede(ctx context.Context, ttl time.Duration, set func() error,
	get func(ctx context.Context, reader int, load engine.Loader[int]) (int, bool, error),
) (stampedeResult, error) {
	db := newDatabase(1, freshValue, slowQueryLatency)
	expiry := time.Now().Add(ttl) // a lower bound
	if err := set(); err != nil {
		return stampedeResult{}, err
	}
	var earlyLoads, freshReaders atomic.Int64
	load := func(ctx context.Context, key string) (int, bool, error) {
		earlyLoads.Add(int64(boolToInt(time.Now().Before(expiry))))
		return db.loadKey(ctx, key)
	}
	err := runParallel(ctx, hotKeyReaderCount, func(ctx context.Context, reader int) error {
		for {
			value, _, err := get(ctx, reader, load)
			if value != staleValue || err != nil {
				freshReaders.Add(int64(boolToInt(value == freshValue)))
				return err
			}
			if err := sleepContext(ctx, readInterval); err != nil {
				return err
			}
		}
	})
	loads, _ := db.getReadCounts()
	return stampedeResult{loads, int(earlyLoads.Load()), int(freshReaders.Load())}, err
}

type stampedeResult struct{ loads, earlyLoads, freshReaders int }

func (r stampedeResult) buildChecks(control stampedeResult) []Check {
	return []Check{
		checkEqual("database loads", 1, r.loads).withControl(control.loads),
		checkEqual("loads before the key expired", 0, r.earlyLoads).withControl(control.earlyLoads),
		checkEqual("readers that got the new value", hotKeyReaderCount, r.freshReaders).withControl(control.freshReaders),
	}
}
