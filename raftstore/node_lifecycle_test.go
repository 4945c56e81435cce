package raftstore_test

import (
	"errors"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openNode(t *testing.T, config raftstore.Config, configure ...func(*raftstore.Config)) *raftstore.Node {
	t.Helper()
	for _, configure := range configure {
		configure(&config)
	}
	node, err := raftstore.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func waitForFailure(t *testing.T, node *raftstore.Node) {
	t.Helper()
	select {
	case <-node.Done():
	case <-time.After(time.Minute):
		t.Fatal("the node did not stop within a minute")
	}
}

func acquireFencingToken(t *testing.T, node *raftstore.Node) uint64 {
	t.Helper()
	lease, err := node.Engine().Lock("l").Acquire(t.Context())
	require.NoError(t, err)
	return lease.Token()
}

func TestSingleNodeOpensImmediatelyWithoutListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, config := range []raftstore.Config{{Dir: t.TempDir()}, {InMemory: true}} {
			start := time.Now()
			node := openNode(t, config)
			incrementCounter(t, node.Engine(), 1)
			require.Zero(t, time.Since(start))
			require.Empty(t, node.Addr())
		}
	})
}

func TestStateSurvivesRestart(t *testing.T) {
	for name, snapshotBytes := range map[string]int64{"from the log": 1 << 30, "from a snapshot": 64 << 10} {
		t.Run(name, func(t *testing.T) {
			config, last := raftstore.Config{Dir: t.TempDir()}, uint64(0)
			for round := range 3 {
				node := openNode(t, config, raftstore.WithSnapshotThreshold(snapshotBytes))
				require.EqualValues(t, 100*(round+1), incrementCounter(t, node.Engine(), 100))
				next := acquireFencingToken(t, node) // Close released the previous lease
				require.Greater(t, next, last)
				last = next
				require.NoError(t, node.Close())
			}
		})
	}
}

func TestFencingTokensIncreaseInANewDataDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := acquireFencingToken(t, openNode(t, raftstore.Config{Dir: t.TempDir()}))
		time.Sleep(time.Millisecond)
		require.Greater(t, acquireFencingToken(t, openNode(t, raftstore.Config{Dir: t.TempDir()})), old)
	})
}

func TestClientOverTCP(t *testing.T) {
	node := openNode(t, raftstore.Config{InMemory: true, Listen: "127.0.0.1:0"}, raftstore.WithSnapshotThreshold(64<<10))
	e, err := client.Dial(t.Context(), client.Config{Addrs: []string{node.Addr()}})
	require.NoError(t, err)
	defer e.Close()
	require.EqualValues(t, 200, incrementCounter(t, e, 200))

	other := openNode(t, raftstore.Config{InMemory: true, Listen: "127.0.0.1:0"})
	_, err = client.Dial(t.Context(), client.Config{Addrs: []string{node.Addr(), other.Addr()}})
	require.ErrorContains(t, err, "different clusters")
}

func TestInvalidConfigErrorNamesTheCause(t *testing.T) {
	occupiedListener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer occupiedListener.Close()
	usedDir, closed, newDir := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "new")
	openNode(t, raftstore.Config{Dir: usedDir})
	require.NoError(t, openNode(t, raftstore.Config{Dir: closed, ID: "a"}).Close())
	peers := map[string]string{"a": occupiedListener.Addr().String(), "b": "127.0.0.1:2"}

	for expected, config := range map[string]raftstore.Config{
		"no data directory":          {},
		"in use by another node":     {Dir: usedDir},
		"belongs to node a, not b":   {Dir: closed, ID: "b"},
		"cannot listen":              {Dir: closed, Listen: occupiedListener.Addr().String()},
		"session timeout":            {Dir: closed, SessionTimeout: time.Millisecond},
		"not on loopback":            {Dir: newDir, Listen: ":7420"},
		"not HOST:PORT":              {Dir: newDir, Listen: "7420"},
		"must be one of the peers":   {Dir: newDir, ID: "c", Peers: peers},
		"the same address":           {Dir: newDir, ID: "a", Peers: map[string]string{"a": "127.0.0.1:1", "b": "127.0.0.1:1"}},
		"must be 1 to 64 letters":    {Dir: newDir, ID: "a b"},
		"is negative":                {Dir: newDir, MaxMemory: math.MinInt64},
		"does not persist its votes": {InMemory: true, ID: "a", Peers: peers},
	} {
		_, err := raftstore.Open(t.Context(), config)
		require.ErrorContains(t, err, expected)
	}
	require.NoDirExists(t, newDir)
	incrementCounter(t, openNode(t, raftstore.Config{Dir: closed}).Engine(), 1)
}

func TestCrashDuringDataDirectoryCreation(t *testing.T) {
	config := raftstore.Config{Dir: t.TempDir()}
	raftstore.WithAppendHook(func(string) error { return errors.New("power failure") })(&config)
	_, err := raftstore.Open(t.Context(), config)
	require.ErrorContains(t, err, "power failure")
	incrementCounter(t, openNode(t, raftstore.Config{Dir: config.Dir}).Engine(), 1)
}

func TestCorruptDataDirectoryIsRejected(t *testing.T) {
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		if err == nil {
			data[len(data)/2] ^= 1
			err = os.WriteFile(path, data, 0o600)
		}
		return err
	}
	for name, c := range map[string]struct {
		glob    string
		corrupt func(string) error
	}{
		"no identity":      {"identity", os.Remove},
		"no vote":          {"vote", os.Remove},
		"no log":           {"log", os.RemoveAll},
		"flipped identity": {"identity", flip},
		"flipped snapshot": {"snapshots/*.snap", flip},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := raftstore.Config{Dir: t.TempDir()}
				node := openNode(t, config, raftstore.WithSnapshotThreshold(64<<10))
				incrementCounter(t, node.Engine(), 40)
				synctest.Wait()
				require.NoError(t, node.Close())

				paths, err := filepath.Glob(filepath.Join(config.Dir, c.glob))
				require.NoError(t, err)
				require.Len(t, paths, 1)
				require.NoError(t, c.corrupt(paths[0]))
				_, err = raftstore.Open(t.Context(), config)
				require.ErrorContains(t, err, config.Dir)
			})
		})
	}
}

// With the leader down, the wiped member and the member that missed the write would form a quorum
// that lacks the write.
func TestWipedMemberCannotVote(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, followers := c.Leader(), c.Followers()
		laggingID, wiped := followers[0], followers[1]
		c.Kill(laggingID)
		incrementCounter(t, c.Node(leader).Engine(), 1)
		c.Kill(leader)
		c.Kill(wiped)
		require.NoError(t, os.RemoveAll(c.Dir(wiped)))

		survivor := c.Restart(laggingID)
		c.Restart(wiped)
		time.Sleep(5 * time.Second)
		require.Empty(t, survivor.Status().Leader)

		c.Restart(leader)
		require.EqualValues(t, 1, readCounter(t, survivor.Engine()))
		require.EqualValues(t, 1, readCounter(t, c.Node(wiped).Engine()))
	})
}

func TestMemberOfAnotherClusterIsRejected(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		other := testcluster.Start(t, 3) // with the same IDs and addresses
		require.NoError(t, errors.Join(other.Stop("n3"), c.Stop("n3")))
		otherClusterNode := c.Restart("n3", func(config *raftstore.Config) { config.Dir = other.Dir("n3") })
		time.Sleep(5 * time.Second)
		require.NotEmpty(t, c.Node("n1").Status().Leader)
		require.Empty(t, otherClusterNode.Status().Leader)
		require.Zero(t, otherClusterNode.Status().Applied)
	})
}

func TestFailedDiskStopsOnlyItsNode(t *testing.T) {
	for expected, fault := range map[string]func() error{
		"no space left":    func() error { return errors.New("no space left") },
		"does not respond": func() error { time.Sleep(time.Minute); return nil },
	} {
		t.Run(expected, func(t *testing.T) {
			var faultyID atomic.Value
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				leader, e := c.Leader(), c.Dial("a", func(config *client.Config) { config.SessionTimeout = time.Hour })
				node := c.Node(leader)
				incrementCounter(t, e, 1)
				faultyID.Store(leader)
				n, err := e.Counter("n").Add(t.Context(), 1)
				require.NoError(t, err)
				require.EqualValues(t, 2, n)

				waitForFailure(t, node)
				_, err = node.Engine().Counter("n").Get(t.Context())
				require.ErrorIs(t, err, engine.ErrClosed)
				require.ErrorContains(t, err, expected)
				require.ErrorContains(t, c.Stop(leader), expected)
				time.Sleep(time.Minute)
			}, raftstore.WithAppendHook(func(id string) error {
				if faultyID.Load() == id {
					return fault()
				}
				return nil
			}))
		})
	}
}

// hashicorp/raft panics when it cannot save a term.
func TestFailedTermWriteStopsOnlyItsNode(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader, follower := c.Leader(), c.Followers()[0]
		synctest.Wait()
		require.NoError(t, os.Mkdir(filepath.Join(c.Dir(follower), "vote.tmp"), 0o700))
		c.Node(leader).StepDown()
		waitForFailure(t, c.Node(follower))
		require.ErrorContains(t, c.Stop(follower), "cannot save the vote")
		incrementCounter(t, c.Dial("a"), 1)
	})
}

// hashicorp/raft panics when it cannot read an entry that it has to apply.
func TestUnreadableEntryStopsOnlyItsNode(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		e, follower := c.Dial("a"), c.Followers()[0]
		incrementCounter(t, e, 20)
		time.Sleep(time.Second)
		c.Kill(follower)
		c.Net.Isolate(follower)
		node := c.Restart(follower) // it verifies the log, but applies no entry yet

		segments, err := filepath.Glob(filepath.Join(c.Dir(follower), "log", "*.wal"))
		require.NoError(t, err)
		file, err := os.OpenFile(segments[0], os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteAt(make([]byte, 32<<10), 0)
		require.NoError(t, errors.Join(err, file.Close()))

		c.Net.Heal()
		waitForFailure(t, node)
		require.ErrorContains(t, c.Stop(follower), "cannot read the log")
		incrementCounter(t, e, 1)
	})
}
