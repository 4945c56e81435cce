package rate_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/rate"
)

// The models run in whole ticks, and a bucket's refill interval is a whole number of ticks, so
// nothing is rounded. They compute a wait by linear search over ticks.
const tick = time.Millisecond

type model struct {
	limit         rate.Limit
	windowStart   time.Duration   // start of the current fixed window
	grantTimes    []time.Duration // grant time of each permit
	replenishedAt time.Duration   // when all of a bucket's permits are replenished
}

func (m *model) getMaxBurst() int64 {
	if m.limit.Burst > 0 {
		return m.limit.Burst
	}
	return m.limit.Permits
}

func (m *model) getEmissionInterval() time.Duration {
	return m.limit.Period / time.Duration(m.limit.Permits)
}

func (m *model) getWindowStart(now time.Duration) time.Duration {
	if age := now - m.windowStart; len(m.grantTimes) > 0 && age < 2*m.limit.Period {
		return now - age%m.limit.Period
	}
	return now
}

func (m *model) countUsed(now time.Duration) (n int64) {
	since := now - m.limit.Period + 1
	switch m.limit.Algorithm {
	case rate.Token, rate.Leaky:
		return int64((max(m.replenishedAt-now, 0) + m.getEmissionInterval() - 1) / m.getEmissionInterval())
	case rate.Fixed:
		since = m.getWindowStart(now)
	}
	first, _ := slices.BinarySearch(m.grantTimes, since)
	return int64(len(m.grantTimes) - first)
}

func (m *model) countRemaining(now time.Duration) int64 {
	if m.limit.Algorithm == rate.Leaky && m.countUsed(now) > 0 {
		return 0
	}
	return m.getMaxBurst() - m.countUsed(now)
}

func (m *model) computeWait(now time.Duration, n int64) (d time.Duration) {
	for m.countRemaining(now+d) < n {
		d += tick
	}
	return d
}

func (m *model) allow(now time.Duration, n int64) rate.Decision {
	d := rate.Decision{RetryAfter: m.computeWait(now, n)}
	if d.Allowed = d.RetryAfter == 0; d.Allowed {
		m.windowStart = m.getWindowStart(now)
		for range n {
			m.grantTimes, m.replenishedAt = append(m.grantTimes, now), max(m.replenishedAt, now)+m.getEmissionInterval()
		}
	}
	d.Remaining, d.ResetAfter = m.countRemaining(now), m.computeWait(now, m.getMaxBurst())
	return d
}

func makeRandomLimit(r *rand.Rand) rate.Limit {
	limit := rate.Limit{Algorithm: rate.Fixed + rate.Algorithm(r.IntN(4)), Permits: 1 + r.Int64N(12)}
	limit.Period = time.Duration(limit.Permits*(1+r.Int64N(4))) * tick
	if limit.Algorithm == rate.Token {
		limit.Burst = r.Int64N(15)
	}
	return limit
}

// applyRandomNoOp randomly sweeps, rolls back a write or restores a snapshot, none of which may
// change a decision. It returns the limiter to continue with.
func applyRandomNoOp(t *testing.T, r *rand.Rand, l *rate.Limiter, now time.Duration, key string) *rate.Limiter {
	switch r.IntN(20) {
	case 0:
		l.Sweep(now, 1+r.IntN(3))
	case 1:
		undo := l.Checkpoint(key)
		_, err := l.Allow(now, key, makeRandomLimit(r), 1)
		require.NoError(t, err)
		undo(l)
	case 2:
		snapshot, bytes, restored := l.Snapshot(), l.Bytes(), new(rate.Limiter)
		_, err := l.Allow(now, key, makeRandomLimit(r), 1)
		require.NoError(t, err)
		for u := range snapshot {
			require.NoError(t, restored.Restore(u))
		}
		require.Equal(t, bytes, restored.Bytes())
		return restored
	}
	return l
}

func TestEachAlgorithmMatchesModel(t *testing.T) {
	for seed := range uint64(200) {
		r, l, now := rand.New(rand.NewPCG(seed, 0)), new(rate.Limiter), time.Duration(0)
		models := map[string]*model{"": {limit: makeRandomLimit(r)}, "a": {limit: makeRandomLimit(r)}}
		for step := range 200 {
			now += tick * time.Duration(r.IntN([]int{1, 3, 3, 3, 8, 8, 60, 2000}[r.IntN(8)]))
			key := []string{"", "a"}[r.IntN(2)]
			m := models[key]
			n := 1 + r.Int64N(1+r.Int64N(m.getMaxBurst()))
			l = applyRandomNoOp(t, r, l, now, key)
			peeked := l.Peek(now, key, m.limit, n)
			d, err := l.Allow(now, key, m.limit, n)
			require.NoError(t, err)
			require.Equal(t, m.allow(now, n), d, "seed %d, step %d: %d of %+v", seed, step, n, m.limit)
			require.Equal(t, d.RetryAfter, peeked.RetryAfter)
		}
		l.Sweep(now+time.Minute, 2)
		require.Zero(t, l.Len())
		require.Zero(t, l.Bytes())
	}
}

// The limits cover the whole valid range, and change on one key.
func TestRetryAfterIsExactForAnyLimitAndAfterAnyChange(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	for seed := range uint64(500) {
		r, now := rand.New(rand.NewPCG(seed, 1)), time.Duration(0)
		randomBetween := func(low, high int64) int64 {
			return []int64{low, high, low + r.Int64N(high-low+1)>>r.IntN(50)}[r.IntN(3)]
		}
		var l rate.Limiter
		var limit rate.Limit
		for step := range 40 {
			if step%4 == 0 {
				limit = rate.Limit{Algorithm: makeRandomLimit(r).Algorithm, Permits: randomBetween(1, rate.MaxPermits)}
				limit.Period = time.Duration(randomBetween(int64(rate.MinPeriod), int64(rate.MaxPeriod)))
				switch limit.Algorithm {
				case rate.Sliding:
					limit.Permits = randomBetween(1, rate.MaxSliding)
				case rate.Token:
					limit.Burst = randomBetween(0, rate.MaxPermits)
				}
			}
			now += time.Duration(randomBetween(0, int64(min(limit.Period, century/40))))
			n := randomBetween(1, (&model{limit: limit}).getMaxBurst())
			d, err := l.Allow(now, "k", limit, n)
			require.NoError(t, err)
			require.True(t, d.Remaining >= 0 && d.ResetAfter > 0 && d.ResetAfter >= d.RetryAfter && d.Allowed == (d.RetryAfter == 0), "seed %d: %+v", seed, d)
			if !d.Allowed && d.RetryAfter < century {
				require.EqualValues(t, 1, l.Peek(now+d.RetryAfter-1, "k", limit, n).RetryAfter, "seed %d, step %d", seed, step)
				require.Zero(t, l.Peek(now+d.RetryAfter, "k", limit, n).RetryAfter, "seed %d, step %d", seed, step)
			}
			for u := range l.Snapshot() {
				require.NoError(t, new(rate.Limiter).Restore(u), "seed %d: %+v", seed, u)
			}
		}
	}
}
