package engine_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tenon/tenon/engine"
)

func TestCloseFailsBlockedCallsLeasesAndLaterCalls(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		renewing := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		fixed := newResult(m.A.Lock("fixed").WithLease(time.Hour).Acquire(m.ctx)).requireOK(t)
		contexts := []context.Context{renewing.Context(), fixed.Context()}
		withoutContext := newResult(m.A.Lock("unwatched").WithLease(time.Hour).Acquire(m.ctx)).requireOK(t)
		m.offerMessage(t, "a", 0)
		blockedCalls := []asyncCall[struct{}]{
			startFunc(func() error { return newResult(m.lockA.Acquire(m.ctx)).err }),
			startWorker(t, m.queueA, worker{Handler: newSlowHandler(time.Hour, make(chan delivery, 1)), Concurrency: 1, Grace: time.Hour}).asyncCall,
			startFunc(func() error { return newResult(m.queueA.Take(m.ctx, time.Minute)).err }),
			startSchedule(t, m.queueA, periodic{Name: "report", Every: time.Hour}).asyncCall,
		}
		updates := startWatch(m.ctx, m.A.Election("role"))
		receiveWithTimeout(t, updates, maxLatency).requireOK(t)

		require.NoError(t, m.A.Close())
		for _, ctx := range contexts {
			require.ErrorIs(t, context.Cause(ctx), engine.ErrNotHeld)
		}
		requireLeaseLost(t, withoutContext)
		for _, call := range blockedCalls {
			call.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrClosed)
		}
		receiveWithTimeout(t, updates, maxLatency).requireErrorIs(t, engine.ErrClosed)
		for _, err := range m.callEachPrimitive(m.ctx) {
			require.ErrorIs(t, err, engine.ErrClosed)
			require.ErrorIs(t, err, engine.ErrNotApplied)
		}
		require.ErrorIs(t, renewing.Release(), engine.ErrNotHeld)
		require.NoError(t, m.A.Close())
	})
}

func TestWorkerStartsNoHandlerOnceCloseHasBegun(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var started atomic.Int32
		m.offerMessages(t, generateNames("m", 200), 0)
		for range 200 {
			startWorker(t, m.queueA, worker{Concurrency: 1, Handler: func(ctx context.Context, _ delivery) error {
				started.Add(1)
				<-ctx.Done()
				return ctx.Err()
			}})
		}
		require.NoError(t, m.A.Close())
		synctest.Wait()
		require.EqualValues(t, 200, started.Load())
	})
}

func TestCacheInMemoryReturnsNoHitAfterCloseStarts(t *testing.T) {
	ctx := t.Context()
	for range 200 {
		e := newMemoryEngine()
		c := newCache(t, e, cacheConfig{})
		require.NoError(t, c.Set(ctx, "k", "v"))
		var closing sync.WaitGroup
		closing.Go(func() { assert.NoError(t, e.Close()) })
		for c.Invalidate(ctx, "other") == nil {
			runtime.Gosched()
		}
		newOptional(c.Get(ctx, "k", newConstantLoader("loaded", 0))).requireErrorIs(t, engine.ErrClosed)
		closing.Wait()
	}
}

func TestCloseReleasesRenewingLeasesAndKeepsFixedLeases(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		newResult(m.A.Lock("fixed").WithLease(15 * time.Second).Acquire(m.ctx)).requireOK(t)
		startAcquire(m.ctx, m.lockA.WithLease(time.Hour))
		waiter := startAcquire(m.ctx, m.lockB)
		require.NoError(t, m.A.Close())
		waiter.waitForResult(t, maxLatency).requireOK(t)
		newResult(m.B.Lock("fixed").Acquire(m.ctx)).requireOK(t)
		requireElapsed(t, startTime, 15*time.Second)
	})
}

func TestCloseTimesOutIfClusterIsUnreachable(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		m.Cluster.Net.Isolate(m.hostA)
		startFunc(m.A.Close).waitForResult(t, 2*time.Second).requireOK(t)
	})
}

// synctest fails a test that leaks a goroutine, and TestMain checks for leaks after all tests. This
// test checks immediately after Close, in real time.
func TestCloseLeaksNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	e, ctx := newResult(engine.New(engine.Config{Name: "me"})).requireOK(t), t.Context()
	lease := newResult(e.Lock("resource").WithLease(time.Hour).Acquire(ctx)).requireOK(t)
	require.Equal(t, "me", newResult(e.Lock("resource").Inspect(ctx)).requireOK(t).Holders[0].Label)
	queue, deliveries := engine.NewQueue(e, "jobs", engine.String()), make(chan delivery)
	newResult(queue.Offer(ctx, "a", "", 0)).requireOK(t)

	var wg sync.WaitGroup
	wg.Go(func() { <-lease.Context().Done() })
	wg.Go(func() {
		assert.ErrorIs(t, queue.Work(ctx, worker{Handler: newSlowHandler(time.Hour, deliveries)}), engine.ErrClosed)
	})
	<-deliveries
	wg.Go(func() { assert.NoError(t, e.Close()) })
	require.NoError(t, e.Close())
	wg.Wait()
}
