package engine_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testlimits"
	"github.com/tenon/tenon/rate"
)

// A limitProbe makes a call in which the limited quantity (a size, count or duration) is n.
type limitProbe func(n int64) error

// encodingOverhead is an upper bound on the bytes that encoding adds to a few items.
const encodingOverhead = 64

// newLimitProbes returns the probes for each row of the manual's table of call limits. A limit that
// is not checked at call time has no probes and a separate test.
func newLimitProbes(t *testing.T, m mode) map[string][]limitProbe {
	ctx, q, padding := m.ctx, m.queueA, strings.Repeat("x", engine.MaxValue+1)
	stringOfLength := func(n int64) string { return padding[:n] }
	keys, hash := generateNames("k", engine.MaxBatch+1), engine.NewHash(m.A, "hash", engine.String())
	cache := newResult(engine.NewCache(m.A, "c", engine.String(), cacheConfig{})).requireOK(t)
	releaseLease := func(lease *engine.Lease, err error) error {
		if err != nil {
			return err
		}
		return lease.Release()
	}
	limit := func(l rate.Limit) error { return newResult(m.A.Limiter("api", l).Allow(ctx, 1)).err }
	checkCacheConfig := func(c cacheConfig) error { return newResult(engine.NewCache(m.A, "c", engine.String(), c)).err }
	cacheDurations := []limitProbe{
		func(n int64) error { return checkCacheConfig(cacheConfig{TTL: time.Duration(n)}) },
		func(n int64) error { return checkCacheConfig(cacheConfig{MissTTL: time.Duration(n)}) },
		func(n int64) error { return checkCacheConfig(cacheConfig{LoadTimeout: time.Duration(n)}) },
	}
	empty := engine.NewQueue(m.A, "empty", engine.String())
	visibility := func(n int64) error { return newOptional(empty.TryTake(ctx, time.Duration(n))).err }
	lease := func(n int64) error { return releaseLease(m.lockA.WithLease(time.Duration(n)).Acquire(ctx)) }
	period := func(n int64) error { return limit(rate.FixedWindow(1, time.Duration(n))) }

	return map[string][]limitProbe{
		"A name, key, field, message id, label or prefix": {
			func(n int64) error { return releaseLease(m.A.Lock(stringOfLength(n)).Acquire(ctx)) },
			func(n int64) error { return releaseLease(m.lockA.WithLabel(stringOfLength(n)).Acquire(ctx)) },
			func(n int64) error { return m.keysA.Set(ctx, stringOfLength(n), "", engine.Forever) },
			func(n int64) error { return hash.Set(ctx, stringOfLength(n), "", engine.Forever) },
			func(n int64) error { return newResult(q.Offer(ctx, stringOfLength(n), "", 0)).err },
			func(n int64) error {
				return newResult(engine.NewQueue(m.A, stringOfLength(n), engine.String()).Counts(ctx)).err
			},
			func(n int64) error { return newResult(m.A.Filter(stringOfLength(n)).Create(ctx, 1, 0.1)).err },
			func(n int64) error {
				return newResult(engine.NewChannel(m.A, stringOfLength(n), engine.String()).Publish(ctx, "")).err
			},
			func(n int64) error { return cache.Set(ctx, stringOfLength(n), "") },
			func(n int64) error { return collectItems(m.keysA.List(ctx, stringOfLength(n))).err },
		},
		"An encoded value or payload": {
			func(n int64) error { return m.keysA.Set(ctx, "k", stringOfLength(n), engine.Forever) },
		},
		"A message's headers": {
			func(n int64) error {
				return newResult(q.Offer(ctx, "a", "", 0, engine.Headers{"k": stringOfLength(n - 6)})).err // 6 bytes for the key and the length prefixes
			},
		},
		"A pattern": {
			func(n int64) error {
				return newResult(engine.SubscribePattern(ctx, m.A, stringOfLength(n), engine.String())).err
			},
		},
		"A transaction, or a batch of messages": {
			func(n int64) error {
				if n <= engine.MaxRequest {
					n -= encodingOverhead
				}
				return newResult(q.OfferBatch(ctx, []engine.Offer[string]{{ID: "b", Payload: stringOfLength(n / 2)}, {ID: "c", Payload: stringOfLength(n / 2)}})).err
			},
		},
		"Steps of a transaction, with the keys that it read": {
			func(n int64) error {
				return m.commitTx(func(tx *engine.Tx) {
					newOptional(m.keysA.In(tx).Get(ctx, "none")).requireAbsent(t)
					for range n - 1 {
						m.A.Counter("steps").In(tx).Add(1)
					}
				})
			},
		},
		"Items of a queue's or cache's batch": {
			func(n int64) error { return newResult(q.TakeBatch(ctx, int(n), time.Hour)).err },
			func(n int64) error {
				offers := make([]engine.Offer[string], n)
				for i := range offers {
					offers[i].ID = keys[i]
				}
				return newResult(q.OfferBatch(ctx, offers)).err
			},
		},
		"A delay, time to live, lease or visibility timeout": {
			func(n int64) error { return newResult(q.Offer(ctx, "d", "", time.Duration(n))).err },
			func(n int64) error { return m.keysA.Set(ctx, "ttl", "", time.Duration(n)) },
			lease, visibility,
		},
		"least: A fixed lease, or a periodic job's interval": {
			lease,
			func(n int64) error {
				job := periodic{Name: "j", Every: time.Duration(n)}
				if err := q.Schedule(contextWithTimeout(t, time.Millisecond), job); !errors.Is(err, context.DeadlineExceeded) {
					return err
				}
				return nil
			},
		},
		"least: A visibility timeout, or a rate limit's period": {visibility, period},
		"least: A cache's `TTL`, `MissTTL` and `LoadTimeout`":   cacheDurations,
		"A cache's `TTL`, `MissTTL` and `LoadTimeout`":          cacheDurations,
		"Permits of a semaphore": {
			func(n int64) error { return releaseLease(m.A.Semaphore("pool", int(n)).Permits(1).Acquire(ctx)) },
		},
		"Permits of a rate limit":     {func(n int64) error { return limit(rate.FixedWindow(n, time.Second)) }},
		"Permits of a sliding window": {func(n int64) error { return limit(rate.SlidingWindow(n, time.Second)) }},
		"A rate limit's period":       {period},
		"least: A filter's rate": {
			func(n int64) error {
				return newResult(m.A.Filter("seen").Create(ctx, 1, float64(n)/testlimits.RateScale)).err
			},
		},
		"A dead letter's reason": nil, "A filter's size": nil, "The result of `Hash.All`": nil, "Events that wait for one subscriber (`Buffer`)": nil,
	}
}

func forEachLimitProbe(t *testing.T, m mode, visit func(description string, limit testlimits.Limit, call limitProbe)) {
	testlimits.ForEach(t, "..", "Call", newLimitProbes(t, m), func(description string, limit testlimits.Limit, probes []limitProbe) {
		for _, call := range probes {
			visit(description, limit, call)
		}
	})
}

func TestCallsSucceedAtEachLimitAndChangeNothingPastIt(t *testing.T) {
	kinds := map[string]error{"`ErrTooLarge`": engine.ErrTooLarge, "`ErrInvalid`": engine.ErrInvalid}
	forEachMode(t, func(t *testing.T, m mode) {
		forEachLimitProbe(t, m, func(description string, limit testlimits.Limit, call limitProbe) {
			require.Contains(t, kinds, limit.Outcome)
			assert.ErrorIs(t, call(limit.FirstRejected), kinds[limit.Outcome], description)
		})
		m.requireStateUnchanged(t)
		require.Empty(t, collectItems(m.keysB.List(m.ctx, "")).requireOK(t))
		forEachLimitProbe(t, m, func(description string, limit testlimits.Limit, call limitProbe) {
			assert.NoError(t, call(limit.LastAllowed), description)
		})
	})
}

// This test is not parallel, because it measures the allocations of the whole process.
func TestRejectedCallCopiesNoLargeArgument(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := testcluster.Start(t, 1).Dial("a")
		forEachLimitProbe(t, newMode(t, testcluster.Mode{A: e, B: e}), func(description string, limit testlimits.Limit, call limitProbe) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			require.Error(t, call(limit.FirstRejected), description)
			runtime.ReadMemStats(&after)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(engine.MaxValue), description)
		})
	})
}

func TestDeadLetterReasonAndCacheBatchLimits(t *testing.T) {
	limits := testlimits.Read(t, "..", "Call")
	reason, batch := limits["A dead letter's reason"], limits["Items of a queue's or cache's batch"]
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		require.NoError(t, m.takeMessage(t, time.Minute).Bury(m.ctx, strings.Repeat("x", int(reason.FirstRejected))))
		require.Len(t, newOptional(m.queueB.Lookup(m.ctx, "a")).requireOK(t).Reason, int(reason.LastAllowed))

		cache := newResult(engine.NewCache(m.A, "c", engine.String(), cacheConfig{})).requireOK(t)
		newResult(cache.GetBatch(m.ctx, slices.Repeat([]string{"k"}, int(batch.FirstRejected)), new(fakeDatabase).loadBatch)).requireErrorIs(t, engine.ErrTooLarge)
		newResult(cache.GetBatch(m.ctx, slices.Repeat([]string{"k"}, int(batch.LastAllowed)), new(fakeDatabase).loadBatch)).requireOK(t)
	})
}

func TestFilterOverALimitIsNeverAllocated(t *testing.T) {
	size := testlimits.Read(t, "..", "Call")["A filter's size"].LastAllowed
	require.Equal(t, bloom.MaxBytes, size)
	forEachMode(t, func(t *testing.T, m mode) {
		// At a false-positive rate of 1%, a key needs between one and two bytes.
		newResult(m.A.Filter("seen").Create(m.ctx, int(size), 0.01)).requireErrorIs(t, engine.ErrTooLarge)
		newResult(m.A.Filter("seen").Create(m.ctx, int(size/2), 0.01)).requireErrorIs(t, engine.ErrFull)
		m.requireStateUnchanged(t)
	})
}

func TestHashAllSucceedsUpToItsLimit(t *testing.T) {
	half := strings.Repeat("x", int(testlimits.Read(t, "..", "Call")["The result of `Hash.All`"].LastAllowed-encodingOverhead)/2)
	forEachMode(t, func(t *testing.T, m mode) {
		h := newCartHash(m.A)
		require.NoError(t, errors.Join(h.Set(m.ctx, "a", half, engine.Forever), h.Set(m.ctx, "b", half, engine.Forever)))
		assert.Equal(t, 2, len(newResult(h.All(m.ctx)).requireOK(t))) //nolint:testifylint // Len would print the values.
		require.NoError(t, h.Set(m.ctx, "c", half[:encodingOverhead], engine.Forever))
		newResult(h.All(m.ctx)).requireErrorIs(t, engine.ErrTooLarge)
	})
}

func TestSubscriberBuffersEventsUpToItsLimit(t *testing.T) {
	const events, eventBytes = 16, 64 + len("news")
	payload := strings.Repeat("x", int(testlimits.Read(t, "..", "Call")["Events that wait for one subscriber (`Buffer`)"].LastAllowed)/events-eventBytes)
	synctest.Test(t, func(t *testing.T) {
		e := newResult(engine.New(engine.Config{})).requireOK(t)
		defer e.Close()
		sub := newResult(newsChannel(e).Subscribe(t.Context())).requireOK(t)
		for range events {
			newResult(newsChannel(e).Publish(t.Context(), payload)).requireEqual(t, 1)
		}
		newResult(newsChannel(e).Publish(t.Context(), "")).requireEqual(t, 1)
		for range events {
			newResult(sub.Receive(t.Context())).requireOK(t)
		}
		newResult(sub.Receive(t.Context())).requireErrorIs(t, engine.ErrGap)
	})
}
