package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestLeaseOutlivesTheContextOfItsAcquireAndKeepsItsValues(t *testing.T) {
	type traceKey struct{}
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(context.WithValue(contextWithTimeout(t, time.Second), traceKey{}, "trace"))).requireOK(t)
		time.Sleep(2 * time.Second)
		require.NoError(t, lease.Context().Err())
		require.Equal(t, "trace", lease.Context().Value(traceKey{}))
		require.NoError(t, lease.Check(m.ctx))
		require.NoError(t, lease.Extend(m.ctx, time.Second))
		time.Sleep(2 * time.Second)
		require.NoError(t, lease.Check(m.ctx), "Extend must not set an expiry on a renewing lease")
	})
}

func TestAnotherGoroutineMayRelease(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		startFunc(lease.Release).waitForResult(t, maxLatency).requireOK(t)
		requireLeaseLost(t, lease)
		requireUnlocked(t, m.lockB)
	})
}

func TestSecondReleaseFreesNothing(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		require.NoError(t, lease.Release())
		next := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		require.ErrorIs(t, lease.Release(), engine.ErrNotHeld)
		require.ErrorIs(t, lease.Check(m.ctx), engine.ErrNotHeld)
		require.NoError(t, next.Check(m.ctx))
	})
}

func TestReleaseAfterExpiryFreesNothing(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		next := newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		require.ErrorIs(t, lease.Extend(m.ctx, time.Minute), engine.ErrNotHeld)
		require.ErrorIs(t, lease.Release(), engine.ErrNotHeld)
		require.NoError(t, next.Check(m.ctx))
	})
}

func TestFixedLeaseCancelsHolderContextBeforeNextGrant(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		done := newResult(m.lockA.WithLease(2 * time.Second).Acquire(m.ctx)).requireOK(t).Context().Done()
		waiter := startAcquire(m.ctx, m.lockB)
		receiveWithTimeout(t, done, 2*time.Second)
		require.GreaterOrEqual(t, time.Since(startTime), 1900*time.Millisecond)
		waiter.requireBlocked(t, 0)
		waiter.waitForResult(t, time.Second).requireOK(t)
		requireElapsed(t, startTime, 2*time.Second)
	})
}

func TestFixedLeaseStartsAtGrant(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.lockA.WithLease(10 * time.Second).Acquire(m.ctx)).requireOK(t)
		// The wait is so long that its clock-drift margin exceeds the lease duration.
		lease := newResult(m.lockB.WithLease(100 * time.Millisecond).Acquire(m.ctx)).requireOK(t)
		grantTime := time.Now()
		time.Sleep(90 * time.Millisecond)
		require.NoError(t, lease.Context().Err())
		newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		requireElapsed(t, grantTime, 100*time.Millisecond)
	})
}

func TestExtendLengthensAFixedLeaseAndNeverShortensIt(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		lease := newResult(m.lockA.WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		leaseCtx := lease.Context()
		time.Sleep(500 * time.Millisecond)
		require.NoError(t, lease.Extend(m.ctx, 2*time.Second))
		require.NoError(t, lease.Extend(m.ctx, 10*time.Millisecond))
		time.Sleep(1800 * time.Millisecond)
		require.NoError(t, leaseCtx.Err())
		newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		requireElapsed(t, startTime, 2500*time.Millisecond)
		requireLeaseLost(t, lease)
	})
}

func TestForceReleaseNotifiesEveryHolderBeforeNextGrant(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 0)
		read := m.A.RWLock("resource").Read()
		withContext := newResult(read.Acquire(m.ctx)).requireOK(t)
		leaseCtx := withContext.Context()
		holders := []*engine.Lease{withContext, newResult(read.Acquire(m.ctx)).requireOK(t), newResult(read.WithLease(time.Hour).Acquire(m.ctx)).requireOK(t)}
		waiter := startCall(func() (*engine.Lease, error) {
			defer func() { assert.Error(t, leaseCtx.Err()) }()
			return m.lockB.Acquire(m.ctx)
		})

		newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 3)
		next := waiter.waitForResult(t, maxLatency).requireOK(t)
		for _, lease := range holders {
			requireLeaseLost(t, lease)
			require.ErrorIs(t, lease.Release(), engine.ErrNotHeld)
		}
		require.NoError(t, next.Check(m.ctx))
	})
}

// setWithFence sets the key "guarded" in a transaction on engine A that is fenced by lease.
func (m mode) setWithFence(lease *engine.Lease, value string) error {
	return m.A.Update(m.ctx, func(tx *engine.Tx) error {
		m.keysA.In(tx).Set("guarded", value, engine.Forever)
		lease.In(tx).Fence()
		return nil
	})
}

func TestFencedWriteCommitsOnlyWhileTheLeaseHolds(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for name, endLease := range map[string]func(*engine.Lease){
			"released": func(l *engine.Lease) { require.NoError(t, l.Release()) },
			"expired":  func(*engine.Lease) { time.Sleep(time.Second) },
			"revoked":  func(*engine.Lease) { newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 1) },
		} {
			lease := newResult(m.lockA.WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
			require.NoError(t, m.setWithFence(lease, name))
			tx := m.A.Begin()
			lease.In(tx).Fence()
			m.keysA.In(tx).Set("guarded", "late", engine.Forever)

			endLease(lease)
			require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrNotHeld)
			require.ErrorIs(t, m.setWithFence(lease, "late"), engine.ErrNotHeld, name)
			newOptional(m.keysB.Get(m.ctx, "guarded")).requireEqual(t, name)
		}
	})
}

func TestReleaseInATransactionIsAtomicWithItsWrites(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.lockB)
		tx := m.A.Begin()
		lease.In(tx).Release()
		m.keysA.In(tx).Set("guarded", "done", engine.Forever)
		newOptional(m.keysA.In(tx).Get(m.ctx, "guarded")).requireEqual(t, "done")
		waiter.requireBlocked(t, time.Second)

		require.NoError(t, tx.Commit(lease.Context()))
		waiter.waitForResult(t, maxLatency).requireOK(t)
		newOptional(m.keysB.Get(m.ctx, "guarded")).requireEqual(t, "done")
		requireLeaseLost(t, lease)
		require.ErrorIs(t, lease.Release(), engine.ErrNotHeld)
	})
}

func TestLeasesContextIsCorrectBeforeAndAfterRelease(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		first, second := m.A.Lock("first"), m.A.Lock("second")
		acquireCtx, cancel := context.WithCancel(m.ctx)
		all := newResult(engine.AcquireAll(acquireCtx, second, first)).requireOK(t)
		cancel()
		require.True(t, first.Held(all.Lease(0).Context()))
		require.True(t, second.Held(all.Context()))
		require.NoError(t, all.Context().Err())
		require.NoError(t, all.Release())
		require.ErrorIs(t, context.Cause(all.Context()), engine.ErrNotHeld)
		require.ErrorContains(t, context.Cause(all.Context()), `lock "second"`)

		all = newResult(engine.AcquireAll(m.ctx, second, first)).requireOK(t)
		require.NoError(t, all.Release())
		require.ErrorIs(t, context.Cause(all.Context()), engine.ErrNotHeld)
	})
}
