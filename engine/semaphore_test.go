package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestWaitingWriterBlocksLaterReaders(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.A.RWLock("resource"), m.B.RWLock("resource")
		first, second := newResult(a.Read().Acquire(m.ctx)).requireOK(t), newResult(b.Read().Acquire(m.ctx)).requireOK(t)
		writer := startAcquire(m.ctx, b.Write())
		newOptional(a.Read().TryAcquire(m.ctx)).requireAbsent(t)
		late := []asyncCall[*engine.Lease]{startAcquire(m.ctx, a.Read()), startAcquire(m.ctx, b.Read())}
		require.NoError(t, newOptional(a.Read().TryAcquire(first.Context())).requireOK(t).Release(), "a reader still re-enters")

		require.NoError(t, first.Release())
		writer.requireBlocked(t, maxLatency)
		require.NoError(t, second.Release())
		lease := writer.waitForResult(t, maxLatency).requireOK(t)
		late[0].requireBlocked(t, maxLatency)
		require.NoError(t, lease.Release())
		for _, reader := range late {
			reader.waitForResult(t, maxLatency).requireOK(t)
		}
	})
}

func TestCancelledWriterUnblocksLaterReaders(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.A.RWLock("resource").Read().Acquire(m.ctx)).requireOK(t)
		writer := startAcquire(contextWithTimeout(t, time.Second), m.lockB)
		reader := startAcquire(m.ctx, m.A.RWLock("resource").Read())
		writer.waitForResult(t, 2*time.Second).requireErrorIs(t, context.DeadlineExceeded, engine.ErrNotApplied)
		reader.waitForResult(t, maxLatency).requireOK(t)
	})
}

func TestWriterMayReadButAReaderMayNotUpgrade(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		rw := m.A.RWLock("resource")
		writer := newResult(rw.Write().Acquire(m.ctx)).requireOK(t)
		require.NoError(t, newOptional(rw.Read().TryAcquire(writer.Context())).requireOK(t).Release())
		require.NoError(t, writer.Release())

		reader := newResult(rw.Read().Acquire(m.ctx)).requireOK(t)
		startAcquire(reader.Context(), rw.Write()).waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrDeadlock)
		newOptional(rw.Write().TryAcquire(reader.Context())).requireAbsent(t)
		require.NoError(t, reader.Release())
		requireUnlocked(t, m.lockB)
	})
}

func TestWaiterForAllPermitsProceedsWhenTheyAreReleased(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		both := newResult(m.A.Semaphore("pool", 2).Permits(2).Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.B.Semaphore("pool", 2).Permits(2))
		waiter.requireBlocked(t, time.Second)
		require.NoError(t, both.Release())
		waiter.waitForResult(t, maxLatency).requireOK(t)
	})
}

func TestPermitsAreLeasedAndServedInOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b, startTime := m.A.Semaphore("pool", 3), m.B.Semaphore("pool", 3), time.Now()
		newResult(a.Permits(2).WithLease(time.Second).Acquire(m.ctx)).requireOK(t)
		large := startAcquire(m.ctx, b.Permits(2))
		small := startAcquire(m.ctx, a.Permits(1))
		small.requireBlocked(t, time.Second/2)
		large.waitForResult(t, time.Second).requireOK(t)
		small.waitForResult(t, maxLatency).requireOK(t)
		requireElapsed(t, startTime, time.Second)
		newOptional(b.Permits(1).TryAcquire(m.ctx)).requireAbsent(t)
	})
}

func TestPermitsAccumulateAcrossNestedContextsUpToCapacity(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		pool := m.A.Semaphore("pool", 2)
		first := newResult(pool.Permits(1).Acquire(m.ctx)).requireOK(t)
		second := newResult(pool.Permits(1).Acquire(first.Context())).requireOK(t)
		require.NotEqual(t, first.Token(), second.Token())
		require.False(t, pool.Permits(2).Held(first.Context()))
		require.True(t, pool.Permits(2).Held(second.Context()))
		startAcquire(second.Context(), pool.Permits(1)).waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrDeadlock)
		startAcquire(second.Context(), pool.Permits(3)).waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrInvalid)
	})
}

func TestSemaphoreCapacityIsFixedWhileItHasHolders(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.A.Semaphore("resource", 2).Permits(1).Acquire(m.ctx)).requireOK(t)
		newResult(m.B.Semaphore("resource", 3).Permits(1).Acquire(m.ctx)).requireErrorIs(t, engine.ErrMismatch)
		newResult(m.lockB.Acquire(m.ctx)).requireErrorIs(t, engine.ErrMismatch)
		require.NoError(t, lease.Release())
		newResult(m.B.Semaphore("resource", 3).Permits(3).Acquire(m.ctx)).requireOK(t)
	})
}
