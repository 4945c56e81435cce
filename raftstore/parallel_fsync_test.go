package raftstore_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// withSlowDisk delays each log append by delay on the nodes for which isSlow returns true.
func withSlowDisk(delay time.Duration, isSlow func(id string) bool) func(*raftstore.Config) {
	return raftstore.WithAppendHook(func(id string) error {
		if isSlow(id) {
			time.Sleep(delay)
		}
		return nil
	})
}

func TestLeaderFsyncsInParallelWithFollowers(t *testing.T) {
	var slow atomic.Bool
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.Dial("a")
		incrementCounter(t, e, 1)
		time.Sleep(time.Second)
		slow.Store(true)
		start := time.Now()
		incrementCounter(t, e, 1)
		require.Equal(t, 100*time.Millisecond, time.Since(start))
		slow.Store(false)
	}, withSlowDisk(100*time.Millisecond, func(string) bool { return slow.Load() }))
}

// hashicorp/raft considers the entry committed while only one of the three disks has it.
func TestNoNodeAppliesAnEntryBeforeTheLeaderFsync(t *testing.T) {
	var slow atomic.Value
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers, e := c.Leader(), c.Followers(), c.Dial("a")
		incrementCounter(t, e, 1)
		require.NoError(t, c.Stop(followers[0]))
		time.Sleep(500 * time.Millisecond)
		before := c.Node(leader).Status().Applied

		slow.Store(leader)
		start := time.Now()
		time.AfterFunc(900*time.Millisecond, func() {
			assert.Equal(t, before, c.Node(leader).Status().Applied)
			assert.Equal(t, before, c.Node(followers[1]).Status().Applied)
			slow.Store("")
		})
		incrementCounter(t, e, 1)
		require.Equal(t, time.Second, time.Since(start))
	}, withSlowDisk(time.Second, func(id string) bool { return slow.Load() == id }))
}

func TestThrottledFollowerCompletesQuorumWhenTheOtherStalls(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e := c.Dial("a")
		for _, follower := range c.Followers() {
			incrementCounter(t, e, 50)
			time.Sleep(time.Second)
			incrementCounter(t, e, 5)
			c.Net.Isolate(follower)
			_, err := e.Counter("n").Add(contextWithTimeout(t, 20*time.Millisecond), 1)
			require.NoError(t, err)
			c.Net.Heal()
		}
	})
}
