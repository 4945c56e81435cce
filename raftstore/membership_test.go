package raftstore_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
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

// runOnEmptyCluster runs test in fake time, on a network with no nodes yet.
func runOnEmptyCluster(t *testing.T, test func(*testing.T, *testcluster.Cluster), configure ...func(*raftstore.Config)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, testcluster.Start(t, 0, configure...)) })
}

// A backgroundLoad writes and reads through an engine, and holds a lock throughout.
type backgroundLoad struct {
	acknowledged atomic.Int64
	// finish stops the load, and checks that each write was applied exactly once and that the lock
	// was never lost.
	finish func()
}

func startLoad(t *testing.T, e *engine.Engine) *backgroundLoad {
	workload, counter := new(backgroundLoad), e.Counter("load")
	lease, err := e.Lock("load").Acquire(contextWithTimeout(t, 10*time.Second))
	require.NoError(t, err)
	running, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for ; running.Err() == nil; time.Sleep(50 * time.Millisecond) {
				_, err := counter.Add(contextWithTimeout(t, 5*time.Second), 1)
				minExpected := workload.acknowledged.Add(1)
				actual, readErr := counter.Get(contextWithTimeout(t, 5*time.Second))
				if !assert.NoError(t, errors.Join(err, readErr)) || !assert.GreaterOrEqual(t, actual, minExpected) {
					return
				}
			}
		})
	}
	workload.finish = func() {
		time.Sleep(200 * time.Millisecond)
		stop()
		callers.Wait()
		total, err := counter.Get(contextWithTimeout(t, 5*time.Second))
		require.NoError(t, err)
		require.Equal(t, workload.acknowledged.Load(), total)
		require.NoError(t, lease.Release())
	}
	return workload
}

func newAdmin(t *testing.T, c *testcluster.Cluster, configure ...func(*client.Config)) *client.Admin {
	a, err := client.NewAdmin(t.Context(), c.ClientConfig("admin", configure...))
	require.NoError(t, err)
	return a
}

func withJoin(addrs ...string) func(*raftstore.Config) {
	return func(c *raftstore.Config) { c.Join = addrs }
}

func withAdvertise(addr string) func(*raftstore.Config) {
	return func(c *raftstore.Config) { c.Advertise = addr }
}

func withReplace(c *raftstore.Config) { c.Replace = true }

// requireVoters checks that every running node has the expected members, and that all are voters.
func requireVoters(t *testing.T, c *testcluster.Cluster, expected ...string) {
	t.Helper()
	c.Leader()
	time.Sleep(500 * time.Millisecond)
	for _, id := range c.RunningIDs() {
		var voters []string
		for _, member := range c.Node(id).Status().Members {
			require.NotEqual(t, raftstore.Learner, member.Role, "%s, as %s sees it", member.ID, id)
			voters = append(voters, member.ID)
		}
		require.Equal(t, expected, voters, "as %s sees them", id)
	}
}

func requireRemoved(t *testing.T, c *testcluster.Cluster, id, reason string) {
	t.Helper()
	select {
	case <-c.Node(id).Done():
	case <-time.After(5 * time.Second):
	}
	err := c.Stop(id)
	require.ErrorIs(t, err, raftstore.ErrRemoved)
	require.ErrorContains(t, err, "node "+id+" was "+reason)
	_, err = c.Open(t.Context(), id)
	require.ErrorIs(t, err, raftstore.ErrRemoved, "the removal must persist across a restart")
}

func getMemberFromLeader(t *testing.T, a *client.Admin, id string) client.Member {
	t.Helper()
	status, err := a.LeaderStatus(contextWithTimeout(t, 10*time.Second))
	require.NoError(t, err)
	for _, member := range status.Members {
		if member.ID == id {
			return member
		}
	}
	return client.Member{}
}

func TestSingleNodeGrowsToFiveAndShrinksToOne(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		first := c.StartFirst("n1", "n2")
		workload := startLoad(t, c.Dial("a"))
		incrementCounter(t, first.Engine(), 40)
		c.Join("n2")
		c.Join("n3")
		requireVoters(t, c, "n1", "n2", "n3")
		var joins sync.WaitGroup
		for _, id := range []string{"n4", "n5"} {
			joins.Go(func() { c.Join(id) })
		}
		joins.Wait()
		requireVoters(t, c, "n1", "n2", "n3", "n4", "n5")

		for _, id := range c.RunningIDs() {
			require.NoError(t, c.Stop(id))
			c.Restart(id)
			time.Sleep(200 * time.Millisecond)
		}
		for range 4 {
			leader := c.Leader()
			require.NoError(t, newAdmin(t, c).RemoveMember(contextWithTimeout(t, 10*time.Second), leader))
			requireRemoved(t, c, leader, "removed")
		}
		requireVoters(t, c, c.Leader())
		require.EqualValues(t, 40, readCounter(t, c.Node(c.Leader()).Engine()))
		workload.finish()
	}, raftstore.WithSnapshotThreshold(128<<10))
}

func TestReadsNeedQuorumAfterSecondVoterJoins(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.StartFirst("n1", "n2").Engine()
		incrementCounter(t, e, 1)
		c.Join("n2")
		incrementCounter(t, e, 1)
		c.Net.Isolate("n1")
		time.Sleep(leaseDuration)
		_, err := e.Counter("n").Get(contextWithTimeout(t, 100*time.Millisecond))
		require.ErrorIs(t, err, engine.ErrNotApplied)
	})
}

func TestJoinCompletesAcrossCrashes(t *testing.T) {
	var slow atomic.Bool
	slow.Store(true)
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		workload, a := startLoad(t, c.Dial("a")), newAdmin(t, c)
		incrementCounter(t, c.Node("n1").Engine(), 40)
		join := withJoin(c.Addr("n1"), c.Addr("n2"))

		c.Net.Block(c.Leader(), "n4")
		_, err := c.Open(contextWithTimeout(t, 1500*time.Millisecond), "n4", join)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		c.Net.Heal()
		_, err = c.Open(t.Context(), "n4")
		require.ErrorContains(t, err, "has not finished joining")

		c.Restart("n4", join)
		time.Sleep(500 * time.Millisecond)
		learner := getMemberFromLeader(t, a, "n4")
		require.Equal(t, client.Learner, learner.Role, "it has stored nothing yet")
		require.Greater(t, learner.Lag, uint64(40))
		c.Kill("n4")
		leader := c.Leader()
		c.Kill(leader)
		c.Restart(leader)

		slow.Store(false)
		require.NoError(t, c.Restart("n4", join).AwaitVote(contextWithTimeout(t, 10*time.Second)))
		requireVoters(t, c, "n1", "n2", "n3", "n4")
		workload.finish()
	}, raftstore.WithAppendHook(func(id string) error {
		if id == "n4" && slow.Load() {
			time.Sleep(time.Second)
		}
		return nil
	}))
}

func TestJoiningNodeMayStartBeforeItsCluster(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Net.SetAlias("localhost:7000", c.Addr("n2"), c.Addr("n1"))
		time.AfterFunc(3*time.Second, func() { c.StartFirst("n1", "n2") })
		c.Join("n2", withJoin("localhost:7000"))
		requireVoters(t, c, "n1", "n2")
	})
}

func TestInvalidJoinErrorNamesTheCause(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		join := withJoin(c.Addr("n1"))
		withID := func(id string) func(*raftstore.Config) { return func(c *raftstore.Config) { c.ID = id } }
		requireRejected := func(expected string, configure ...func(*raftstore.Config)) {
			t.Helper()
			_, err := c.Open(contextWithTimeout(t, 3*time.Second), "n4", configure...)
			require.ErrorContains(t, err, expected)
		}
		requireRejected("needs an ID", join, withID(""))
		requireRejected("has a member n2 already", join, withID("n2"))
		requireRejected("n2 already, which still runs", join, withID("n2"), withReplace)
		requireRejected("member n3 has the address", join, withAdvertise(c.Addr("n3")))
		requireRejected("cannot reach n4 at 127.0.0.1:9", join, withAdvertise("127.0.0.1:9"))
		requireRejected("connection refused", withJoin("127.0.0.1:9"))
		requireRejected("Config.Replace requires Join or Peers", withReplace)
		requireVoters(t, c, "n1", "n2", "n3")
		c.Join("n4") // the failed joins have left its data directory usable

		c.Restart("single")
		require.NoError(t, c.Stop("single"))
		_, err := c.Open(t.Context(), "single", join)
		require.ErrorContains(t, err, "holds a cluster of its own")

		c.Restart("memory", func(c *raftstore.Config) { c.Dir, c.InMemory = "", true })
		_, err = c.Open(t.Context(), "n5", withJoin(c.Addr("memory")))
		require.ErrorContains(t, err, "runs in memory")
	})
}

// A countedConn decrements a counter when it is closed.
type countedConn struct {
	net.Conn
	decrement func()
}

func (c countedConn) Close() error {
	c.decrement()
	return c.Conn.Close()
}

func TestConnectionsToRemovedMembersDoNotLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int64
		c := testcluster.Start(t, 3, func(config *raftstore.Config) {
			dial := config.Dial
			config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := dial(ctx, addr)
				if err != nil {
					return nil, err
				}
				open.Add(1)
				return countedConn{conn, sync.OnceFunc(func() { open.Add(-1) })}, nil
			}
		})
		const rounds = 12
		for range rounds {
			c.Join("temporary")
			require.NoError(t, c.Node(c.Leader()).RemoveMember(contextWithTimeout(t, 5*time.Second), "temporary"))
			requireRemoved(t, c, "temporary", "removed")
			require.NoError(t, os.RemoveAll(c.Dir("temporary")))
		}
		require.Less(t, open.Load(), int64(rounds))
	})
}

func TestLeaderRemovesItself(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		workload := startLoad(t, c.Node(followers[0]).Engine())
		require.NoError(t, c.Node(leader).RemoveMember(contextWithTimeout(t, 5*time.Second), leader))
		requireRemoved(t, c, leader, "removed")
		requireVoters(t, c, followers...)

		require.NoError(t, os.RemoveAll(c.Dir(leader)))
		c.Join(leader)
		requireVoters(t, c, c.IDs...)
		workload.finish()
	})
}

func TestChangeThatWouldLoseTheQuorumIsRejected(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers, a := c.Leader(), c.Followers(), newAdmin(t, c)
		workload, ctx := startLoad(t, c.Node(leader).Engine()), contextWithTimeout(t, time.Minute)
		node := c.Node(leader)
		c.Net.Isolate(followers[0]) // it was reachable until now
		require.ErrorIs(t, node.RemoveMember(ctx, followers[1]), raftstore.ErrQuorum)
		require.ErrorIs(t, a.RemoveMember(ctx, leader), client.ErrQuorum)
		require.ErrorIs(t, a.RemoveMember(ctx, "n9"), engine.ErrNotFound)

		require.NoError(t, a.RemoveMember(ctx, followers[0]))
		require.NoError(t, node.RemoveMember(ctx, followers[1]))
		require.ErrorIs(t, node.RemoveMember(ctx, leader), raftstore.ErrQuorum)
		require.ErrorIs(t, a.StepDown(ctx), client.ErrQuorum)
		c.Net.Heal()
		for _, id := range followers {
			requireRemoved(t, c, id, "removed")
		}
		workload.finish()
	})
}

func TestLostDiskIsReplacedUnderTheSameIDAndAddress(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Join("n4")
		c.Join("n5")
		workload, dir := startLoad(t, c.Dial("a")), c.Dir("n1")
		c.Kill("n5") // it misses both replacements
		for _, old := range []string{".initial", ".joiner"} {
			c.Kill("n1")
			require.NoError(t, os.Rename(dir, dir+old))
			require.NoError(t, c.Restart("n1", withReplace).AwaitVote(contextWithTimeout(t, 10*time.Second)))
		}
		require.NoError(t, c.Stop("n1"))
		c.Restart("n1", withReplace) // Replace now has no effect
		c.Restart("n5")
		requireVoters(t, c, "n1", "n2", "n3", "n4", "n5")

		// The quorum needs both n5, which was down, and the replacement.
		require.NoError(t, errors.Join(c.Stop("n2"), c.Stop("n3")))
		incrementCounter(t, c.Node("n5").Engine(), 1)
		c.Restart("n2")
		require.NoError(t, c.Stop("n1"))
		for _, old := range []string{".initial", ".joiner"} {
			require.NoError(t, errors.Join(os.RemoveAll(dir), os.Rename(dir+old, dir)))
			c.Restart("n1")
			requireRemoved(t, c, "n1", "replaced")
		}
		workload.finish()
	})
}

func TestWipedFirstNodeDoesNotServeAsANewCluster(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.StartFirst("n1", "n2")
		c.Join("n2")
		c.Join("n3")
		workload := startLoad(t, c.Dial("a"))
		c.Kill("n1")
		time.Sleep(20 * time.Second)
		require.NoError(t, os.RemoveAll(c.Dir("n1")))

		node := c.Restart("n1", withJoin()) // the operator has omitted --join
		time.Sleep(time.Second)
		require.ErrorContains(t, node.Err(), "expects its member n1 here")
		require.Error(t, c.Stop("n1"))
		_, err := c.Open(t.Context(), "n1")
		require.ErrorContains(t, err, "empty it and start the node with --peers or --join")

		require.NoError(t, os.RemoveAll(c.Dir("n1")))
		c.Join("n1", func(config *raftstore.Config) { config.Replace = true })
		requireVoters(t, c, "n1", "n2", "n3")
		workload.finish()
	})
}

func TestRollingReplacementOfEveryMember(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		workload := startLoad(t, c.Dial("a"))
		for _, id := range c.IDs {
			c.Kill(id)
			require.NoError(t, os.RemoveAll(c.Dir(id)))
			c.Join(id, withReplace)
		}
		requireVoters(t, c, c.IDs...)
		workload.finish()
	})
}

func TestMemberLearnsOfChangesFromASnapshot(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Leader()
		require.NoError(t, c.Stop("n3"))
		c.Join("n4")
		require.NoError(t, c.Node("n4").RemoveMember(contextWithTimeout(t, 10*time.Second), "n2"))
		requireRemoved(t, c, "n2", "removed")
		leader := c.Node(c.Leader())
		configChangeIndex := leader.Status().Applied
		fillLog(t, leader.Engine())
		incrementCounter(t, leader.Engine(), 300)
		synctest.Wait()
		first, _ := leader.GetLogBounds()
		require.Greater(t, first, configChangeIndex, "the log still has the change")

		c.Restart("n3")
		requireVoters(t, c, "n1", "n3", "n4")
		for _, id := range []string{"n1", "n4"} {
			require.NoError(t, c.Node("n3").RemoveMember(contextWithTimeout(t, 10*time.Second), id))
			requireRemoved(t, c, id, "removed")
		}
		requireVoters(t, c, "n3")
		require.EqualValues(t, 300, readCounter(t, c.Node("n3").Engine()))
	}, raftstore.WithSnapshotThreshold(1<<20))
}

func TestMembersChangeAddress(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		workload, a, ctx := startLoad(t, c.Dial("a")), newAdmin(t, c), contextWithTimeout(t, time.Minute)
		require.ErrorContains(t, a.MoveMember(ctx, "n1", "127.0.0.1:8001"), "cannot reach n1 at 127.0.0.1:8001")
		require.ErrorContains(t, a.MoveMember(ctx, "n1", c.Addr("n2")), "member n2 has the address")
		require.ErrorContains(t, a.MoveMember(ctx, "n1", "elsewhere.test:1"), "not on loopback")

		require.NoError(t, c.Stop("n1"))
		c.SetAddr("n1", "127.0.0.1:8001")
		c.Restart("n1")
		require.NoError(t, a.MoveMember(ctx, "n1", "127.0.0.1:8001"))

		// With n3 down, no leader can be elected until n1 has the new address of n2.
		require.NoError(t, errors.Join(c.Stop("n3"), c.Stop("n2")))
		c.SetAddr("n2", "127.0.0.1:8002")
		c.Restart("n2", withAdvertise("127.0.0.1:8002"))
		c.Leader()
		c.Restart("n3")
		requireVoters(t, c, "n1", "n2", "n3")
		for _, id := range c.IDs {
			member := getMemberFromLeader(t, a, id)
			require.Equal(t, c.Addr(id), member.Addr)
			require.True(t, member.Reachable, id)
		}
		workload.finish()
	})
}

func TestAllMembersChangeAddressAtOnce(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		incrementCounter(t, c.Node("n1").Engine(), 1)
		for _, id := range c.IDs {
			require.NoError(t, c.Stop(id))
			c.SetAddr(id, "127.0.0.1:800"+id[1:])
		}
		for _, id := range c.IDs {
			_, err := c.Open(t.Context(), id, withAdvertise(c.Addr(id)), withJoin(c.Addr("n1")))
			require.NoError(t, err)
		}
		require.EqualValues(t, 1, readCounter(t, c.Node("n3").Engine()))
		time.Sleep(2 * time.Second)
		for _, member := range c.Node("n2").Status().Members {
			require.Equal(t, c.Addr(member.ID), member.Addr)
		}
	})
}

func TestLeadershipTransferSkipsUnreachableMember(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		for i := range 2 {
			followers, leader := c.Followers(), c.Node(c.Leader())
			incrementCounter(t, leader.Engine(), 1)
			time.Sleep(time.Second) // so that all logs are equally long
			c.Net.Isolate(followers[i])
			start := time.Now()
			leader.StepDown()
			require.Equal(t, followers[1-i], c.Leader())
			require.Less(t, time.Since(start), 200*time.Millisecond)
			c.Net.Heal()
			time.Sleep(3 * time.Second)
		}
		before := c.Leader()
		require.NoError(t, newAdmin(t, c).StepDown(t.Context()))
		require.NotEqual(t, before, c.Leader())
	})
}

func TestStatusShowsRolesReachabilityAndLag(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		time.Sleep(200 * time.Millisecond)
		require.NoError(t, c.Stop(followers[0]))
		incrementCounter(t, e, 20)
		time.Sleep(500 * time.Millisecond)

		status, err := c.Node(followers[1]).LeaderStatus(t.Context())
		require.NoError(t, err)
		require.Equal(t, leader, status.ID)
		require.ElementsMatch(t, []raftstore.Member{
			{ID: leader, Addr: c.Addr(leader), Role: raftstore.Leader, Reachable: true},
			{ID: followers[0], Addr: c.Addr(followers[0]), Role: raftstore.Follower, Lag: 20},
			{ID: followers[1], Addr: c.Addr(followers[1]), Role: raftstore.Follower, Reachable: true},
		}, status.Members)

		c.Kill(followers[1])
		_, err = c.Node(leader).LeaderStatus(contextWithTimeout(t, 3*time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "has no known leader")
	})
}

func TestReplacementRetriesWhileAVoterIsBrieflyUnreachable(t *testing.T) {
	var isFailing atomic.Bool
	var voterAddr atomic.Value
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, voter, wiped := c.Leader(), c.Followers()[0], c.Followers()[1]
		require.NoError(t, c.Stop(wiped))
		require.NoError(t, os.RemoveAll(c.Dir(wiped)))
		voterAddr.Store(c.Addr(voter))
		isFailing.Store(true)
		c.Net.Reset(voter)
		time.AfterFunc(100*time.Millisecond, func() { isFailing.Store(false) })
		node, err := c.Open(t.Context(), wiped, func(config *raftstore.Config) { config.Join = []string{c.Addr(leader)} })
		require.NoError(t, err)
		require.NoError(t, node.AwaitVote(t.Context()))
	}, func(config *raftstore.Config) {
		dial := config.Dial
		config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			if isFailing.Load() && voterAddr.Load() == addr {
				return nil, io.ErrUnexpectedEOF
			}
			return dial(ctx, addr)
		}
	})
}
