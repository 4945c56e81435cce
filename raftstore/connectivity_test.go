package raftstore_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func TestFollowerPartitionedFromTheLeaderOnlyKeepsItsLeases(t *testing.T) {
	for name, directions := range map[string][2]bool{"both directions": {true, true}, "outbound": {true, false}, "inbound": {false, true}} {
		t.Run(name, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				leader, follower := c.Leader(), c.Followers()[0]
				workload := startLoad(t, c.Node(follower).Engine())
				if directions[0] {
					c.Net.Block(follower, leader)
				}
				if directions[1] {
					c.Net.Block(leader, follower)
				}
				time.Sleep(30 * time.Second)
				require.Greater(t, workload.acknowledged.Load(), int64(1000))
				c.Net.Heal()
				time.Sleep(3 * time.Second)
				workload.finish()
			})
		})
	}
}

func TestMemberIsReadyOnlyOnceItHasCaughtUp(t *testing.T) {
	var slowID atomic.Value
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, follower := c.Node(c.Leader()), c.Followers()[0]
		require.NoError(t, c.Stop(follower))
		incrementCounter(t, leader.Engine(), 168)
		slowID.Store(follower)
		node := c.Restart(follower)
		require.EqualValues(t, 168, readCounter(t, node.Engine()), "its calls are served by the leader")
		require.ErrorContains(t, node.Ready(t.Context()), "the node has applied")

		slowID.Store("")
		time.Sleep(time.Second)
		require.NoError(t, node.Ready(t.Context()))

		// After a restart, a snapshot alone can bring it up to date.
		require.NoError(t, errors.Join(node.TakeSnapshot(), c.Stop(follower)))
		require.NoError(t, c.Restart(follower).Ready(t.Context()))
	}, raftstore.WithAppendHook(func(id string) error {
		if slowID.Load() == id {
			time.Sleep(350 * time.Millisecond)
		}
		return nil
	}))
}

func TestMembersExchangeAddresses(t *testing.T) {
	for name, test := range map[string]struct {
		ids       []string // each takes the next one's address
		configure func(c *testcluster.Cluster, id string) func(*raftstore.Config)
	}{
		"swap by Advertise":     {[]string{"n1", "n2"}, func(c *testcluster.Cluster, id string) func(*raftstore.Config) { return withAdvertise(c.Addr(id)) }},
		"rotation by Advertise": {[]string{"n1", "n2", "n3"}, func(c *testcluster.Cluster, id string) func(*raftstore.Config) { return withAdvertise(c.Addr(id)) }},
		"swap by Peers":         {[]string{"n1", "n2"}, func(c *testcluster.Cluster, _ string) func(*raftstore.Config) { return withPeers(c, c.IDs...) }},
		"swap by MoveMember":    {[]string{"n1", "n2"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				incrementCounter(t, c.Node("n1").Engine(), 1)
				var addrs []string
				for _, id := range test.ids {
					require.NoError(t, c.Stop(id))
					addrs = append(addrs, c.Addr(id))
				}
				for i, id := range test.ids {
					c.SetAddr(id, addrs[(i+1)%len(addrs)])
				}
				for _, id := range test.ids {
					if test.configure != nil {
						c.Restart(id, test.configure(c, id))
					} else {
						c.Restart(id)
					}
				}
				if test.configure == nil {
					for _, id := range test.ids {
						require.NoError(t, newAdmin(t, c).MoveMember(contextWithTimeout(t, 20*time.Second), id, c.Addr(id)))
					}
				}
				time.Sleep(15 * time.Second)
				for _, id := range c.IDs {
					for _, member := range c.Node(id).Status().Members {
						require.Equal(t, c.Addr(member.ID), member.Addr, "%s, as %s sees it", member.ID, id)
					}
					require.NoError(t, c.Node(id).Ready(t.Context()))
				}
			})
		})
	}
}

// A delayedConn delays each write, to simulate high network latency.
type delayedConn struct{ net.Conn }

func (c delayedConn) Write(p []byte) (int, error) {
	time.Sleep(40 * time.Millisecond)
	return c.Conn.Write(p)
}

func TestHighLatencyLearnerIsPromotedUnderLoad(t *testing.T) {
	const learnerAddr = "127.0.0.1:7424"
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		ctx, cancel := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer cancel()
		counter := c.Node(c.Leader()).Engine().Counter("n")
		writer.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) { // 20 entries per round trip
				_, _ = counter.Add(ctx, 1)
			}
		})
		require.Equal(t, learnerAddr, c.Addr("n4"))
		require.NoError(t, c.Restart("n4", withJoin(c.Addr("n1"))).AwaitVote(contextWithTimeout(t, 5*time.Second)))
	}, func(config *raftstore.Config) {
		dial := config.Dial
		config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := dial(ctx, addr)
			if err == nil && addr == learnerAddr {
				conn = delayedConn{conn}
			}
			return conn, err
		}
	})
}
