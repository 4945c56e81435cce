package rate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/rate"
)

func isAllowed(t *testing.T, l *rate.Limiter, now time.Duration, limit rate.Limit) bool {
	t.Helper()
	d, err := l.Allow(now, "k", limit, 1)
	require.NoError(t, err)
	return d.Allowed
}

func TestShortLimitDoesNotEraseTheUsageOfALongLimit(t *testing.T) {
	for _, shortLimit := range makeLimits(10, time.Second) {
		for _, longLimit := range makeLimits(5, time.Hour) {
			for _, order := range [][]rate.Limit{{shortLimit, longLimit}, {longLimit, shortLimit}} {
				var l rate.Limiter
				grantCount := map[rate.Limit]int{}
				for i := range 100 {
					now := time.Duration(i) * 3 * time.Second
					l.Sweep(now, 10)
					for _, limit := range order {
						if isAllowed(t, &l, now, limit) {
							grantCount[limit]++
						}
					}
				}
				expected := 5
				if longLimit.Algorithm == rate.Leaky {
					expected = 1
				}
				assert.Equal(t, expected, grantCount[longLimit], "limits %+v", order)
				assert.GreaterOrEqual(t, grantCount[shortLimit], 99, "limits %+v", order)
			}
		}
	}
}

func TestVersionsOfOneLimitShareTheirGrants(t *testing.T) {
	for _, small := range makeLimits(5, time.Hour)[:3] {
		for _, large := range makeLimits(10, time.Hour)[:3] {
			var l rate.Limiter
			require.True(t, isAllowed(t, &l, 0, small))
			largeCount, _ := drainPermits(&l, 0, "k", large)
			smallCount, _ := drainPermits(&l, 0, "k", small)
			assert.Equal(t, []int{9, 0}, []int{largeCount, smallCount}, "limits %+v and %+v", small, large)
		}
	}
}

// computeMaxGrants returns how many permits limit can grant in a closed interval.
func computeMaxGrants(limit rate.Limit, interval time.Duration) int64 {
	periodCount := int64(interval / limit.Period)
	switch limit.Algorithm {
	case rate.Fixed:
		return (periodCount + 2) * limit.Permits
	case rate.Sliding:
		return (periodCount + 1) * limit.Permits
	case rate.Token:
		return limit.Permits + int64(interval)*limit.Permits/int64(limit.Period)
	default:
		return 1 + int64(interval)*limit.Permits/int64(limit.Period)
	}
}

func TestNoLimitIsExceededInARandomMix(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := make([]rate.Limit, 2+random.IntN(4))
		for i := range limits {
			period := []time.Duration{time.Second, 5 * time.Second, time.Minute}[random.IntN(3)]
			limits[i] = makeLimits(1+random.Int64N(8), period)[random.IntN(4)]
		}
		l, now, grants := new(rate.Limiter), time.Duration(0), map[rate.Limit][]time.Duration{}
		for step := range 400 {
			now += time.Duration(random.IntN(3)) * time.Duration(random.Int64N(int64(time.Second)))
			l.Sweep(now, 10)
			limit, options := limits[random.IntN(len(limits))], rate.Options{NewKeyBytes: 1 << 20, GrowthBytes: int64(random.IntN(4)) << 10}
			peeked, bytesBefore := l.Peek(now, "k", limit, 1), l.Bytes()
			d, err := l.AllowWith(now, "k", limit, 1, options)
			if bytesBefore > 0 && options.GrowthBytes == 0 {
				require.LessOrEqual(t, l.Bytes(), bytesBefore+32*int64(len(limits)), "only an empty log may grow")
			}
			if err != nil {
				require.ErrorIs(t, err, rate.ErrNoMemory)
				continue
			}
			require.Equal(t, peeked.RetryAfter, d.RetryAfter, "seed %d, step %d", seed, step)
			if d.Allowed {
				grants[limit] = append(grants[limit], now)
			}
			for i, at := range grants[limit] {
				if count := int64(len(grants[limit]) - i); count > computeMaxGrants(limit, now-at) {
					require.FailNow(t, fmt.Sprintf("seed %d: %+v granted %d in %v, among %+v", seed, limit, count, now-at, limits))
				}
			}
			if step%50 == 0 {
				l = restoreLimiter(t, l)
			}
		}
		l.Sweep(now+time.Hour, 10)
		require.Zero(t, l.Bytes())
	}
}

func restoreLimiter(t *testing.T, l *rate.Limiter) *rate.Limiter {
	t.Helper()
	restored := new(rate.Limiter)
	for usage := range l.Snapshot() {
		require.NoError(t, restored.Restore(usage))
	}
	require.Equal(t, l.Bytes(), restored.Bytes())
	return restored
}

func TestCountersOfAKeyAreBoundedAndKeepTheLongestUsage(t *testing.T) {
	var l rate.Limiter
	longLimit := rate.SlidingWindow(1, time.Hour)
	require.True(t, isAllowed(t, &l, 0, longLimit))
	for i := range 10 * rate.MaxCounters {
		isAllowed(t, &l, time.Duration(i)*time.Second, rate.TokenBucket(1, time.Second+time.Duration(i), 5))
	}
	require.Len(t, slices.Collect(l.Snapshot())[0].Counters, rate.MaxCounters)
	require.False(t, isAllowed(t, &l, 30*time.Minute, longLimit))
}

func TestKeyReturnsToOneCounterAfterItsRateChanges(t *testing.T) {
	var l rate.Limiter
	drainPermits(&l, 0, "k", rate.TokenBucket(5, time.Second, 0))
	changed := rate.TokenBucket(10, time.Second, 0)
	drainPermits(&l, 0, "k", changed)
	drainPermits(&l, time.Second, "k", changed)
	_, isShared := l.Locate("k", changed)
	require.True(t, isShared)
	require.EqualValues(t, rate.KeyBytes+len("k"), l.Bytes())
}

func TestFirstRequestOfAKeyPassesBothOfItsLimits(t *testing.T) {
	for _, first := range []rate.Limit{rate.FixedWindow(10, 24*time.Hour), rate.SlidingWindow(10, time.Second), rate.TokenBucket(10, time.Second, 10)} {
		for _, second := range []rate.Limit{
			rate.FixedWindow(1, time.Minute), rate.SlidingWindow(1, time.Minute), rate.TokenBucket(1, time.Minute, 1), rate.LeakyBucket(1, time.Minute),
		} {
			var limiter rate.Limiter
			for request, expected := range []bool{true, false} {
				now := time.Duration(request) * time.Millisecond
				require.True(t, isAllowed(t, &limiter, now, first))
				require.Equal(t, expected, limiter.Peek(now, "k", second, 1).RetryAfter == 0, "%+v, then %+v", first, second)
				require.Equal(t, expected, isAllowed(t, &limiter, now, second), "%+v, then %+v", first, second)
			}
		}
	}
}
