package engine_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
	"github.com/tenon/tenon/retry"
)

// An invalidCall holds the error of a call with an invalid argument, and the message expected after
// the sentinel error's text.
type invalidCall struct {
	err     error
	message string
}

func makeInvalidCalls(m mode) []invalidCall {
	ctx, q, f, handler := m.ctx, m.queueA, m.A.Filter("seen"), failingHandler
	perSecond := rate.TokenBucket(100, time.Second, 5)
	limiter, unnamedHash := m.A.Limiter("api", perSecond), engine.NewHash(m.A, "", engine.String())
	cache, _ := engine.NewCache(m.A, "c", engine.String(), cacheConfig{})
	checkCacheConfig := func(c cacheConfig) error { return newResult(engine.NewCache(m.A, "c", engine.String(), c)).err }
	return []invalidCall{
		{newResult(engine.Limiter{}.PerEngine().Allow(ctx, 1)).err, "the limiter is not set"},
		{newResult(engine.Limiter{}.Wait(ctx, 1)).err, "the limiter is not set"},
		{engine.Limiter{}.Reset(ctx), "the limiter is not set"},
		{m.commitTx(func(tx *engine.Tx) { engine.Limiter{}.In(tx).Allow(1) }), "the limiter is not set"},

		{newResult(m.A.Lock("").Acquire(ctx)).err, "the lock name is empty"},
		{newResult(m.A.Lock("").Inspect(ctx)).err, "the lock name is empty"},
		{newResult(m.A.Lock("").ForceRelease(ctx)).err, "the lock name is empty"},
		{newOptional(m.A.Election("").Leader(ctx)).err, "the lock name is empty"},
		{newResult(m.lockA.WithLease(0).Acquire(ctx)).err, "the lease 0s is below the minimum of 10ms"},
		{newResult(m.lockA.WithLease(-time.Second).Acquire(ctx)).err, "the lease -1s is negative"},
		{newResult(m.A.Semaphore("resource", 0).Permits(1).Acquire(ctx)).err, "a semaphore has 1 to 1073741824 permits, not 0"},
		{newResult(m.A.Semaphore("resource", 2).Permits(3).Acquire(ctx)).err, "cannot take 3 permits of a semaphore that has 2"},
		{newResult(m.A.Semaphore("resource", 2).Permits(0).Acquire(ctx)).err, "cannot take 0 permits of a semaphore that has 2"},
		{newResult(engine.AcquireAll(ctx)).err, "there are no locks to acquire"},
		{newResult(engine.AcquireAll(ctx, m.lockA, m.lockA)).err, `lock "resource" is listed twice`},
		{newResult(engine.AcquireAll(ctx, m.lockA.WithLease(time.Hour))).err, `lock "resource" has a fixed lease`},

		{m.keysA.Set(ctx, "", "v", engine.Forever), "the key is empty"},
		{newOptional(m.keysA.Get(ctx, "")).err, "the key is empty"},
		{m.keysA.Set(ctx, "k", "v", -1), "the time to live -1ns is negative"},
		{m.keysA.Set(ctx, "k", "v", 0), "the time to live is 0; for no expiry, give engine.Forever"},
		{newResult(m.keysA.Expire(ctx, "k", 0)).err, "the time to live is 0"},
		{m.commitTx(func(tx *engine.Tx) { m.keysA.In(tx).Expire("k", 0) }), "the time to live is 0"},
		{newCartHash(m.A).Set(ctx, "f", "v", 0), "the time to live is 0"},
		{newResult(newCartHash(m.A).Expire(ctx, "f", 0)).err, "the time to live is 0"},
		{newResult(m.keysA.Expire(ctx, "k", -time.Second)).err, "the time to live -1s is negative"},
		{engine.NewKeys(m.A, engine.Codec[int]{}).Set(ctx, "k", 1, engine.Forever), "the codec is not set"},
		{newResult(m.A.Counter("").Add(ctx, 1)).err, "the key is empty"},
		{newOptional(m.A.Counter("k").Subtract(ctx, -1)).err, "the amount to subtract, -1, is negative"},

		{newResult(engine.NewQueue(m.A, "", engine.String()).Offer(ctx, "a", "", 0)).err, "the queue name is empty"},
		{newResult(q.Offer(ctx, "", "", 0)).err, "the message id is empty"},
		{newResult(q.Offer(ctx, "a", "", -time.Second)).err, "the delay -1s is negative"},
		{newResult(q.OfferAt(ctx, "a", "", time.Time{})).err, "the due date is outside the years 1970 to 2261"},
		{newResult(q.OfferBatch(ctx, []engine.Offer[string]{{ID: "a"}, {ID: "b", Delay: -1}})).err, "the delay -1ns is negative"},
		{newResult(q.Reschedule(ctx, "a", -time.Second)).err, "the delay -1s is negative"},
		{newResult(q.Take(ctx, 0)).err, "the visibility timeout 0s is below the minimum of 1ms"},
		{newResult(q.TakeBatch(ctx, 0, time.Second)).err, "the batch size must be at least 1, not 0"},
		{newResult(engine.NewQueue(m.A, "jobs", engine.Codec[int]{}).Take(ctx, time.Second)).err, "the codec is not set"},
		{delivery{}.Ack(ctx), "the delivery is empty"},
		{q.Work(ctx, worker{}), "Worker.Handler is nil"},
		{q.Work(ctx, worker{Handler: handler, Concurrency: -1}), "Worker.Concurrency (-1), MaxCrashes (0), Timeout (0s) and Grace (0s) must not be negative"},
		{q.Work(ctx, worker{Handler: handler, Visibility: -time.Second}), "the visibility timeout -1s is negative"},
		{q.Work(ctx, worker{Handler: handler, Retry: retry.Policy{Attempts: -1}}), "retry: the number of attempts, -1, is negative"},
		{q.Schedule(ctx, periodic{Every: time.Second}), "the job's name is empty"},
		{q.Schedule(ctx, periodic{Name: "j"}), `job "j": set either an interval or a cron expression`},
		{q.Schedule(ctx, periodic{Name: "j", Every: time.Second, Cron: "@daily"}), `job "j": set either an interval or a cron expression`},
		{q.Schedule(ctx, periodic{Name: "j", Every: time.Millisecond}), `job "j": the interval 1ms is below the minimum 10ms`},
		{q.Schedule(ctx, periodic{Name: "j", Cron: "61 * * * *"}), `job "j": cron expression "61 * * * *"`},
		{q.Schedule(ctx, periodic{Name: "j", Cron: "0 0 30 2 *"}), `job "j": cron expression "0 0 30 2 *" never occurs`},

		{newResult(m.A.Filter("").Create(ctx, 10, 0.1)).err, "the filter name is empty"},
		{newResult(f.Create(ctx, 0, 0.1)).err, "bloom: capacity 0 is less than 1"},
		{newResult(f.Create(ctx, 10, 0)).err, "bloom: rate 0 is not strictly between 0 and 1"},
		{newResult(f.Create(ctx, 10, 1)).err, "bloom: rate 1 is not strictly between 0 and 1"},
		{newResult(f.Create(ctx, 10, math.NaN())).err, "bloom: rate NaN is not strictly between 0 and 1"},
		{f.Replace(ctx, ""), "the filter name is empty"},

		{newResult(m.A.Limiter("", perSecond).Allow(ctx, 1)).err, "the limiter name is empty"},
		{m.A.Limiter("api", rate.Limit{}).Validate(), `limiter "api": the limit has no algorithm`},
		{newResult(m.A.Limiter("api", rate.FixedWindow(0, time.Second)).Allow(ctx, 1)).err, `limiter "api": a limit has 1 to 1099511627776 permits, not 0`},
		{newResult(m.A.Limiter("api", rate.LeakyBucket(-1, time.Second)).Wait(ctx, 1)).err, `limiter "api": a limit has 1 to 1099511627776 permits, not -1`},
		{newResult(m.A.Limiter("api", rate.SlidingWindow(1, 0)).Allow(ctx, 1)).err, `limiter "api": a limit's period is from 1 ms to 10 years, not 0s`},
		{newResult(limiter.Allow(ctx, 0)).err, `limiter "api": the limit gives 1 to 5 permits at once, never 0`},
		{newResult(limiter.Wait(ctx, 6)).err, `limiter "api": the limit gives 1 to 5 permits at once, never 6`},
		{m.commitTx(func(tx *engine.Tx) { limiter.In(tx).Allow(6) }), `limiter "api": the limit gives 1 to 5 permits at once, never 6`},

		{newResult(engine.NewCache(m.A, "", engine.String(), cacheConfig{})).err, "the cache name is empty"},
		{newResult(engine.NewCache(m.A, "c", engine.Codec[int]{}, cacheConfig{})).err, "the codec is not set"},
		{checkCacheConfig(cacheConfig{TTL: -1}), "CacheConfig.TTL (-1ns), MissTTL (-1ns) and LoadTimeout (30s) must be from 1 ms to 100 years"},
		{checkCacheConfig(cacheConfig{Jitter: math.NaN()}), "CacheConfig.Jitter must be from 0 to 1, not NaN"},
		{checkCacheConfig(cacheConfig{Size: -1}), "CacheConfig.Size (-1) and MaxMisses (10000) must not be negative"},
		{newOptional(cache.Get(ctx, "", newConstantLoader("v", 0))).err, "the key is empty"},
		{newOptional(cache.Get(ctx, "k", nil)).err, "the loader is not set"},
		{newResult(cache.GetBatch(ctx, []string{"k", ""}, new(fakeDatabase).loadBatch)).err, "the key is empty"},
		{cache.Invalidate(ctx, ""), "the key is empty"},

		{newCartHash(m.A).Set(ctx, "", "v", engine.Forever), "the field is empty"},
		{newCartHash(m.A).Set(ctx, "f", "v", -1), "the time to live -1ns is negative"},
		{newResult(unnamedHash.All(ctx)).err, "the key is empty"},
		{collectItems(unnamedHash.Fields(ctx)).err, "the key is empty"},
		{newResult(unnamedHash.Listen(ctx, engine.Changed)).err, "the key is empty"},
		{newResult(m.keysA.Listen(ctx, "", 0)).err, "the change mask selects no event type"},
		{newResult(m.keysA.Listen(ctx, "", 8)).err, "the change mask selects no event type"},
		{newResult(engine.NewChannel(m.A, "", engine.String()).Publish(ctx, "")).err, "the channel name is empty"},
		{newResult(engine.NewChannel(m.A, "news", engine.Codec[int]{}).Subscribe(ctx)).err, "the codec is not set"},
		{newResult(engine.NewKeys(m.A, engine.Codec[int]{}).Listen(ctx, "", engine.Changed)).err, "the codec is not set"},
		{newResult(engine.SubscribePattern(ctx, m.A, "", engine.String())).err, "the pattern is empty"},
		{newResult(newsChannel(m.A).Subscribe(ctx, 0)).err, "the subscription's Buffer must be positive, not 0"},

		{newResult(engine.New(engine.Config{MaxMemory: -1})).err, "the memory limit -1 is negative"},
	}
}

func makeOversizedCalls(m mode) []invalidCall {
	ctx, q := m.ctx, m.queueA
	name, value := strings.Repeat("x", engine.MaxName+1), strings.Repeat("x", engine.MaxValue+1)
	return []invalidCall{
		{newResult(m.A.Lock(name).Acquire(ctx)).err, "the lock name has 4097 bytes, and the limit is 4096"},
		{newResult(m.lockA.WithLabel(name).Acquire(ctx)).err, "the label has 4097 bytes, and the limit is 4096"},
		{newResult(m.lockA.WithLease(math.MaxInt64).Acquire(ctx)).err, "the lease 2562047h47m16.854775807s exceeds the maximum of 100 years"},
		{m.keysA.Set(ctx, name, "", engine.Forever), "the key has 4097 bytes, and the limit is 4096"},
		{m.keysA.Set(ctx, "k", value, engine.Forever), "the value has 4194305 bytes, and the limit is 4194304"},
		{newResult(q.Offer(ctx, "a", value, 0)).err, "the payload has 4194305 bytes, and the limit is 4194304"},
		{newResult(q.Offer(ctx, "a", "", math.MaxInt64)).err, "the delay 2562047h47m16.854775807s exceeds the maximum of 100 years"},
		{newResult(q.Offer(ctx, "a", "", 0, engine.Headers{"k": value[:engine.MaxHeaders]})).err, "the header has 32774 bytes, and the limit is 32768"},
		{newResult(q.OfferBatch(ctx, make([]engine.Offer[string], engine.MaxBatch+1))).err, "the batch size is 10001, and the limit is 10000"},
		{newResult(q.OfferBatch(ctx, []engine.Offer[string]{{ID: "a", Payload: value[1:]}, {ID: "b", Payload: value[1:]}})).err, "the transaction has 83886"},
		{newResult(q.TakeBatch(ctx, engine.MaxBatch+1, time.Second)).err, "the batch size is 10001, and the limit is 10000"},
		{q.Schedule(ctx, periodic{Name: "j", Every: time.Hour, Payload: value}), "the payload has 4194305 bytes"},
		{m.commitTx(func(tx *engine.Tx) {
			for range engine.MaxBatch + 1 {
				m.A.Counter("k").In(tx).Add(1)
			}
		}), "the number of steps is 10001, and the limit is 10000"},
		{newResult(m.A.Filter("seen").Create(ctx, math.MaxInt, 1e-9)).err, "bloom: filter too large"},
		{newResult(m.A.Limiter("api", rate.FixedWindow(1, time.Second)).For(name).Allow(ctx, 1)).err, "the limiter key has 4097 bytes, and the limit is 4096"},
		{newCartHash(m.A).Set(ctx, "f", value, engine.Forever), "the value has 4194305 bytes, and the limit is 4194304"},
		{collectItems(m.keysA.List(ctx, name)).err, "the key has 4097 bytes, and the limit is 4096"},
		{newResult(newsChannel(m.A).Publish(ctx, value)).err, "the payload has 4194305 bytes, and the limit is 4194304"},
		{newResult(engine.SubscribePattern(ctx, m.A, name, engine.String())).err, "the pattern has 4097 bytes, and the limit is 1024"},
	}
}

func TestInvalidArgumentHasSameErrorInEveryModeAndNoEffect(t *testing.T) {
	var firstMessages sync.Map // the first error text seen, keyed by expected message and call index
	forEachMode(t, func(t *testing.T, m mode) {
		for kind, calls := range map[error][]invalidCall{engine.ErrInvalid: makeInvalidCalls(m), engine.ErrTooLarge: makeOversizedCalls(m)} {
			for i, call := range calls {
				assert.ErrorIs(t, call.err, kind, call.message)
				assert.ErrorContains(t, call.err, kind.Error()+": "+call.message)
				text, _ := firstMessages.LoadOrStore(fmt.Sprint(call.message, i), fmt.Sprint(call.err))
				assert.Equal(t, text, fmt.Sprint(call.err))
			}
		}
		m.requireStateUnchanged(t)
	})
}

func TestStateMachineErrorsHaveSameTextInEveryMode(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "k", "text", engine.Forever))
		require.NoError(t, engine.NewHash(m.A, "h", engine.String()).Set(m.ctx, "f", "text", engine.Forever))
		newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		newResult(m.A.Filter("seen").Create(m.ctx, 10, 0.1)).requireOK(t)
		for text, err := range map[string]error{
			`tenon: wrong type of value: key "k": the value is not an integer`:                  newResult(m.B.Counter("k").Add(m.ctx, 1)).err,
			`tenon: wrong type of value: key "h": field "f": the value is not an integer`:       newResult(engine.NewHash(m.B, "h", engine.String()).Add(m.ctx, "f", 1)).err,
			`tenon: settings differ: lock "resource": the name is in use with another capacity`: newResult(m.B.Semaphore("resource", 2).Permits(1).Acquire(m.ctx)).err,
			`tenon: settings differ: filter "seen" has capacity 10 and rate 0.1`:                newResult(m.B.Filter("seen").Create(m.ctx, 20, 0.1)).err,
			`tenon: not found: there is no filter "other"`:                                      newResult(m.B.Filter("other").Contains(m.ctx, "a")).err,
		} {
			assert.EqualError(t, err, text)
		}
	})
}

func TestAcquireAllValidatesArgumentsBeforeBlocking(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		newResult(engine.AcquireAll(contextWithTimeout(t, time.Second), m.lockA, m.A.Semaphore("pool", 2).Permits(3))).requireErrorIs(t, engine.ErrInvalid)
	})
}

func TestInvalidDeliveryArgumentKeepsReceiptValid(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		d := m.takeMessage(t, time.Minute)
		assert.ErrorContains(t, d.Retry(m.ctx, -time.Second), "the delay -1s is negative")
		assert.ErrorContains(t, d.Extend(m.ctx, -time.Second), "the visibility timeout -1s is negative")
		assert.ErrorContains(t, newResult(m.queueB.AckBatch(m.ctx, []delivery{d, {}})).err, "the delivery is empty")
		require.NoError(t, d.Ack(m.ctx))
	})
}
