package raftstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// leaseDuration is the longest that a leader lease outlasts the last acknowledged heartbeat.
const leaseDuration = 350 * time.Millisecond

func withQuorumReads(c *raftstore.Config) { c.QuorumReads = true }

// tryReadCounter reads the counter "n", and returns false unless that takes no time.
func tryReadCounter(t *testing.T, e *engine.Engine) (int64, bool) {
	value, err := e.Counter("n").Get(contextWithTimeout(t, time.Microsecond))
	if err != nil {
		require.ErrorIs(t, err, engine.ErrNotApplied)
	}
	return value, err == nil
}

func TestIsolatedLeaderReadsUntilItsLeaseExpires(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader := c.Leader()
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		c.Net.Isolate(leader)
		time.Sleep(leaseDuration - time.Millisecond)
		value, ok := tryReadCounter(t, e)
		require.True(t, ok)
		require.EqualValues(t, 1, value)

		time.Sleep(time.Millisecond)
		_, ok = tryReadCounter(t, e)
		require.False(t, ok)
		require.Equal(t, leader, c.Node(leader).Status().Leader, "the node has yet to step down")
	})
}

func TestLeaseFollowsTheVotersElectionTimeout(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		for _, id := range followers {
			require.NoError(t, c.Stop(id))
			c.Restart(id, func(config *raftstore.Config) { config.ElectionTimeout = 200 * time.Millisecond })
			time.Sleep(time.Second)
		}
		require.Equal(t, leader, c.Leader())
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		c.Net.Isolate(leader)
		time.Sleep(leaseDuration / 2)
		_, ok := tryReadCounter(t, e)
		require.False(t, ok)
	})
}

func TestMinorityDoesNotExtendTheLeaseAfterMembersJoin(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		c.Join("n4")
		c.Join("n5")
		e := c.Node(leader).Engine()
		incrementCounter(t, e, 1)
		for _, id := range append(followers, "n4") { // n5 and the leader are a minority
			c.Net.Isolate(id)
		}
		time.Sleep(leaseDuration)
		_, ok := tryReadCounter(t, e)
		require.False(t, ok)
	})
}
