package raftstore_test

import (
	"bytes"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// dialSingleAddr returns a client that has only the address of node id, and the client's log.
func dialSingleAddr(c *testcluster.Cluster, host, id string) (*engine.Engine, *syncBuffer) {
	logs := new(syncBuffer)
	return c.Dial(host, func(config *client.Config) {
		config.Addrs, config.Logger = []string{c.Addr(id)}, slog.New(slog.NewTextHandler(logs, nil))
	}), logs
}

func requireUnavailable(t *testing.T, e *engine.Engine) {
	t.Helper()
	_, err := e.Counter("n").Get(contextWithTimeout(t, 5*time.Second))
	require.Error(t, err)
}

func TestWipedFirstNodeIsRejectedByClientsAndStopsWhenDetected(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.StartFirst("n1", "n2")
		e, logs := dialSingleAddr(c, "a", "n1") // it never discovers the other members
		incrementCounter(t, e, 3)
		c.Join("n2")
		c.Join("n3")
		for _, id := range c.RunningIDs() {
			c.Kill(id)
		}
		require.NoError(t, os.RemoveAll(c.Dir("n1")))

		incrementCounter(t, c.Restart("n1", withJoin()).Engine(), 1) // the operator has omitted --join
		requireUnavailable(t, e)
		require.Contains(t, logs.String(), "another cluster responds")
		require.NoError(t, c.Stop("n1"))
		wipedNode := c.Restart("n1")
		time.Sleep(2 * time.Minute)

		c.Restart("n2")
		waitForFailure(t, wipedNode)
		require.ErrorContains(t, c.Stop("n1"), "expects its member n1 here")
		c.Restart("n3")

		savedDir := c.Dir("kept")
		require.NoError(t, os.Rename(c.Dir("n1"), savedDir))
		_, err := raftstore.Recover(t.Context(), raftstore.RecoverConfig{Dir: savedDir})
		require.NoError(t, err)
		require.EqualValues(t, 1, readCounter(t, openNode(t, raftstore.Config{Dir: savedDir}).Engine()))

		c.Join("n1", withReplace)
		require.EqualValues(t, 4, incrementCounter(t, e, 1))
	})
}

func TestClientRejectsClusterWhoseInitialMembersWereAllWiped(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e, logs := dialSingleAddr(c, "a", "n1")
		incrementCounter(t, e, 1)
		for _, id := range c.IDs {
			c.Kill(id)
		}
		for _, id := range c.IDs {
			require.NoError(t, os.RemoveAll(c.Dir(id)))
			c.Restart(id)
		}
		c.Leader()
		requireUnavailable(t, e)
		require.Contains(t, logs.String(), "another cluster responds")
	})
}

func TestMistypedAddressesDoNotStopASingleNode(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.Leader()
		singleNode, err := c.Open(t.Context(), "single", func(config *raftstore.Config) { config.ID = "n1" })
		require.NoError(t, err)
		_, err = c.Open(t.Context(), "initial", func(config *raftstore.Config) {
			config.Peers = map[string]string{"n1": c.Addr("single"), "initial": c.Addr("initial")}
		})
		require.NoError(t, err)
		for _, id := range c.IDs {
			require.NoError(t, c.Stop(id))
		}
		_, err = c.Open(t.Context(), "n2", func(config *raftstore.Config) { config.Join = []string{c.Addr("single")} })
		require.NoError(t, err)
		time.Sleep(3 * time.Second)
		require.NoError(t, singleNode.Err())
	})
}

func TestClientSwitchesToRestoredClusterOnlyWhenOriginalIsUnreachable(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		old := c.Restart("old")
		var file bytes.Buffer
		incrementCounter(t, old.Engine(), 1)
		_, err := old.Backup(t.Context(), &file, nil)
		require.NoError(t, err)
		for _, id := range []string{"first", "second"} {
			_, err = raftstore.Restore(t.Context(), raftstore.RestoreConfig{Dir: c.Dir(id), ID: id}, bytes.NewReader(file.Bytes()))
			require.NoError(t, err)
		}
		setBalancerTargets := func(ids ...string) {
			for i, id := range ids {
				ids[i] = c.Addr(id)
			}
			c.Net.SetAlias(c.Addr("balancer"), ids...)
			c.Net.Reset("a")
		}
		setBalancerTargets("old")
		e, logs := dialSingleAddr(c, "a", "balancer")
		c.Restart("first")
		setBalancerTargets("first")
		require.EqualValues(t, 11, incrementCounter(t, e, 10))
		require.EqualValues(t, 11, readCounter(t, old.Engine()))

		require.NoError(t, c.Stop("old"))
		require.EqualValues(t, 1, readCounter(t, e))
		require.Contains(t, logs.String(), "switching to the cluster")
		incrementCounter(t, e, 1)

		c.Restart("second")
		setBalancerTargets("second")
		require.NoError(t, c.Stop("first"))
		require.EqualValues(t, 1, readCounter(t, e), "the same backup was restored again")

		c.Restart("old")
		c.Restart("first")
		setBalancerTargets("old", "first")
		require.NoError(t, c.Stop("second"))
		requireUnavailable(t, e)
	})
}

func TestClientSwitchesToRestartedInMemoryNode(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		inMemory := func(config *raftstore.Config) { config.Dir, config.InMemory = "", true }
		c.Restart("n1", inMemory)
		e, logs := dialSingleAddr(c, "a", "n1")
		incrementCounter(t, e, 2)
		lease, err := e.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		require.NoError(t, c.Stop("n1"))

		c.Restart("n1", inMemory)
		require.Zero(t, readCounter(t, e))
		require.Contains(t, logs.String(), "switching to the cluster")
		time.Sleep(3 * time.Second)
		require.Error(t, lease.Context().Err())
		require.EqualValues(t, 1, incrementCounter(t, e, 1))
	})
}
