package engine_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// localTimeout is below the hand-off timeout, so a call that returns within it did not fall back to
// waiting in the state machine.
const localTimeout = 5 * time.Millisecond

// startRun makes engine A's lock pass from engine B to a run of one holder and a waiter for each
// of contexts. The claims are labeled with their indexes in the run.
func startRun(t *testing.T, m mode, contexts ...context.Context) (holder *engine.Lease, waiters []asyncCall[*engine.Lease]) {
	previous := newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
	for i, ctx := range append([]context.Context{m.ctx}, contexts...) {
		waiters = append(waiters, startAcquire(ctx, m.lockA.WithLabel(strconv.Itoa(i))))
		time.Sleep(maxLatency)
	}
	require.NoError(t, previous.Release())
	holder = waiters[0].waitForResult(t, maxLatency).requireOK(t)
	synctest.Wait()
	return holder, waiters[1:]
}

// blockRequests keeps engine A's requests from reaching the leader.
func (m mode) blockRequests() { m.Cluster.Net.Block(m.hostA, m.Cluster.Leader()) }

func TestHandoffPassesLockInOrderBeforeReleasesCommit(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		holder, waiters := startRun(t, m, m.ctx, m.ctx, m.ctx)
		other := startAcquire(m.ctx, m.lockB)
		m.blockRequests()
		var releases []asyncCall[struct{}]
		for i, next := range waiters {
			for _, waiter := range waiters[i:] {
				waiter.requireBlocked(t, 0)
			}
			holderCtx := holder.Context()
			releases = append(releases, startFunc(holder.Release))
			lease := next.waitForResult(t, localTimeout).requireOK(t)
			require.Error(t, holderCtx.Err())
			require.Greater(t, lease.Token(), holder.Token())
			holder = lease
		}
		for _, release := range releases {
			release.requireBlocked(t, maxLatency)
		}
		m.Cluster.Net.Heal()
		for _, release := range releases {
			release.waitForResult(t, failoverTimeout).requireOK(t)
		}
		other.requireBlocked(t, maxLatency)
		require.NoError(t, holder.Release())
		require.Greater(t, other.waitForResult(t, maxLatency).requireOK(t).Token(), holder.Token())
	})
}

func TestLeaderAndForceReleaseObserveUncommittedHandoff(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx, m.ctx)
		m.blockRequests()
		release := startFunc(first.Release)
		second := waiters[0].waitForResult(t, localTimeout).requireOK(t)
		secondCtx := second.Context()
		leader := startCall(func() (engine.Leader, error) {
			leader, _, err := m.B.Election("resource").Leader(m.ctx)
			return leader, err
		})
		leader.requireBlocked(t, maxLatency)
		newOptional(m.lockB.TryAcquire(m.ctx)).requireAbsent(t)
		revoke := startCall(func() (int, error) { return m.lockB.ForceRelease(m.ctx) })
		revoke.requireBlocked(t, maxLatency)

		m.Cluster.Net.Heal()
		release.waitForResult(t, failoverTimeout).requireOK(t)
		leader.waitForResult(t, maxLatency).requireEqual(t, engine.Leader{Name: "1", Token: second.Token()})
		revoke.waitForResult(t, maxLatency).requireEqual(t, 1)
		third := waiters[1].waitForResult(t, maxLatency).requireOK(t)
		require.Error(t, secondCtx.Err())
		require.ErrorIs(t, second.Release(), engine.ErrNotHeld)
		require.NoError(t, third.Check(m.ctx))
	})
}

func TestInspectListsRunAsWaitersDuringLongHold(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		holder, waiters := startRun(t, m, m.ctx, m.ctx)
		state := newResult(m.lockB.Inspect(contextWithTimeout(t, 2*maxLatency))).requireOK(t)
		require.Len(t, state.Holders, 1)
		require.Equal(t, holder.Token(), state.Holders[0].Token)
		require.Len(t, state.Waiters, 2)
		for _, waiter := range waiters {
			waiter.requireBlocked(t, time.Second)
			require.NoError(t, holder.Release())
			holder = waiter.waitForResult(t, maxLatency).requireOK(t)
		}
		require.NoError(t, holder.Release())
		requireUnlocked(t, m.lockB)
	})
}

// A transaction that was built before the release must not commit after the next holder starts.
func TestFencedHolderHandsOffOnlyAfterItsReleaseCommits(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx)
		tx := m.A.Begin()
		first.In(tx).Fence()
		m.blockRequests()
		release := startFunc(first.Release)
		waiters[0].requireBlocked(t, time.Millisecond)
		m.Cluster.Net.Heal()
		release.waitForResult(t, localTimeout).requireOK(t)
		waiters[0].waitForResult(t, time.Millisecond).requireOK(t)
		require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrNotHeld)
	})
}

func TestHolderWithUnknownWriteHandsOffOnlyAfterItsReleaseCommits(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx)
		m.blockRequests()
		require.ErrorIs(t, m.keysA.Set(contextWithTimeout(t, time.Millisecond), "key", "value", engine.Forever), engine.ErrUnknown)
		release := startFunc(first.Release)
		waiters[0].requireBlocked(t, time.Millisecond)
		m.Cluster.Net.Heal()
		release.waitForResult(t, localTimeout).requireOK(t)
		waiters[0].waitForResult(t, time.Millisecond).requireOK(t)
	})
}

func TestTransactionalReleaseWakesNextCallerInRun(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx, m.ctx)
		release := startFunc(first.Release)
		second := waiters[0].waitForResult(t, localTimeout).requireOK(t)
		require.NoError(t, second.Check(m.ctx))
		require.NoError(t, second.Extend(m.ctx, time.Second))
		tx := m.A.Begin()
		second.In(tx).Release()
		require.NoError(t, tx.Commit(m.ctx))
		require.NoError(t, waiters[1].waitForResult(t, localTimeout).requireOK(t).Release())
		release.waitForResult(t, maxLatency).requireOK(t)
		requireUnlocked(t, m.lockB)
	})
}

// A lease with a context, as in Lock.Do, is revoked by the commit and released afterwards.
func TestTransactionalReleaseOfLeaseWithContextWakesNextCallerInRun(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx)
		firstCtx := first.Context()
		tx := m.A.Begin()
		first.In(tx).Release()
		require.NoError(t, tx.Commit(m.ctx))
		second := waiters[0].waitForResult(t, time.Millisecond).requireOK(t)
		require.Error(t, firstCtx.Err())
		require.NoError(t, second.Release())
		requireUnlocked(t, m.lockB)
	})
}

func TestCanceledCallerLeavesItsRun(t *testing.T) {
	for name, wait := range map[string]time.Duration{"before the hand-off timeout": 0, "after it": time.Second} {
		t.Run(name, func(t *testing.T) {
			forEachClusterMode(t, func(t *testing.T, m mode) {
				ctx, cancel := context.WithCancel(m.ctx)
				defer cancel()
				first, waiters := startRun(t, m, ctx, m.ctx)
				waiters[0].requireBlocked(t, wait)
				cancel()
				waiters[0].waitForResult(t, localTimeout).requireErrorIs(t, engine.ErrNotApplied, context.Canceled)
				waiters[1].requireBlocked(t, time.Millisecond)
				require.NoError(t, first.Release())
				require.NoError(t, waiters[1].waitForResult(t, localTimeout).requireOK(t).Release())
				requireUnlocked(t, m.lockB)
			})
		})
	}
}

func TestRunSurvivesLeaderFailure(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx, m.ctx)
		var second *engine.Lease
		callWithLostReply(t, m, func() (struct{}, error) { return struct{}{}, first.Release() }, func() {
			second = waiters[0].waitForResult(t, localTimeout).requireOK(t)
		}).requireOK(t)
		waiters[1].requireBlocked(t, time.Second)
		require.NoError(t, second.Release())
		require.NoError(t, waiters[1].waitForResult(t, maxLatency).requireOK(t).Release())
		requireUnlocked(t, m.lockB)
	})
}

func TestSessionLossEndsRun(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx, m.ctx)
		other := startAcquire(m.ctx, m.lockB)
		m.Cluster.Net.Isolate(m.hostA)
		release := startFunc(first.Release)
		secondCtx := waiters[0].waitForResult(t, localTimeout).requireOK(t).Context()
		inspect := startCall(func() (engine.LockState, error) { return m.lockB.Inspect(m.ctx) })

		lease := other.waitForResult(t, 2*sessionTimeout).requireOK(t)
		require.Error(t, secondCtx.Err())
		release.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrUnknown)
		require.Equal(t, lease.Token(), inspect.waitForResult(t, maxLatency).requireOK(t).Holders[0].Token)
		m.Cluster.Net.Heal()
		waiters[1].requireBlocked(t, sessionTimeout)
		require.NoError(t, lease.Release())
		require.Greater(t, waiters[1].waitForResult(t, maxLatency).requireOK(t).Token(), lease.Token())
	})
}

func TestCloseEndsRun(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, waiters := startRun(t, m, m.ctx, m.ctx)
		require.NoError(t, m.A.Close())
		require.ErrorIs(t, first.Release(), engine.ErrNotHeld)
		for _, waiter := range waiters {
			waiter.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrClosed)
		}
		requireUnlocked(t, m.lockB)
	})
}

// Callers on two engines use every way to wait for, hold and release a contended lock.
func TestContendedLockKeepsCapacityAndTokenOrder(t *testing.T) {
	for name, capacity := range map[string]int{"mutex": 1, "semaphore": 4} {
		t.Run(name, func(t *testing.T) {
			forEachMode(t, func(t *testing.T, m mode) {
				var usedPermits atomic.Int64
				var lastToken atomic.Uint64
				var callers sync.WaitGroup
				for caller := range 16 {
					e, random := []*engine.Engine{m.A, m.B}[caller/8], rand.New(rand.NewPCG(uint64(caller), 0))
					callers.Go(func() {
						for range 20 {
							permits := min(capacity, 1+random.IntN(5)/4)
							ctx := contextWithTimeout(t, time.Duration(1+random.IntN(60))*time.Millisecond)
							lease, err := e.Semaphore("pool", capacity).Permits(permits).Acquire(ctx)
							if err != nil {
								assert.ErrorIs(t, err, engine.ErrNotApplied)
								continue
							}
							assert.LessOrEqual(t, usedPermits.Add(int64(permits)), int64(capacity))
							if capacity == 1 {
								assert.Greater(t, lease.Token(), lastToken.Swap(lease.Token()))
							}
							useLease(t, e.Semaphore("pool", capacity).Permits(permits), lease, random.IntN(12))
							usedPermits.Add(-int64(permits))
							if random.IntN(5) > 0 {
								assert.NoError(t, lease.Release())
								continue
							}
							tx := e.Begin()
							lease.In(tx).Release()
							assert.NoError(t, tx.Commit(m.ctx))
						}
					})
				}
				callers.Wait()
				time.Sleep(maxLatency)
				requireUnlocked(t, m.A.Lock("pool"))
			})
		})
	}
}

// useLease performs the action with the given number while lease holds l. Most numbers do nothing.
func useLease(t *testing.T, l engine.Lock, lease *engine.Lease, action int) {
	switch action {
	case 0:
		assert.NoError(t, lease.Check(t.Context()))
	case 1:
		time.Sleep(3 * time.Millisecond)
	case 2:
		state, err := l.Inspect(contextWithTimeout(t, time.Second))
		assert.NoError(t, err)
		assert.True(t, slices.ContainsFunc(state.Holders, func(c engine.Claim) bool { return c.Token == lease.Token() }))
	}
}

func TestRunOutlastsTheHandoffTimeoutWhileItProgresses(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		holder, waiters := startRun(t, m, m.ctx, m.ctx, m.ctx, m.ctx, m.ctx)
		m.blockRequests()
		var releases []asyncCall[struct{}]
		for _, next := range waiters {
			time.Sleep(6 * time.Millisecond)
			releases = append(releases, startFunc(holder.Release))
			holder = next.waitForResult(t, localTimeout).requireOK(t)
		}
		m.Cluster.Net.Heal()
		for _, release := range releases {
			release.waitForResult(t, failoverTimeout).requireOK(t)
		}
	})
}
