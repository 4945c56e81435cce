package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestReentryWorksAcrossGoroutinesAndEndsWithTheLastRelease(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.lockB)
		derived, cancel := context.WithCancel(outer.Context())
		defer cancel()
		inner := startAcquire(derived, m.lockA).waitForResult(t, maxLatency).requireOK(t)
		require.Equal(t, outer.Token(), inner.Token())

		require.NoError(t, outer.Release())
		require.ErrorIs(t, outer.Release(), engine.ErrNotHeld)
		requireLeaseLost(t, outer)
		innermost := newOptional(m.lockA.TryAcquire(inner.Context())).requireOK(t)
		require.NoError(t, inner.Release())
		require.NoError(t, innermost.Context().Err())
		waiter.requireBlocked(t, time.Second)
		require.NoError(t, innermost.Release())
		waiter.waitForResult(t, maxLatency).requireOK(t)
	})
}

func TestReentryWorksThroughNestedLeasesOnOtherLocks(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		all := newResult(engine.AcquireAll(outer.Context(), m.A.Lock("resource2"), m.lockA)).requireOK(t)
		require.Equal(t, outer.Token(), all.Lease(1).Token())
		inner := newOptional(m.lockA.TryAcquire(all.Context())).requireOK(t)
		require.NoError(t, all.Release())
		require.NoError(t, inner.Release())
		require.NoError(t, outer.Check(m.ctx))
	})
}

func TestReenteredLeaseExpiresWithOuterLease(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		inner := newResult(m.lockA.WithLease(time.Hour).Acquire(outer.Context())).requireOK(t)
		receiveWithTimeout(t, inner.Context().Done(), time.Second)
		require.ErrorIs(t, inner.Release(), engine.ErrNotHeld)
		newResult(m.lockA.Acquire(outer.Context())).requireErrorIs(t, engine.ErrNotApplied)
	})
}

func TestReleaseOfAReenteredLeaseInATransactionKeepsTheLock(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		inner := newResult(m.lockA.Acquire(outer.Context())).requireOK(t)
		tx := m.A.Begin()
		inner.In(tx).Release()
		require.NoError(t, tx.Commit(m.ctx))
		requireLeaseLost(t, inner)
		require.NoError(t, outer.Release())
		requireUnlocked(t, m.lockB)
	})
}

func TestReentryAfterAReleaseStepKeepsTheLock(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		tx := m.A.Begin()
		outer.In(tx).Release()
		inner := newResult(m.lockA.Acquire(outer.Context())).requireOK(t)
		require.NoError(t, tx.Commit(m.ctx))
		require.NoError(t, inner.Check(m.ctx), "the lock is free only when all its leases are released")
	})
}

func TestHeldIsTrueOnlyForAValidLeaseOnThatLock(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		rw := m.A.RWLock("resource")
		reader := newResult(rw.Read().WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		ctx := context.WithoutCancel(reader.Context())
		require.True(t, rw.Read().Held(ctx))
		require.False(t, rw.Write().Held(ctx))
		require.False(t, rw.Read().Held(m.ctx))
		require.False(t, m.A.RWLock("resource2").Read().Held(ctx))
		time.Sleep(time.Second)
		require.False(t, rw.Read().Held(ctx))
	})
}

func TestHeldIsFalseForAReleasedLeaseThatAnotherReentered(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		outer := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		inner := newResult(m.lockA.Acquire(outer.Context())).requireOK(t)
		require.NoError(t, outer.Release())
		require.True(t, m.lockA.Held(inner.Context()))
		require.False(t, m.lockA.Held(outer.Context()))
	})
}
