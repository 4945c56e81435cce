package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestLockSurvivesLaggingFollowerAndLeaderFailure(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		c := m.Cluster
		leader, lagging := c.Leader(), c.Followers()[1] // in member mode, engine B runs on the lagging node
		c.Net.Isolate(lagging)
		first := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		c.Kill(leader)
		c.Net.Heal()

		waiter := startAcquire(m.ctx, m.lockB)
		waiter.requireBlocked(t, 2*sessionTimeout)
		require.NoError(t, first.Release())
		require.Greater(t, waiter.waitForResult(t, maxLatency).requireOK(t).Token(), first.Token())
	})
}

// callWithLostReply runs call on engine A, waits for it to commit, runs afterCommit, and kills the
// leader before the reply is delivered.
func callWithLostReply[T any](t *testing.T, m mode, call func() (T, error), afterCommit func()) callResult[T] {
	c := m.Cluster
	leader := c.Leader()
	c.Net.Block(leader, m.hostA)
	p := startCall(call)
	p.requireBlocked(t, maxLatency)
	afterCommit()
	c.Kill(leader)
	c.Net.Heal()
	return p.waitForResult(t, failoverTimeout)
}

func TestAcquireWhoseReplyIsLostGetsTheOriginalGrant(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		var holders []engine.Claim
		lease := callWithLostReply(t, m, func() (*engine.Lease, error) { return m.lockA.Acquire(m.ctx) }, func() {
			holders = newResult(m.lockB.Inspect(m.ctx)).requireOK(t).Holders
		}).requireOK(t)
		require.Len(t, holders, 1)
		require.Equal(t, holders[0].Token, lease.Token())
		require.NoError(t, lease.Release())
		requireUnlocked(t, m.lockB)
	})
}

func TestEngineLocksAndRenewsAgainAfterALongOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		old := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		m.Cluster.Net.Isolate(m.hostA)
		time.Sleep(2 * sessionTimeout)
		requireLeaseLost(t, old)
		m.Cluster.Net.Heal()

		lease := startAcquire(m.ctx, m.lockA).waitForResult(t, sessionTimeout).requireOK(t)
		leaseCtx := lease.Context()
		require.ErrorIs(t, old.Release(), engine.ErrNotHeld)
		startAcquire(m.ctx, m.lockB).requireBlocked(t, 3*sessionTimeout)
		require.NoError(t, leaseCtx.Err())
		require.NoError(t, lease.Release())
	})
}

func TestWaiterSurvivesLongOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.lockA)
		m.Cluster.Net.Isolate(m.hostA)
		require.NoError(t, lease.Release()) // the grant goes to a session that never receives it
		waiter.requireBlocked(t, 2*sessionTimeout)
		m.Cluster.Net.Heal()
		require.NoError(t, waiter.waitForResult(t, sessionTimeout).requireOK(t).Check(m.ctx))
	})
}

func TestPartitionedHolderLosesLeaseBeforeNextGrant(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		tx := m.A.Begin()
		lease.In(tx).Fence()
		m.keysA.In(tx).Set("guarded", "late", engine.Forever)
		waiter := startAcquire(m.ctx, m.lockB)
		m.Cluster.Net.Isolate(m.hostA)

		receiveWithTimeout(t, lease.Context().Done(), sessionTimeout)
		requireLeaseLost(t, lease)
		waiter.requireBlocked(t, 0)
		waiter.waitForResult(t, time.Second).requireOK(t)
		m.Cluster.Net.Heal()
		require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrNotHeld)
		newOptional(m.keysB.Get(m.ctx, "guarded")).requireAbsent(t)
	})
}

func TestForceReleaseWaitsForPartitionedHolder(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(m.ctx, m.lockB)
		m.Cluster.Net.Isolate(m.hostA)
		newResult(m.lockB.ForceRelease(m.ctx)).requireEqual(t, 1)
		require.True(t, newResult(m.lockB.Inspect(m.ctx)).requireOK(t).Holders[0].Revoked)
		receiveWithTimeout(t, lease.Context().Done(), sessionTimeout)
		waiter.requireBlocked(t, 0)
		waiter.waitForResult(t, time.Second).requireOK(t)
	})
}

func TestCrashOfHolderAndFiveWaitersBlocksLockForOneSessionTimeout(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		for range 5 {
			startAcquire(m.ctx, m.lockA.WithLease(sessionTimeout))
		}
		waiter, crashTime := startAcquire(m.ctx, m.lockB), time.Now()
		m.crashEngineA(t)
		waiter.waitForResult(t, sessionTimeout).requireOK(t)
		require.LessOrEqual(t, time.Since(crashTime), sessionTimeout+maxLatency)
	})
}

func TestFrequentLeaderChangesNeitherExpireNorProlongLeases(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		c := m.Cluster
		live := newResult(m.A.Lock("live").Acquire(m.ctx)).requireOK(t).Context()
		isolated := c.Dial("isolated")
		newResult(isolated.Lock("resource").Acquire(m.ctx)).requireOK(t)
		c.Net.Isolate("isolated")
		waiter := startAcquire(m.ctx, m.lockB)

		term := c.Node(c.Leader()).Status().Term
		for second := range 12 {
			if second < 7 {
				waiter.requireBlocked(t, 0)
			}
			tick := time.After(time.Second)
			c.Node(c.Leader()).StepDown()
			<-tick
		}
		require.GreaterOrEqual(t, c.Node(c.Leader()).Status().Term, term+10)
		waiter.waitForResult(t, maxLatency).requireOK(t)
		require.NoError(t, live.Err())
		newOptional(m.B.Lock("live").TryAcquire(m.ctx)).requireAbsent(t)
	})
}

// A paused leader is simulated by a partition: it sends nothing, and then delivers all of its
// delayed messages.
func TestPausedLeaderRevokesNoLeaseAndServesNoStaleRead(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		c := m.Cluster
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		require.NoError(t, m.keysA.Set(m.ctx, "k", "old", engine.Forever))
		paused, resume := c.Leader(), time.After(5*time.Second)
		c.Net.Isolate(paused)
		require.NoError(t, m.keysB.Set(contextWithTimeout(t, 5*time.Second), "k", "new", engine.Forever))
		read := startCall(func() (string, error) {
			value, _, err := engine.NewKeys(c.Node(paused).Engine(), engine.String()).Get(m.ctx, "k")
			return value, err
		})
		<-resume
		c.Net.Heal()

		read.waitForResult(t, failoverTimeout).requireEqual(t, "new")
		time.Sleep(sessionTimeout)
		require.NoError(t, lease.Context().Err())
		require.NoError(t, lease.Check(m.ctx))
	})
}

func TestReleaseDuringPartitionReturnsAndFreesLockLater(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.WithLease(time.Hour).Acquire(m.ctx)).requireOK(t)
		m.Cluster.Net.Isolate(m.hostA)
		require.Error(t, startFunc(lease.Release).waitForResult(t, sessionTimeout+maxLatency).err)
		time.Sleep(sessionTimeout)
		m.Cluster.Net.Heal()
		startAcquire(m.ctx, m.lockB).waitForResult(t, sessionTimeout).requireOK(t)
	})
}

func TestFixedLeaseGrantedToCancelledPartitionedWaiterIsNotLeaked(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockB.Acquire(m.ctx)).requireOK(t)
		waiter := startAcquire(contextWithTimeout(t, time.Second), m.lockA.WithLease(time.Hour))
		m.Cluster.Net.Isolate(m.hostA)
		require.NoError(t, lease.Release())
		waiter.waitForResult(t, 2*time.Second).requireErrorIs(t, context.DeadlineExceeded, engine.ErrNotApplied)
		time.Sleep(2 * sessionTimeout)
		m.Cluster.Net.Heal()
		startAcquire(m.ctx, m.lockB).waitForResult(t, 2*sessionTimeout).requireOK(t)
	})
}

func TestLateExtendReplyLeaksNoLock(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		lease := newResult(m.lockA.WithLease(100 * time.Millisecond).Acquire(m.ctx)).requireOK(t)
		leaseCtx := lease.Context()
		m.Cluster.Net.Block(m.Cluster.Leader(), m.hostA)
		extend := startFunc(func() error { return lease.Extend(m.ctx, time.Hour) })
		receiveWithTimeout(t, leaseCtx.Done(), time.Second)
		m.Cluster.Net.Heal()
		extend.waitForResult(t, failoverTimeout).requireErrorIs(t, engine.ErrNotHeld)
		startAcquire(m.ctx, m.lockB).waitForResult(t, sessionTimeout).requireOK(t)
	})
}

func TestFixedLeaseAndTokenMonotonicitySurviveARestart(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		startTime := time.Now()
		fixed := newResult(m.lockA.WithLease(10 * time.Second).Acquire(m.ctx)).requireOK(t)
		m = restart(time.Second)
		require.Greater(t, newResult(m.lockA.Acquire(contextWithTimeout(t, 11*time.Second))).requireOK(t).Token(), fixed.Token())
		require.GreaterOrEqual(t, time.Since(startTime), 10*time.Second)
	})
}
