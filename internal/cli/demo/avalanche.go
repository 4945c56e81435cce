package demo

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenon/tenon/engine"
)

const (
	avalancheKeys = 10_000
	keysPerReader = 100
	readsPerTTL   = 16 // per key
	ttlJitter     = 0.5
)

func runAvalanche(ctx context.Context, env *environment) (Output, error) {
	ttl := env.scaleDelay(20 * time.Second)
	env.logProgress("%s keys expire within %v, with jitter", formatNumber(avalancheKeys), ttl)
	actual, err := measureLifetimes(ctx, env, "avalanche/cache", engine.CacheConfig{TTL: ttl, Jitter: ttlJitter})
	if err != nil {
		return Output{}, err
	}
	env.logProgress("the same keys without jitter")
	control, err := measureLifetimes(ctx, env, "avalanche/control", engine.CacheConfig{TTL: ttl, Jitter: engine.NoJitter})
	return Output{
		Description: fmt.Sprintf("10,000 keys are cached together for %v. Jitter shortens each TTL by up to half.", ttl),
		Control:     "the same cache without jitter.",
		Checks:      actual.buildChecks(ttl, control),
		Notes: []string{
			fmt.Sprintf("Each key is read every %v, and counts in a row only if its read times prove it.", ttl/readsPerTTL),
		},
		Charts: []Chart{newChart("Database reads, by time since the keys were cached", 6,
			eventSeries{"with jitter", actual.getReloadTimes()}, eventSeries{"control", control.getReloadTimes()})},
	}, err
}

// lifetimeBounds bounds how long a key was cached, from a reader's observations. The true lifetime
// is between lower and upper regardless of scheduling delays.
type lifetimeBounds struct{ lower, upper time.Duration }

type expiryResult struct {
	lifetimes []lifetimeBounds
	reads     int
}

// measureLifetimes caches avalancheKeys keys with config, and polls each until it has been
// reloaded.
func measureLifetimes(ctx context.Context, env *environment, name string, config engine.CacheConfig) (result expiryResult, err error) {
	shortTTLCache, err := engine.NewCache(env.getEngine(0), name, engine.JSON[int](), config)
	if err != nil {
		return result, err
	}
	caches, err := env.newCaches(name, engine.CacheConfig{TTL: longTTL}) // so that each key expires only once
	if err != nil {
		return result, err
	}
	db := newDatabase(avalancheKeys, freshValue, time.Millisecond)
	keys := makeIDRange(1, avalancheKeys)
	cacheWrite, err := timeCall(func() error { return warmCache(ctx, env.getEngine(0), shortTTLCache, keys, staleValue) })
	if err != nil {
		return result, err
	}

	const readers = avalancheKeys / keysPerReader
	pollInterval := config.TTL / readsPerTTL
	start := cacheWrite.end.Add(config.TTL / 3) // well before the first key expires
	lifetimes := make([][]lifetimeBounds, readers)
	err = runParallel(ctx, readers, func(ctx context.Context, reader int) (err error) {
		r := expiryReader{cache: caches.forCaller(reader), db: db, cacheWrite: cacheWrite, pollInterval: pollInterval}
		first := start.Add(pollInterval * time.Duration(reader) / readers)
		lifetimes[reader], err = r.pollUntilReloaded(ctx, first, slices.Clone(keys[reader*keysPerReader:][:keysPerReader]))
		return err
	})
	result.lifetimes = slices.Concat(lifetimes...)
	result.reads, _ = db.getReadCounts()
	return result, err
}

// An expiryReader reads keys once per pollInterval.
type expiryReader struct {
	cache        *engine.Cache[int]
	db           *database
	cacheWrite   interval // the call that stored the keys
	pollInterval time.Duration
}

// pollUntilReloaded reads each key, starting at next, until it has a new value.
func (r expiryReader) pollUntilReloaded(ctx context.Context, next time.Time, keys []string) (lifetimes []lifetimeBounds, err error) {
	for minLifetime := time.Duration(0); len(keys) > 0; next = next.Add(r.pollInterval) {
		if err := sleepContext(ctx, time.Until(next)); err != nil {
			return nil, err
		}
		var values map[string]int
		read, err := timeCall(func() (err error) {
			values, err = r.cache.GetBatch(ctx, keys, r.db.loadBatch)
			return err
		})
		if err != nil {
			return nil, err
		}
		before := len(keys)
		keys = slices.DeleteFunc(keys, func(key string) bool { return values[key] != staleValue })
		for range before - len(keys) {
			lifetimes = append(lifetimes, lifetimeBounds{minLifetime, read.end.Sub(r.cacheWrite.start)})
		}
		minLifetime = read.start.Sub(r.cacheWrite.end)
	}
	return lifetimes, nil
}

func (r expiryResult) getReloadTimes() (ages []time.Duration) {
	for _, lifetime := range r.lifetimes {
		ages = append(ages, lifetime.upper)
	}
	return ages
}

// buildChecks checks that the lifetimes are uniformly distributed over the second half of ttl. Each
// check counts only the keys whose bounds are entirely on one side of its threshold.
func (r expiryResult) buildChecks(ttl time.Duration, control expiryResult) []Check {
	// getAge returns the age by which expiredFraction of the keys should have expired.
	getAge := func(expiredFraction float64) time.Duration {
		return time.Duration(float64(ttl) * (1 - ttlJitter + ttlJitter*expiredFraction))
	}
	checks := []Check{checkEqual("database reads", avalancheKeys, r.reads).withControl(control.reads)}
	for _, fraction := range []float64{0, 0.2, 0.5} {
		expiredFraction := func(lifetime lifetimeBounds) bool { return lifetime.upper < getAge(fraction) }
		checks = append(checks, checkAtMost(fmt.Sprint("keys reloaded within ", getAge(fraction)), computeBinomialBound(fraction), countIf(r.lifetimes, expiredFraction)).
			withControl(countIf(control.lifetimes, expiredFraction)))
	}
	for _, fraction := range []float64{0.5, 0.2, 0} {
		isCached := func(lifetime lifetimeBounds) bool { return lifetime.lower > getAge(1-fraction) }
		checks = append(checks, checkAtMost(fmt.Sprint("keys still cached after ", getAge(1-fraction)), computeBinomialBound(fraction), countIf(r.lifetimes, isCached)).
			withControl(countIf(control.lifetimes, isCached)))
	}
	return checks
}

// computeBinomialBound returns an upper bound on the number of keys that expire in a given fraction
// of the jitter range: the mean plus six standard deviations, which one run in a billion exceeds.
func computeBinomialBound(fraction float64) int {
	return int(math.Round(avalancheKeys*fraction + 6*math.Sqrt(avalancheKeys*fraction*(1-fraction))))
}
