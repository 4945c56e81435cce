package raftstore_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/raftstore"
)

// limitAllBandwidth gives each ordered pair of hosts its own bandwidth limit.
func limitAllBandwidth(c *testcluster.Cluster, bandwidth testnet.Bandwidth, clientHosts ...string) {
	hosts := slices.Concat(clientHosts, c.IDs)
	for _, from := range hosts {
		for _, to := range hosts {
			c.Net.LimitBandwidth(from, to, bandwidth)
		}
	}
}

// acquireLeases takes a lock on every running member and on a remote client. The returned
// function fails the test if a lease was lost or an election took place since.
func acquireLeases(t *testing.T, c *testcluster.Cluster) (requireUndisturbed func()) {
	holders := []*engine.Engine{c.Dial("holder")}
	for _, id := range c.RunningIDs() {
		holders = append(holders, c.Node(id).Engine())
	}
	var leases []*engine.Lease
	for i, holder := range holders {
		lease, err := holder.Lock(fmt.Sprint("held", i)).Acquire(t.Context())
		require.NoError(t, err)
		leases = append(leases, lease)
	}
	term := c.Node(c.Leader()).Status().Term
	return func() {
		t.Helper()
		time.Sleep(10 * time.Second)
		for i, lease := range leases {
			require.NoError(t, lease.Release(), "holder %d", i)
		}
		require.Equal(t, term, c.Node(c.Leader()).Status().Term)
	}
}

func TestLargestValueCommitsAtLowBandwidth(t *testing.T) {
	for _, queueDelay := range []time.Duration{0, time.Second} {
		for _, writerMode := range []string{"leader", "follower", "remote"} {
			t.Run(fmt.Sprint(writerMode, " with a queue of ", queueDelay), func(t *testing.T) {
				runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
					writer := map[string]*engine.Engine{
						"leader": c.Node(c.Leader()).Engine(), "follower": c.Node(c.Followers()[0]).Engine(), "remote": c.Dial("writer"),
					}[writerMode]
					requireUndisturbed := acquireLeases(t, c)
					limitAllBandwidth(c, testnet.Bandwidth{BitsPerSecond: 10e6, QueueDelay: queueDelay}, "writer", "holder")
					keys, value := engine.NewKeys(writer, engine.String()), strings.Repeat("x", engine.MaxValue)
					for range 3 {
						require.NoError(t, keys.Set(contextWithTimeout(t, 10*time.Second), "large", value, engine.Forever))
					}
					stored, _, err := keys.Get(contextWithTimeout(t, 10*time.Second), "large")
					require.NoError(t, err)
					require.Len(t, stored, len(value))
					requireUndisturbed()
				})
			})
		}
	}
}

func TestLargestValueCommitsOverSharedUplink(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		requireUndisturbed := acquireLeases(t, c)
		time.Sleep(2400 * time.Millisecond) // so that the keep-alives wait for the whole append
		c.Net.LimitBandwidth(c.Leader(), testnet.AnyHost, testnet.Bandwidth{BitsPerSecond: 10e6, QueueDelay: 100 * time.Millisecond})
		keys := engine.NewKeys(c.Dial("writer"), engine.String())
		require.NoError(t, keys.Set(contextWithTimeout(t, 10*time.Second), "large", strings.Repeat("x", engine.MaxValue), engine.Forever))
		requireUndisturbed()
	})
}

func TestSnapshotInstallsAtLowBandwidth(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, lagging := c.Leader(), c.Followers()[0]
		require.NoError(t, c.Stop(lagging))
		e := c.Node(leader).Engine()
		require.NoError(t, engine.NewKeys(e, engine.String()).Set(t.Context(), "large", strings.Repeat("x", 1<<20), engine.Forever))
		incrementCounter(t, e, 200)
		require.NoError(t, c.Node(leader).TakeSnapshot())
		firstIndex, lastIndex := c.Node(leader).GetLogBounds()
		require.Greater(t, firstIndex, uint64(10), "the log must not suffice for the follower")

		requireUndisturbed := acquireLeases(t, c)
		c.Net.LimitBandwidth(leader, lagging, testnet.Bandwidth{BitsPerSecond: 400e3})
		c.Restart(lagging)
		time.Sleep(30 * time.Second) // 1 MiB takes 21 s
		require.GreaterOrEqual(t, c.Node(lagging).Status().Applied, lastIndex)
		requireUndisturbed()
	}, raftstore.WithSnapshotThreshold(64<<10), raftstore.WithFS(vfs.OS{}))
}

// The reply is one frame, which takes 42 s.
func TestLargestValueIsReadOverSlowClientConnection(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		value := strings.Repeat("x", engine.MaxValue)
		require.NoError(t, engine.NewKeys(c.Node(c.Leader()).Engine(), engine.String()).Set(t.Context(), "large", value, engine.Forever))
		c.Net.LimitBandwidth(c.Leader(), "reader", testnet.Bandwidth{BitsPerSecond: 800e3})
		stored, _, err := engine.NewKeys(c.Dial("reader"), engine.String()).Get(contextWithTimeout(t, time.Minute), "large")
		require.NoError(t, err)
		require.Len(t, stored, len(value))
	})
}

func TestElectionTimeoutIsConfigurable(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		requireUndisturbed, leader := acquireLeases(t, c), c.Leader()
		c.Net.Isolate(leader)
		time.Sleep(1800 * time.Millisecond)
		c.Net.Rejoin(leader)
		requireUndisturbed()

		for _, invalid := range []time.Duration{-time.Second, time.Millisecond, time.Hour} {
			_, err := raftstore.Open(t.Context(), raftstore.Config{Dir: t.TempDir(), ElectionTimeout: invalid})
			require.ErrorIs(t, err, engine.ErrInvalid)
		}
	}, func(c *raftstore.Config) { c.ElectionTimeout = 2 * time.Second })
}

func TestFailoverIsFastAgainAfterSlowTransfer(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, follower := c.Leader(), c.Node(c.Followers()[0])
		limitAllBandwidth(c, testnet.Bandwidth{BitsPerSecond: 10e6})
		keys := engine.NewKeys(c.Node(leader).Engine(), engine.String())
		require.NoError(t, keys.Set(contextWithTimeout(t, 10*time.Second), "large", strings.Repeat("x", engine.MaxValue), engine.Forever))
		time.Sleep(4 * time.Second)
		c.Net.Isolate(leader)
		time.Sleep(1200 * time.Millisecond) // Raft checks a 400 ms timeout every 400 to 800 ms
		require.NotEqual(t, leader, follower.Status().Leader)
	})
}

// Two round trips of a keep-alive take longer than the session timeout.
func TestLeaseSurvivesSlowCommits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var slow atomic.Bool
		c := testcluster.Start(t, 1, withSlowDisk(3*time.Second, func(string) bool { return slow.Load() }))
		requireUndisturbed := acquireLeases(t, c)
		slow.Store(true)
		for ctx := contextWithTimeout(t, 40*time.Second); ctx.Err() == nil; {
			_, _ = c.Node("n1").Engine().Counter("n").Add(ctx, 1) // it only keeps an entry in flight
		}
		slow.Store(false)
		requireUndisturbed()
	})
}
