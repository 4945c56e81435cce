package bench

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	xrate "golang.org/x/time/rate"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

const (
	xTimeRate = "x-time-rate"

	// No run exhausts the burst, because Redis would not fsync a denied request.
	limiterRate  = 10 // permits per period
	limiterBurst = 100_000_000
)

// A limiter requests one permit from key's token bucket. It is safe for concurrent use.
type limiter func(ctx context.Context, key string) (allowed bool, err error)

// A limiterFactory returns a limiter whose buckets refill at limiterRate permits per period.
type limiterFactory func(period time.Duration, burst int) limiter

// requireSinglePermit fails b unless a new key's first request is allowed and its second is denied.
func (allow limiter) requireSinglePermit(b *testing.B) {
	key := rand.Text()
	for _, expected := range []bool{true, false} {
		allowed, err := allow(b.Context(), key)
		require.NoError(b, err)
		require.Equal(b, expected, allowed, "the decision under a limit of one")
	}
}

// BenchmarkLimiter takes permits from the token buckets of 10,000 keys.
func BenchmarkLimiter(b *testing.B) {
	keys := makeIDs(10_000)
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, create limiterFactory) workload {
			allow := create(time.Second, limiterBurst)
			l := newLoadGenerator(b, callers, func(int) operation {
				return cycleKeys(keys, func(ctx context.Context, i int) error {
					allowed, err := allow(ctx, keys[i])
					return checkResult(allowed, err, "a permit was denied")
				})
			})
			return workload{l.runRound, func() { create(24*time.Hour, 1).requireSinglePermit(b) }}
		}, listSingleNodeTenonSystems(newTenonLimiterFactory), listSingleNodeRedisSystems(callers, newRedisLimiterFactory), []system[limiterFactory]{{xTimeRate, func(*testing.B) limiterFactory { return newXTimeRateLimiter }}})
	})
}

func newTenonLimiterFactory(_ *testing.B, t tenonInstance) limiterFactory {
	return func(period time.Duration, burst int) limiter {
		return wrapLimiter(t.Limiter("limiter", rate.TokenBucket(limiterRate, period, int64(burst))))
	}
}

func wrapLimiter(l engine.Limiter) limiter {
	return func(ctx context.Context, key string) (bool, error) {
		d, err := l.For(key).Allow(ctx, 1)
		return d.Allowed, err
	}
}

// tokenBucketScript stores one number per key: the time, in microseconds, at which the bucket is
// full again. Like Tenon, it returns the remaining permits and the retry delay, and expires idle
// keys.
const tokenBucketScript = `
	local interval, burst = tonumber(ARGV[1]), tonumber(ARGV[2])
	local time = redis.call('TIME')
	local now = time[1] * 1000000 + time[2]
	local debt = math.max((tonumber(redis.call('GET', KEYS[1])) or now) - now, 0) + interval
	local spare = burst * interval - debt
	if spare < 0 then return {0, 0, -spare} end
	redis.call('SET', KEYS[1], string.format('%d', now + debt), 'PX', string.format('%d', debt / 1000 + 1))
	return {1, spare / interval, 0}`

func newRedisLimiterFactory(b *testing.B, r redisClient) limiterFactory {
	take := r.loadScript(b, 1, tokenBucketScript)
	return func(period time.Duration, burst int) limiter {
		interval, size := strconv.FormatInt(period.Microseconds()/limiterRate, 10), strconv.Itoa(burst)
		return func(ctx context.Context, key string) (bool, error) {
			decision, err := take(ctx, key, interval, size).AsIntSlice()
			return err == nil && decision[0] == 1, err
		}
	}
}

// newXTimeRateLimiter holds the map's lock only to look up a bucket, and never evicts one.
func newXTimeRateLimiter(period time.Duration, burst int) limiter {
	var mu sync.RWMutex
	buckets := make(map[string]*xrate.Limiter)
	return func(_ context.Context, key string) (bool, error) {
		mu.RLock()
		bucket := buckets[key]
		mu.RUnlock()
		if bucket == nil {
			mu.Lock()
			if bucket = buckets[key]; bucket == nil {
				bucket = xrate.NewLimiter(xrate.Every(period/limiterRate), burst)
				buckets[key] = bucket
			}
			mu.Unlock()
		}
		return bucket.Allow(), nil
	}
}
