package rate_test

import (
	"fmt"
	"log"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/rate"
)

func ExampleLimiter() {
	var limiter rate.Limiter
	limit := rate.TokenBucket(1, time.Second, 2)
	for _, now := range []time.Duration{0, 0, 400 * time.Millisecond, time.Second} {
		d, err := limiter.Allow(now, "ann", limit, 1)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%v: %+v\n", now, d)
	}
	// Output:
	// 0s: {Allowed:true Remaining:1 RetryAfter:0s ResetAfter:1s}
	// 0s: {Allowed:true Remaining:0 RetryAfter:0s ResetAfter:2s}
	// 400ms: {Allowed:false Remaining:0 RetryAfter:600ms ResetAfter:1.6s}
	// 1s: {Allowed:true Remaining:0 RetryAfter:0s ResetAfter:2s}
}

func makeLimits(permits int64, period time.Duration) []rate.Limit {
	return []rate.Limit{
		rate.FixedWindow(permits, period), rate.SlidingWindow(permits, period),
		rate.TokenBucket(permits, period, 0), rate.LeakyBucket(permits, period),
	}
}

// drainPermits requests one permit at a time until a request is denied.
func drainPermits(l *rate.Limiter, now time.Duration, key string, limit rate.Limit) (allowed int, denial rate.Decision) {
	for {
		if d, _ := l.Allow(now, key, limit, 1); !d.Allowed {
			return allowed, d
		}
		allowed++
	}
}

func TestSaturatingCallerGetsExactRateForADay(t *testing.T) {
	seconds := 24 * 60 * 60
	if testing.Short() {
		seconds = 600
	}
	for _, limit := range makeLimits(115, time.Second) {
		t.Run(limit.Algorithm.String(), func(t *testing.T) {
			t.Parallel()
			var l rate.Limiter
			total, now, end := 0, time.Duration(0), time.Duration(seconds)*time.Second
			for last := false; !last; {
				allowed, denial := drainPermits(&l, now, "k", limit)
				if last = now >= end; now > 0 {
					total += allowed
				}
				now += denial.RetryAfter
				l.Sweep(now, 1)
			}
			require.Equal(t, 115*seconds, total)
			require.Equal(t, end+l.Peek(end, "k", limit, 1).RetryAfter, now)
		})
	}
}

func TestOneTimeKeysAreFreed(t *testing.T) {
	keys := 1_000_000
	if testing.Short() {
		keys = 50_000
	}
	var l rate.Limiter
	limits, maxKeyCount := makeLimits(1, time.Second), 0
	for i := range keys {
		now := time.Duration(i) * time.Millisecond
		drainPermits(&l, now, strconv.Itoa(i), limits[i%4])
		l.Sweep(now, 10)
		maxKeyCount = max(maxKeyCount, l.Len())
	}
	require.Equal(t, 3000, maxKeyCount)
	l.Sweep(time.Hour, keys)
	require.Zero(t, l.Bytes())
}

func TestOutOfOrderTimestampsGainNoPermits(t *testing.T) {
	for _, limit := range makeLimits(10, time.Second) {
		var l rate.Limiter
		r, total := rand.New(rand.NewPCG(1, 2)), 0
		drainPermits(&l, 0, "k", limit)
		for now := time.Duration(0); now < time.Minute; now += time.Millisecond {
			late := now - time.Duration(r.Int64N(int64(5*time.Second)))*time.Duration(r.IntN(2))
			allowed, denial := drainPermits(&l, late, "k", limit)
			total += allowed
			l.Sweep(now, 1)
			if total > int(10*now/time.Second) || denial.RetryAfter <= 0 {
				require.FailNow(t, "limit exceeded", "%v granted %d by %v, and then %+v", limit.Algorithm, total, now, denial)
			}
		}
		require.Greater(t, total, 550, limit.Algorithm)
	}
}

func TestLimitChangePreservesUsage(t *testing.T) {
	for _, from := range makeLimits(4, time.Minute) {
		for _, permits := range []int64{2, 4, 7} {
			for _, to := range makeLimits(permits, time.Hour) {
				var l rate.Limiter
				_, err := l.Allow(0, "k", from, 4)
				require.NoError(t, err)
				expected := max(permits-4, 0)
				if to.Algorithm == rate.Leaky {
					expected = 0
				}
				allowed, _ := drainPermits(&l, time.Second, "k", to)
				assert.EqualValues(t, expected, allowed, "from %+v to %+v", from, to)
			}
		}
	}
}

func TestRateChangePreservesFractionalRefill(t *testing.T) {
	var l rate.Limiter
	drainPermits(&l, 0, "k", rate.TokenBucket(1, 4*time.Second, 1))
	_, denial := drainPermits(&l, 3*time.Second, "k", rate.TokenBucket(1, time.Minute, 1))
	require.Equal(t, 15*time.Second, denial.RetryAfter)
}

// In a rolling upgrade, old and new instances alternate requests on a key.
func TestAlternatingAlgorithmsStillGrantPermits(t *testing.T) {
	for _, a := range makeLimits(10, time.Second) {
		for _, b := range makeLimits(10, time.Second) {
			var l rate.Limiter
			total := 0
			for i := range 6000 {
				allowed, _ := drainPermits(&l, time.Duration(i)*10*time.Millisecond, "k", []rate.Limit{a, b}[i%2])
				total += allowed
			}
			assert.InDelta(t, 600, total, 310, "%v and %v for a minute", a.Algorithm, b.Algorithm)
		}
	}
}

func TestInvalidLimitOrRequestFailsWithoutState(t *testing.T) {
	var l rate.Limiter
	for expectedMessage, limit := range map[string]rate.Limit{
		"no algorithm":                             {Permits: 5, Period: time.Second},
		"permits, not 0":                           rate.FixedWindow(0, time.Second),
		"permits, not -1":                          rate.LeakyBucket(-1, time.Second),
		"permits, not 1099511627777":               rate.FixedWindow(rate.MaxPermits+1, time.Second),
		"use a token bucket":                       rate.SlidingWindow(rate.MaxSliding+1, time.Second),
		"years, not 0s":                            rate.FixedWindow(5, 0),
		"years, not 87601h":                        rate.FixedWindow(5, rate.MaxPeriod+time.Hour),
		"a token bucket cannot have a burst of -1": rate.TokenBucket(5, time.Second, -1),
		"a fixed window cannot have a burst of 9":  {Algorithm: rate.Fixed, Permits: 5, Period: time.Second, Burst: 9},
		"1 to 4 permits at once, never 5":          rate.TokenBucket(100, time.Second, 4),
	} {
		_, err := l.Allow(0, "k", limit, 5)
		assert.ErrorContains(t, err, expectedMessage)
	}
	require.Error(t, l.Restore(rate.Usage{Key: "k", Limit: rate.SlidingWindow(5, time.Second), Used: 1}))
	require.False(t, l.Has("k"))
}
