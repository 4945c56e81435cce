package raftstore_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// runOnCluster runs test on three nodes in fake time.
func runOnCluster(t *testing.T, test func(*testing.T, *testcluster.Cluster), configure ...func(*raftstore.Config)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, testcluster.Start(t, 3, configure...)) })
}

func contextWithTimeout(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func incrementCounter(t *testing.T, e *engine.Engine, repeatCount int) (count int64) {
	t.Helper()
	for range repeatCount {
		var err error
		count, err = e.Counter("n").Add(contextWithTimeout(t, 10*time.Second), 1)
		require.NoError(t, err)
	}
	return count
}

func readCounter(t *testing.T, e *engine.Engine) int64 {
	t.Helper()
	n, err := e.Counter("n").Get(contextWithTimeout(t, 10*time.Second))
	require.NoError(t, err)
	return n
}

// fillLog writes more than one segment of the log.
func fillLog(t *testing.T, e *engine.Engine) {
	keys, value := engine.NewKeys(e, engine.String()), strings.Repeat("x", 1<<20)
	for range 36 {
		require.NoError(t, keys.Set(t.Context(), "large", value, engine.Forever))
	}
}

func TestCallsApplyExactlyOnceAcrossLeaderChanges(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.Dial("a")
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range 100 {
					_, err := e.Counter("n").Add(t.Context(), 1)
					assert.NoError(t, err)
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
		for range 3 {
			leader := c.Leader()
			c.Net.Block(leader, "a") // so its last writes commit, and their results are lost
			time.Sleep(300 * time.Millisecond)
			c.Kill(leader)
			c.Net.Heal()
			c.Restart(leader)
			time.Sleep(time.Second)
		}
		callers.Wait()
		require.EqualValues(t, 800, readCounter(t, e))
	})
}

func TestCallsResumeSoonAfterTheLeaderDies(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		engines := []*engine.Engine{c.Dial("a"), c.Node(c.Followers()[0]).Engine()}
		incrementCounter(t, engines[0], 1)
		leader := c.Leader()
		var kill sync.WaitGroup
		defer kill.Wait()
		kill.Go(func() { c.Kill(leader) })
		synctest.Wait()
		ctx := contextWithTimeout(t, 2500*time.Millisecond)
		for _, e := range engines {
			_, err := e.Counter("n").Add(ctx, 1)
			require.NoError(t, err)
		}
	})
}

func TestIsolatedLeaderServesNoQuorumRead(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, other := c.Leader(), c.Node(c.Followers()[0]).Engine()
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		c.Net.Isolate(leader)
		_, err := e.Counter("n").Get(contextWithTimeout(t, 100*time.Millisecond))
		require.Equal(t, leader, c.Node(leader).Status().Leader, "the isolated node should still report itself as leader")
		require.ErrorIs(t, err, engine.ErrNotApplied)

		incrementCounter(t, other, 1)
		c.Net.Heal()
		require.EqualValues(t, 2, readCounter(t, e))
	}, withQuorumReads)
}

func TestReadsAppendNoLogEntry(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e, leader := c.Dial("a"), c.Node(c.Leader())
		incrementCounter(t, e, 1)
		synctest.Wait() // the reply precedes the update of Applied
		before := leader.Status().Applied
		for range 50 {
			readCounter(t, e)
		}
		require.Equal(t, before, leader.Status().Applied)
	})
}

// Followers apply entries tens of milliseconds late, and fake time advances only if something waits
// for that.
func TestFollowerGetsItsGrantWithoutWaitingForItsOwnApply(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		lease, err := c.Dial("a").Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		released := time.Now().Add(time.Second)
		time.AfterFunc(time.Second, func() { assert.NoError(t, lease.Release()) })
		_, err = c.Node(c.Followers()[0]).Engine().Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		require.Zero(t, time.Since(released))
		synctest.Wait()
	})
}

func TestRestartedMemberCatchesUpWithoutBackoff(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		followers, e := c.Followers(), c.Node(c.Leader()).Engine()
		require.NoError(t, c.Stop(followers[0]))
		incrementCounter(t, e, 20)
		time.Sleep(time.Minute) // Raft's own back-off would be 10 s by now

		c.Restart(followers[0])
		time.Sleep(200 * time.Millisecond)
		require.NoError(t, c.Stop(followers[1]))
		_, err := e.Counter("n").Add(contextWithTimeout(t, 300*time.Millisecond), 1)
		require.NoError(t, err)
	})
}

func TestIsolatedFollowerDoesNotDisruptTheLeader(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		before := c.Node(c.Leader()).Status().Term
		c.Net.Isolate(c.Followers()[0])
		time.Sleep(10 * time.Second)
		c.Net.Heal()
		time.Sleep(5 * time.Second)
		require.Equal(t, before, c.Node(c.Leader()).Status().Term)
	})
}

func TestWritesContinueAfterFailedLeadershipTransfer(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		for _, follower := range c.Followers() { // one of them is the transfer target
			e := c.Node(c.Leader()).Engine()
			incrementCounter(t, e, 1)
			c.Net.Isolate(follower)
			c.Node(c.Leader()).StepDown()
			c.Net.Heal()
			incrementCounter(t, e, 1)
		}
		require.EqualValues(t, 4, readCounter(t, c.Dial("a")))
	})
}

func TestCloseTransfersLeadership(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.Dial("a")
		incrementCounter(t, e, 1)
		ctx := contextWithTimeout(t, 300*time.Millisecond) // less than an election takes
		require.NoError(t, c.Stop(c.Leader()))
		_, err := e.Counter("n").Add(ctx, 1)
		require.NoError(t, err)
	})
}

func TestCloseEndsACallThatHasNoQuorum(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader := c.Leader()
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		c.Net.Isolate(leader)
		result := make(chan error)
		go func() {
			_, err := e.Counter("n").Add(context.Background(), 1)
			result <- err
		}()
		synctest.Wait()
		require.NoError(t, c.Stop(leader))
		err := <-result
		require.ErrorIs(t, err, engine.ErrClosed)
		require.ErrorIs(t, err, engine.ErrUnknown)
	})
}

func TestLaggingMemberCatchesUpFromASnapshot(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers, e := c.Node(c.Leader()), c.Followers(), c.Dial("a")
		require.NoError(t, c.Stop(followers[0]))
		fillLog(t, e)
		incrementCounter(t, e, 600)
		synctest.Wait()
		first, _ := leader.GetLogBounds()
		require.Greater(t, first, uint64(10), "the log was not compacted")

		c.Restart(followers[0])
		time.Sleep(time.Second)
		require.NoError(t, c.Stop(followers[1]))
		incrementCounter(t, e, 1)
		leader.StepDown()
		require.NoError(t, c.Stop(leader.Status().ID))
		c.Restart(followers[1]) // it lacks the last write, so it cannot lead
		require.Equal(t, followers[0], c.Leader())
		require.EqualValues(t, 601, readCounter(t, e))
	}, raftstore.WithSnapshotThreshold(1<<20))
}

func TestClientThatReachesOnlyAFollowerIsRelayed(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		seedAddr, dial := c.Addr(c.Followers()[0]), c.Net.Dialer("a")
		e := c.Dial("a", func(config *client.Config) {
			config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				if addr != seedAddr {
					return nil, fmt.Errorf("no route to %s", addr)
				}
				return dial(ctx, addr)
			}
		})
		incrementCounter(t, e, 1)
		c.Kill(c.Leader())
		require.EqualValues(t, 2, incrementCounter(t, e, 1))
	})
}

func TestClientFailsOverFromItsOnlySeed(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader := c.Leader()
		e := c.Dial("a", func(config *client.Config) { config.Addrs = []string{c.Addr(leader)} })
		incrementCounter(t, e, 1)
		c.Kill(leader)
		require.EqualValues(t, 2, incrementCounter(t, e, 1))
	})
}

func TestOnlyDueTimeAdvancesWhileTheClusterIsDown(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.Dial("a")
		_, err := e.Lock("l").WithLease(time.Minute).Acquire(t.Context())
		require.NoError(t, err)
		queue := engine.NewQueue(e, "q", engine.String())
		_, err = queue.Offer(t.Context(), "m", "", 2*time.Minute)
		require.NoError(t, err)
		for _, id := range c.IDs {
			c.Kill(id)
		}
		time.Sleep(3 * time.Minute)
		for _, id := range c.IDs {
			c.Restart(id)
		}

		_, isDue, err := queue.TryTake(t.Context(), time.Second)
		require.NoError(t, err)
		require.True(t, isDue, "due time must advance during downtime")
		_, acquired, err := e.Lock("l").TryAcquire(t.Context())
		require.NoError(t, err)
		require.False(t, acquired, "lease time must not advance during downtime")
	})
}
