package raftstore_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func TestStatsCountEachCallOnce(t *testing.T) {
	testcluster.ForEachMode(t, 0, func(t *testing.T, mode testcluster.Mode) {
		if mode.Cluster == nil {
			return // there is no node to query
		}
		ctx, keys := t.Context(), engine.NewKeys(mode.B, engine.String())
		for range 3 {
			require.NoError(t, keys.Set(ctx, "k", "text", engine.Forever))
		}
		_, err := mode.B.Counter("k").Add(ctx, 1)
		require.ErrorIs(t, err, engine.ErrWrongType)
		_, err = mode.B.Filter("absent").Contains(ctx, "k")
		require.ErrorIs(t, err, engine.ErrNotFound)
		synctest.Wait()

		stats := mode.Cluster.Node(mode.Cluster.Leader()).Stats()
		assert.Subset(t, stats.Operations, []raftstore.OperationStats{
			{Name: "key_set", Calls: 3, Errors: map[string]uint64{}},
			{Name: "key_add", Calls: 1, Errors: map[string]uint64{"wrong_type": 1}},
			{Name: "filter_contains", Calls: 1, Errors: map[string]uint64{"not_found": 1}},
		})
		var calls uint64
		for _, op := range stats.Operations {
			calls += op.Calls
		}
		assert.Equal(t, calls-1, stats.Latency.Count, "the read needs no batch")
		assert.EqualValues(t, 1, stats.ReadLeases.LeaderReads)
		assert.EqualValues(t, calls-1, stats.BatchSize.Sum, "all but the read")
		for _, id := range mode.Cluster.Followers() {
			follower := mode.Cluster.Node(id).Stats()
			assert.Empty(t, follower.Operations)
			assert.Positive(t, follower.SyncTime.Count)
		}
	})
}

func TestStatsOfASingleNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		node, err := raftstore.Open(ctx, raftstore.Config{Dir: t.TempDir()})
		require.NoError(t, err)
		defer node.Close()
		e := node.Engine()

		lease, err := e.Lock("sku").WithLabel("first").Acquire(ctx)
		require.NoError(t, err)
		go func() { _, _ = e.Lock("sku").WithLabel("second").Acquire(ctx) }() // until the node closes
		queue := engine.NewQueue(e, "orders", engine.String())
		for _, id := range []string{"a", "b", "c"} {
			_, err = queue.Offer(ctx, id, "payload", 0)
			require.NoError(t, err)
		}
		deliveries, err := queue.TakeBatch(ctx, 2, time.Hour)
		require.NoError(t, err)
		require.NoError(t, deliveries[0].Bury(ctx, "poison"))
		_, err = e.Filter("absent").Contains(ctx, "k")
		require.ErrorIs(t, err, engine.ErrNotFound)
		time.Sleep(time.Minute)

		stats := node.Stats()
		assert.Equal(t, raftstore.LockTotals{Count: 1, Waiters: 1, List: []raftstore.LockStats{{
			Name: "sku", Holders: 1, Waiters: 1,
			Claims: []raftstore.ClaimStats{{Label: "first", Token: lease.Token(), Age: time.Minute}, {Label: "second", Age: time.Minute}},
		}}}, stats.Locks)
		backlog := raftstore.Backlog{Waiting: 1, Taken: 1, Dead: 1, Lateness: time.Minute}
		assert.Equal(t, raftstore.QueueTotals{Count: 1, Backlog: backlog, List: []raftstore.QueueStats{{
			Name: "orders", Backlog: backlog, Letters: []raftstore.DeadLetter{{ID: "a", Reason: "poison", Payload: "payload", Attempts: 1}},
		}}}, stats.Queues)
		assert.Contains(t, stats.Operations, raftstore.OperationStats{Name: "filter_contains", Calls: 1, Errors: map[string]uint64{"not_found": 1}})
	})
}

func TestStatsCountAPublicationThatIsNotLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := testcluster.Start(t, 1).Node("n1")
		for range 3 {
			_, err := engine.NewChannel(node.Engine(), "news", engine.String()).Publish(t.Context(), "text")
			require.NoError(t, err)
		}
		assert.Contains(t, node.Stats().Operations, raftstore.OperationStats{Name: "publish", Calls: 3, Errors: map[string]uint64{}})
	})
}
