package raftstore_test

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// copyDataDirectories stops nodes ids, copies their data directories and restarts
// them. The function that it returns kills them and restores the copies.
func copyDataDirectories(t *testing.T, c *testcluster.Cluster, ids ...string) (rollBack func()) {
	for _, id := range ids {
		require.NoError(t, c.Stop(id))
		require.NoError(t, os.CopyFS(c.Dir(id)+".copy", os.DirFS(c.Dir(id))))
		c.Restart(id)
	}
	return func() {
		for _, id := range ids {
			c.Net.Isolate(id)
		}
		for _, id := range ids {
			c.Kill(id)
			require.NoError(t, errors.Join(os.RemoveAll(c.Dir(id)), os.Rename(c.Dir(id)+".copy", c.Dir(id))))
		}
	}
}

func TestClientsRejectARolledBackCluster(t *testing.T) {
	for name, test := range map[string]struct {
		ids          []string
		restartCount int // between the copy and the rollback
	}{
		"single node, same term":      {[]string{"n1"}, 0},
		"single node, earlier term":   {[]string{"n1"}, 2},
		"three members":               {[]string{"n1", "n2", "n3"}, 0},
		"three members, earlier term": {[]string{"n1", "n2", "n3"}, 6},
	} {
		t.Run(name, func(t *testing.T) {
			runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				for _, id := range test.ids {
					c.Restart(id, withPeers(c, test.ids...))
				}
				c.Leader()
				holder, logs := dialSingleAddr(c, "holder", "n1")
				idle, _ := dialSingleAddr(c, "idle", "n1")
				rollBack := copyDataDirectories(t, c, test.ids...)
				for range test.restartCount {
					leader := c.Leader()
					require.NoError(t, c.Stop(leader))
					c.Restart(leader)
				}
				incrementCounter(t, holder, 50)
				time.Sleep(time.Second)
				lease, err := holder.Lock("l").Acquire(t.Context())
				require.NoError(t, err)

				rollBack()
				for _, id := range test.ids {
					c.Restart(id)
				}
				leaderNode := c.Node(c.Leader())
				require.EqualValues(t, 100, incrementCounter(t, leaderNode.Engine(), 100), "its log is longer than the lost one")
				require.Greater(t, acquireFencingToken(t, leaderNode), lease.Token())
				requireUnavailable(t, holder)
				requireUnavailable(t, idle)
				require.Error(t, lease.Context().Err())
				require.Contains(t, logs.String(), "an older copy")

				for range 8 { // a later term must not hide the rollback either
					leader := c.Leader()
					require.NoError(t, c.Stop(leader))
					c.Restart(leader)
					incrementCounter(t, c.Node(c.Leader()).Engine(), 1)
				}
				requireUnavailable(t, holder)
			})
		})
	}
}

func TestHolderLosesItsLeaseAsSoonAsItSeesARollback(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Restart("n1")
		e := c.Dial("a")
		incrementCounter(t, e, 1) // so that the copy has its session
		rollBack := copyDataDirectories(t, c, "n1")
		lease, err := e.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		rollBack()
		c.Restart("n1")
		time.Sleep(1200 * time.Millisecond)
		require.ErrorIs(t, context.Cause(lease.Context()), engine.ErrNotHeld)
	})
}

func TestRolledBackFollowerElectsNoLeaderThatLacksCommittedEntries(t *testing.T) {
	var slowID atomic.Value
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		lagging, rolledBack := followers[0], followers[1]
		rollBack := copyDataDirectories(t, c, rolledBack)
		incrementCounter(t, c.Node(leader).Engine(), 1)
		time.Sleep(time.Second)
		c.Kill(lagging)
		incrementCounter(t, c.Node(leader).Engine(), 200)

		// The leader reaches the rolled-back follower, and dies before that has caught up.
		rollBack()
		slowID.Store(rolledBack)
		c.Restart(rolledBack)
		require.Equal(t, leader, c.Leader())
		time.Sleep(150 * time.Millisecond)
		c.Kill(leader)
		slowID.Store("")
		c.Restart(lagging)
		requireUnavailable(t, c.Node(lagging).Engine())

		c.Restart(leader)
		require.EqualValues(t, 201, readCounter(t, c.Node(lagging).Engine()))
	}, raftstore.WithAppendHook(func(id string) error {
		if slowID.Load() == id {
			time.Sleep(200 * time.Millisecond)
		}
		return nil
	}))
}

func TestCopyFromBeforeTheClusterGrewDoesNotServe(t *testing.T) {
	for name, isPartitioned := range map[string]bool{"seeds reachable": false, "seeds reachable later": true} {
		t.Run(name, func(t *testing.T) {
			runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				c.StartFirst("n1", "n2")
				rollBack := copyDataDirectories(t, c, "n1")
				c.Join("n2")
				e := c.Join("n3").Engine()
				incrementCounter(t, e, 1)
				rollBack()
				if isPartitioned {
					c.Net.Isolate("n1")
					node := c.Restart("n1")
					c.Net.Heal()
					waitForFailure(t, node)
					require.ErrorContains(t, c.Stop("n1"), "a second copy of a cluster")
				}
				_, err := c.Reopen(t.Context(), "n1")
				require.ErrorContains(t, err, "a second copy of a cluster")

				require.NoError(t, os.RemoveAll(c.Dir("n1")))
				require.EqualValues(t, 1, readCounter(t, c.Restart("n1").Engine()))
			})
		})
	}
}

// The rolled-back follower and the lagging one are a majority without the write.
func TestMemberStopsIfALeaderContradictsItsCommittedEntries(t *testing.T) {
	for name, isCompacted := range map[string]bool{"in its log": false, "in its snapshot": true} {
		t.Run(name, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				leader, followers := c.Leader(), c.Followers()
				incrementCounter(t, c.Node(leader).Engine(), 1)
				time.Sleep(time.Second)
				rollBack := copyDataDirectories(t, c, followers[0])
				c.Kill(followers[1])
				incrementCounter(t, c.Node(leader).Engine(), 1)
				if isCompacted {
					require.NoError(t, c.Node(leader).TakeSnapshot())
				}
				c.Net.Isolate(leader)
				rollBack()
				c.Restart(followers[0])
				require.EqualValues(t, 11, incrementCounter(t, c.Restart(followers[1]).Engine(), 10))

				c.Net.Heal()
				waitForFailure(t, c.Node(leader))
				require.ErrorContains(t, c.Stop(leader), "contradicts committed entry")
				_, err := c.Reopen(t.Context(), leader)
				require.ErrorContains(t, err, "a second copy of a cluster")
			})
		})
	}
}
