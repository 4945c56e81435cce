package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func TestFullClusterSurvivesElectionAndRestartAndCanBeDrained(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		limit := int64(smallMemoryLimit)
		c := testcluster.Start(t, 3, func(config *raftstore.Config) { config.MaxMemory = limit })
		connect := func(host string) mode {
			e := c.Dial(host)
			return newMode(t, testcluster.Mode{A: e, B: e, Cluster: c})
		}
		m, ids := connect("a"), generateNames("m", 20)
		for _, id := range ids {
			newResult(m.queueA.Offer(m.ctx, id, strings.Repeat("x", 1000), 0)).requireEqual(t, true)
		}
		lease := newResult(m.lockA.Acquire(m.ctx)).requireOK(t)
		m.fillMemory(t)

		leader := c.Leader()
		c.Kill(leader)
		time.Sleep(sessionTimeout)
		newResult(m.queueA.Offer(m.ctx, "another", "", 0)).requireErrorIs(t, engine.ErrFull)
		require.NoError(t, lease.Check(m.ctx))

		// Restart with a memory limit far below the size of the state.
		limit /= 4
		for _, id := range c.RunningIDs() {
			require.NoError(t, c.Stop(id))
		}
		for _, id := range c.IDs {
			c.Restart(id)
		}
		newClient := connect("b")
		for _, id := range ids {
			newResult(newClient.queueA.Offer(m.ctx, "another", "", 0)).requireErrorIs(t, engine.ErrFull)
			d := newClient.takeMessage(t, time.Minute)
			require.Equal(t, id, d.ID)
			require.NoError(t, d.Extend(m.ctx, time.Hour))
			require.NoError(t, d.Ack(m.ctx))
		}
		require.NoError(t, lease.Release())
		for _, key := range collectItems(newClient.keysA.List(m.ctx, "")).requireOK(t) {
			newResult(newClient.keysA.Delete(m.ctx, key)).requireEqual(t, true)
		}
		require.NoError(t, newClient.keysA.Set(m.ctx, "k", fmt.Sprintf("%*s", limit*9/10, ""), engine.Forever), "the state is not empty")
	})
}
