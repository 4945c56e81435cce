package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestReleaseGrantsToNextWaiterWithHigherToken(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		first := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		newOptional(m.lockB.TryAcquire(m.ctx)).requireAbsent(t)
		waiter := startAcquire(m.ctx, m.lockB)
		waiter.requireBlocked(t, time.Second)

		require.NoError(t, first.Release())
		newOptional(m.lockA.TryAcquire(m.ctx)).requireAbsent(t) // the lock passes directly to the waiter
		second := waiter.waitForResult(t, maxLatency).requireOK(t)
		require.Greater(t, second.Token(), first.Token())
		require.Less(t, second.Token(), uint64(1)<<53)
		require.NoError(t, second.Release())
		require.Greater(t, newOptional(m.lockA.TryAcquire(m.ctx)).requireOK(t).Token(), second.Token())
	})
}

func TestGoroutinesOfOneEngineExcludeEachOther(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var holderCount atomic.Int32
		var tokens []uint64
		var mu sync.Mutex // the race detector cannot see synchronization through the Raft log
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				assert.NoError(t, m.lockA.Do(m.ctx, func(_ context.Context, lease *engine.Lease) error {
					defer holderCount.Add(-1)
					assert.EqualValues(t, 1, holderCount.Add(1))
					time.Sleep(time.Millisecond)
					mu.Lock()
					defer mu.Unlock()
					tokens = append(tokens, lease.Token())
					return nil
				}))
			})
		}
		wg.Wait()
		require.Len(t, tokens, 20)
		require.IsIncreasing(t, tokens)
	})
}

func TestLongBlockedWaitersAreServedInFIFOOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		leaseCtx := lease.Context()
		waiters := []asyncCall[*engine.Lease]{startAcquire(m.ctx, m.lockB), startAcquire(m.ctx, m.lockA), startAcquire(m.ctx, m.lockB)}
		time.Sleep(time.Duration(scaleSize(600)) * time.Second)
		require.NoError(t, leaseCtx.Err(), "the lease must renew automatically")
		for _, waiter := range waiters {
			waiter.requireBlocked(t, 0)
			require.NoError(t, lease.Release())
			lease = waiter.waitForResult(t, maxLatency).requireOK(t)
		}
	})
}

func TestRandomlyCancelledAcquiresLeakNoClaims(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		random := rand.New(rand.NewPCG(1, 2))
		locks := []engine.Lock{m.lockA, m.lockB, m.lockA.WithLease(time.Hour), m.lockB.WithLease(time.Hour)}
		var granted, cancelled atomic.Int32
		var wg sync.WaitGroup
		for i := range 1000 {
			// Timeouts are whole milliseconds, so that cancellations race with grants.
			ctx := contextWithTimeout(t, time.Duration(random.IntN(40))*time.Millisecond)
			wg.Go(func() {
				lease, err := locks[i%len(locks)].Acquire(ctx)
				if err != nil {
					cancelled.Add(1)
					assert.ErrorIs(t, err, context.DeadlineExceeded)
					assert.ErrorIs(t, err, engine.ErrNotApplied)
					return
				}
				granted.Add(1)
				time.Sleep(time.Millisecond)
				assert.NoError(t, lease.Release())
			})
		}
		wg.Wait()
		synctest.Wait()
		require.Positive(t, granted.Load())
		require.Positive(t, cancelled.Load())
		requireUnlocked(t, m.lockB)
	})
}

func TestInspectListsHoldersAndWaitersInOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		requireUnlocked(t, m.lockB)
		reader := newResult(m.A.RWLock("resource").Read().WithLabel("reader").WithLease(time.Minute).Acquire(m.ctx)).requireOK(t)
		time.Sleep(time.Second)
		startAcquire(m.ctx, m.lockB.WithLabel("writer"))
		time.Sleep(time.Second)
		startAcquire(m.ctx, m.A.RWLock("resource").Read().WithLabel("late").WithLease(time.Minute))
		newResult(m.lockB.Inspect(m.ctx)).requireEqual(t, engine.LockState{
			Holders: []engine.Claim{{Label: "reader", Token: reader.Token(), Permits: 1, Age: 2 * time.Second, Left: 58 * time.Second}},
			Waiters: []engine.Claim{{Label: "writer", Exclusive: true, Age: time.Second}, {Label: "late", Permits: 1}},
		})
	})
}

func TestDoReturnsCallbackErrorAndReleases(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ctx, cancel := context.WithCancel(m.ctx)
		err := m.lockA.Do(ctx, func(ctx context.Context, _ *engine.Lease) error {
			require.True(t, m.lockA.Held(ctx))
			cancel()
			require.Error(t, ctx.Err())
			newOptional(m.lockB.TryAcquire(m.ctx)).requireAbsent(t) // the callback has not returned yet
			return errInjected
		})
		require.Equal(t, errInjected, err)
		requireUnlocked(t, m.lockB)
	})
}

var errInjected = errors.New("boom")

func TestDoReleasesWhenCallbackPanics(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.PanicsWithValue(t, "boom", func() {
			_ = m.lockA.Do(m.ctx, func(context.Context, *engine.Lease) error { panic("boom") })
		})
		requireUnlocked(t, m.lockB)
	})
}

func TestDoAllowsCallbackToReleaseEarly(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.lockA.Do(m.ctx, func(_ context.Context, lease *engine.Lease) error { return lease.Release() }))
		require.NoError(t, m.lockA.Do(m.ctx, func(ctx context.Context, lease *engine.Lease) error {
			return m.A.Update(ctx, func(tx *engine.Tx) error {
				lease.In(tx).Release()
				return nil
			})
		}))
		requireUnlocked(t, m.lockB)
	})
}

func TestDoReportsAForcedRelease(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.ErrorIs(t, m.lockA.Do(m.ctx, func(ctx context.Context, _ *engine.Lease) error {
			newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 1)
			receiveWithTimeout(t, ctx.Done(), maxLatency)
			return nil
		}), engine.ErrNotHeld)
	})
}

func TestDoReportsFixedLeaseExpiryDuringCallback(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.ErrorIs(t, m.lockA.WithLease(time.Second).Do(m.ctx, func(ctx context.Context, _ *engine.Lease) error {
			<-ctx.Done()
			return ctx.Err()
		}), engine.ErrNotHeld)
	})
}

func TestAcquireAllInOppositeOrdersDoesNotDeadlock(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var wg sync.WaitGroup
		for _, locks := range [][]engine.Lock{{m.A.Lock("x"), m.A.Lock("y"), m.A.Lock("z")}, {m.B.Lock("z"), m.B.Lock("y"), m.B.Lock("x")}} {
			wg.Go(func() {
				for range 5 {
					all, err := engine.AcquireAll(contextWithTimeout(t, time.Second), locks...)
					if !assert.NoError(t, err) {
						return
					}
					for i, l := range locks {
						assert.True(t, l.Held(all.Context()))
						assert.True(t, l.Held(all.Lease(i).Context()))
					}
					time.Sleep(time.Millisecond)
					assert.NoError(t, all.Release())
					assert.ErrorIs(t, all.Release(), engine.ErrNotHeld)
				}
			})
		}
		wg.Wait()
	})
}

func TestAcquireAllThatFailsHoldsNone(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.B.Lock("z").Acquire(m.ctx)).requireOK(t)
		newResult(engine.AcquireAll(contextWithTimeout(t, time.Second), m.A.Lock("z"), m.lockA)).requireErrorIs(t, context.DeadlineExceeded)
		startAcquire(m.ctx, m.lockB).waitForResult(t, maxLatency).requireOK(t)
	})
}

func TestAcquireAllRestartsIfItLosesALockWhileBlocked(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		last := newResult(m.B.Lock("z").Acquire(m.ctx)).requireOK(t)
		waiter := startCall(func() (*engine.Leases, error) { return engine.AcquireAll(m.ctx, m.lockA, m.A.Lock("z")) })
		newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 1)
		waiter.requireBlocked(t, time.Second)
		require.NoError(t, last.Release())
		all := waiter.waitForResult(t, maxLatency).requireOK(t)
		require.NoError(t, all.Lease(0).Check(m.ctx))
		require.NoError(t, all.Lease(1).Check(m.ctx))

		newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 1)
		receiveWithTimeout(t, all.Context().Done(), maxLatency)
		require.ErrorIs(t, all.Release(), engine.ErrNotHeld)
		requireUnlocked(t, m.B.Lock("z"))
	})
}
