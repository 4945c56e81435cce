package raftstore_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// withPeers lists the nodes with the given IDs in Config.Peers.
func withPeers(c *testcluster.Cluster, ids ...string) func(*raftstore.Config) {
	peers := map[string]string{}
	for _, id := range ids {
		peers[id] = c.Addr(id)
	}
	return func(config *raftstore.Config) { config.Peers, config.Join = peers, nil }
}

func withLog(logs *syncBuffer) func(*raftstore.Config) {
	return func(config *raftstore.Config) { config.Logger = slog.New(slog.NewTextHandler(logs, nil)) }
}

func wipeNode(t *testing.T, c *testcluster.Cluster, id string) {
	c.Kill(id)
	require.NoError(t, os.RemoveAll(c.Dir(id)))
}

func TestBootstrapWaitsForEveryPeer(t *testing.T) {
	for _, order := range [][]string{{"n1", "n2", "n3"}, {"n3", "n2", "n1"}, {"n1", "n3", "n2"}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				var logs syncBuffer
				peers := withPeers(c, order...)
				first := c.Restart(order[0], peers, withLog(&logs))
				c.Restart(order[1], peers)
				requireUnavailable(t, first.Engine())
				require.Contains(t, logs.String(), "peer "+order[2])

				require.NoError(t, c.Stop(order[1])) // a restart before the bootstrap changes nothing
				c.Restart(order[1], peers)
				c.Restart(order[2], peers)
				incrementCounter(t, first.Engine(), 1)
				requireVoters(t, c, "n1", "n2", "n3")
			})
		})
	}
}

func TestEqualPeersGiveDifferentClusterIDs(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		require.NotEqual(t, c.Node("n1").Status().Cluster, testcluster.Start(t, 3).Node("n1").Status().Cluster)
	})
}

func TestDifferentPeersDoNotBootstrap(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		var logs syncBuffer
		c.Restart("n1", withPeers(c, "n1", "n2", "n3"), withLog(&logs))
		c.Restart("n2", withPeers(c, "n2", "n3"))
		c.Restart("n3", withPeers(c, "n1", "n2", "n3"))
		for _, id := range c.RunningIDs() {
			requireUnavailable(t, c.Node(id).Engine())
		}
		require.Contains(t, logs.String(), "peer n2: it was given different peers")
	})
}

func TestClusterSurvivesTheLossOfItsCreatorBeforeTheFirstElection(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		require.Empty(t, c.Node("n1").Status().Leader)
		wipeNode(t, c, "n1")
		incrementCounter(t, c.Node("n2").Engine(), 1)
		require.EqualValues(t, 1, readCounter(t, c.Restart("n1").Engine()))
	})
}

func TestWipedMemberRejoinsWithItsOriginalConfig(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Join("n4")
		workload := startLoad(t, c.Dial("a"))
		for _, id := range []string{"n1", "n2", "n3", "n4", "n1"} {
			wipeNode(t, c, id)
			require.NoError(t, c.Restart(id).AwaitVote(contextWithTimeout(t, 10*time.Second)))
			requireVoters(t, c, "n1", "n2", "n3", "n4")
		}
		workload.finish()
	})
}

func TestEmptyNodeNeverReplacesAReachableMember(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		var logs syncBuffer
		duplicate := c.Restart("duplicate", withPeers(c, c.IDs...), withLog(&logs), withAdvertise(c.Addr("duplicate")), func(config *raftstore.Config) { config.ID = "n2" })
		requireUnavailable(t, duplicate.Engine())
		require.Contains(t, logs.String(), "n2 already, which still runs")
		incrementCounter(t, c.Node("n2").Engine(), 1)
	})
}

func TestWipedMajorityWaitsForRecovery(t *testing.T) {
	for _, survivor := range []string{"n1", "n3"} {
		t.Run(survivor, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				incrementCounter(t, c.Node(survivor).Engine(), 3)
				time.Sleep(time.Second)
				c.Kill(survivor)
				var logs syncBuffer
				wiped := c.RunningIDs()
				for _, id := range wiped {
					wipeNode(t, c, id)
				}
				for _, id := range wiped {
					c.Restart(id, withLog(&logs))
				}
				requireUnavailable(t, c.Node(wiped[0]).Engine())
				require.Regexp(t, "peer "+survivor+".*tenon recover", logs.String())

				c.Restart(survivor)
				requireUnavailable(t, c.Node(wiped[0]).Engine())
				require.Regexp(t, "has no known leader.*tenon recover", logs.String())

				require.NoError(t, c.Stop(survivor))
				_, err := raftstore.Recover(t.Context(), raftstore.RecoverConfig{Dir: c.Dir(survivor)})
				require.NoError(t, err)
				c.Restart(survivor)
				for _, id := range wiped {
					require.NoError(t, c.Node(id).AwaitVote(contextWithTimeout(t, 10*time.Second)))
					require.EqualValues(t, 3, readCounter(t, c.Node(id).Engine()))
				}
			})
		})
	}
}

func TestWipedPeersFindMembersThatTheyDoNotList(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		peers := withPeers(c, "n1", "n2")
		c.Restart("n1", peers)
		c.Restart("n2", peers)
		incrementCounter(t, c.Join("n3").Engine(), 1)
		c.Join("n4")
		c.Join("n5")
		wipeNode(t, c, "n1")
		wipeNode(t, c, "n2")
		c.Restart("n1", peers)
		time.Sleep(time.Second)
		require.EqualValues(t, 1, readCounter(t, c.Restart("n2", peers).Engine()))
	})
}

func TestSingleNodeGrowsOnlyWithSeedsAndThenNeedsThem(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		incrementCounter(t, c.Restart("n1").Engine(), 2)
		_, err := c.Open(contextWithTimeout(t, 10*time.Second), "n2", withJoin(c.Addr("n1")))
		require.ErrorIs(t, err, engine.ErrInvalid)
		require.ErrorContains(t, err, "node n1 accepts no other members; start it with --peers or --join")

		// The same Peers serve the node that has the data and those that do not.
		peers := withPeers(c, "n1", "n2", "n3")
		require.NoError(t, c.Stop("n1"))
		c.Restart("n2", peers)
		c.Restart("n3", peers)
		c.Restart("n1", peers)
		require.NoError(t, errors.Join(c.Node("n2").AwaitVote(contextWithTimeout(t, 10*time.Second)), c.Node("n3").AwaitVote(contextWithTimeout(t, 10*time.Second))))
		lease, err := c.Node("n2").Engine().Lock("l").Acquire(t.Context())
		require.NoError(t, err)

		require.NoError(t, c.Stop("n1"))
		_, err = c.Open(t.Context(), "n1")
		require.ErrorContains(t, err, "it belongs to a cluster of 3 members; start it with --peers or --join")

		require.NoError(t, os.RemoveAll(c.Dir("n1")))
		c.Net.Isolate("n1")
		wiped := c.Restart("n1", peers)
		requireUnavailable(t, wiped.Engine())
		c.Net.Heal()
		_, acquired, err := wiped.Engine().Lock("l").TryAcquire(contextWithTimeout(t, 10*time.Second))
		require.NoError(t, err)
		require.False(t, acquired)
		require.EqualValues(t, 2, readCounter(t, wiped.Engine()))
		require.NoError(t, lease.Release())
	})
}

func TestLongerPeersListAddsMembers(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		workload, ids := startLoad(t, c.Dial("a")), []string{"n1", "n2", "n3", "n4", "n5"}
		for _, id := range []string{"n5", "n4", "n3", "n2", "n1"} {
			require.NoError(t, c.Stop(id))
			require.NoError(t, c.Restart(id, withPeers(c, ids...)).AwaitVote(contextWithTimeout(t, 10*time.Second)))
		}
		requireVoters(t, c, ids...)
		workload.finish()
	})
}
