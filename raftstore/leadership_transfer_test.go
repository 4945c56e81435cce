package raftstore_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
)

// startSlowAppend returns while the leader sends both followers an entry that takes 1.7 s.
func startSlowAppend(t *testing.T, c *testcluster.Cluster, writers *sync.WaitGroup) {
	leader := c.Leader()
	for _, follower := range c.Followers() {
		c.Net.LimitBandwidth(leader, follower, testnet.Bandwidth{BitsPerSecond: 5e6})
	}
	keys := engine.NewKeys(c.Dial("writer"), engine.String())
	writers.Go(func() {
		assert.NoError(t, keys.Set(contextWithTimeout(t, 30*time.Second), "large", strings.Repeat("x", 1<<20), engine.Forever))
	})
	time.Sleep(10 * time.Millisecond)
}

// This is hashicorp/raft issue 696. Only the old leader can win the election, as the
// followers cannot reach each other and lack its last entry.
func TestReelectedLeaderServesAfterInterruptedTransfers(t *testing.T) {
	for name, startTransfer := range map[string]func(*testing.T, *testcluster.Cluster, string){
		"step-down": func(_ *testing.T, c *testcluster.Cluster, leader string) { c.Node(leader).StepDown() },
		"removal": func(t *testing.T, c *testcluster.Cluster, leader string) {
			assert.Error(t, c.Node(leader).RemoveMember(contextWithTimeout(t, 100*time.Millisecond), leader))
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				leader, followers := c.Leader(), c.Followers()
				incrementCounter(t, c.Node(leader).Engine(), 1)
				c.Net.Block(followers[0], followers[1])
				c.Net.Block(followers[1], followers[0])
				var callers sync.WaitGroup
				defer callers.Wait()
				startSlowAppend(t, c, &callers)
				c.Net.Block(leader, followers[1]) // so that every transfer has the same target
				for range 2 {
					callers.Go(func() { startTransfer(t, c, leader) })
					time.Sleep(450 * time.Millisecond)
				}
				c.Net.Isolate(leader)
				time.Sleep(3 * time.Second)
				c.Net.Reset(leader)
				c.Net.Rejoin(leader)
				require.Equal(t, leader, c.Leader())
				c.Net.Heal()
				require.EqualValues(t, 2, incrementCounter(t, c.Node(leader).Engine(), 1))
			})
		})
	}
}

func TestConcurrentStepDownsTransferLeadershipOnce(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		node := c.Node(c.Leader())
		incrementCounter(t, node.Engine(), 1)
		term := node.Status().Term
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(node.StepDown)
		}
		callers.Wait()
		incrementCounter(t, node.Engine(), 1)
		require.NotEqual(t, node.Status().ID, c.Leader())
		require.Equal(t, term+1, node.Status().Term)
	})
}

func TestCloseDuringSlowAppendKeepsLeases(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		lease, err := c.Dial("holder").Lock("held").Acquire(t.Context())
		require.NoError(t, err)
		var callers sync.WaitGroup
		startSlowAppend(t, c, &callers)
		leader, start := c.Leader(), time.Now()
		callers.Go(c.Node(leader).StepDown)
		require.NoError(t, c.Stop(leader))
		require.Less(t, time.Since(start), 3*time.Second)
		callers.Wait()
		time.Sleep(15 * time.Second)
		require.NoError(t, lease.Release())
	})
}
