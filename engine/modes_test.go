package engine_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testsize"
	"github.com/tenon/tenon/raftstore"
)

func TestMain(m *testing.M) {
	testsize.SetMinParallelism(4) // the nodes block on real fsyncs
	goleak.VerifyTestMain(m)
}

// All durations in these tests are in synctest's fake time, which advances only while every
// goroutine is blocked.
const (
	maxLatency      = 20 * time.Millisecond // upper bound for an operation that does not block
	failoverTimeout = 3 * time.Second       // upper bound for an election and a reconnection
	sessionTimeout  = engine.DefaultSessionTimeout
)

// scaleSize returns n in a long run without the race detector, and n/20 otherwise.
func scaleSize(n int) int {
	if raceEnabled || !testsize.Long {
		return n / 20
	}
	return n
}

// A mode is the fixture for one deployment mode: two engines that share a state machine, and the
// handles that most tests need.
type mode struct {
	testcluster.Mode
	ctx            context.Context
	keysA, keysB   engine.Keys[string]
	queueA, queueB engine.Queue[string]
	lockA, lockB   engine.Lock
	hostA          string // engine A's host name on the test network; set by forEachClusterMode
}

func newMode(t *testing.T, base testcluster.Mode) mode {
	m := mode{Mode: base, ctx: t.Context()}
	m.keysA, m.keysB = engine.NewKeys(m.A, engine.String()), engine.NewKeys(m.B, engine.String())
	m.queueA, m.queueB = engine.NewQueue(m.A, "jobs", engine.String()), engine.NewQueue(m.B, "jobs", engine.String())
	m.lockA, m.lockB = m.A.Lock("resource"), m.B.Lock("resource")
	// The first write opens each engine's session, so that timing assertions exclude it.
	newResult(m.keysA.Delete(m.ctx, "none")).requireOK(t)
	newResult(m.keysB.Delete(m.ctx, "none")).requireOK(t)
	return m
}

// forEachMode runs test in memory, disk, member and remote mode.
func forEachMode(t *testing.T, test func(*testing.T, mode)) { forEachModeWithMemoryLimit(t, 0, test) }

func forEachModeWithMemoryLimit(t *testing.T, maxMemory int64, test func(*testing.T, mode)) {
	t.Parallel()
	testcluster.ForEachMode(t, maxMemory, func(t *testing.T, m testcluster.Mode) { test(t, newMode(t, m)) })
}

// forEachClusterMode runs test in the two networked modes, member and remote. In member mode both
// engines run on followers, so they survive a leader failure.
func forEachClusterMode(t *testing.T, test func(*testing.T, mode)) {
	runSynctestSubtests(t, []string{"member", "remote"}, func(t *testing.T, name string) {
		c := testcluster.Start(t, 3)
		base, hostA := testcluster.Mode{Name: name, Cluster: c}, "a"
		if followers := c.Followers(); name == "member" {
			base.A, base.B, hostA = c.Node(followers[0]).Engine(), c.Node(followers[1]).Engine(), followers[0]
		} else {
			base.A, base.B = c.Dial("a"), c.Dial("b")
		}
		m := newMode(t, base)
		m.hostA = hostA
		test(t, m)
	})
}

// crashEngineA simulates a crash of engine A's process: it stops without closing its session.
func (m mode) crashEngineA(t *testing.T) {
	if m.Name == "member" {
		m.Cluster.Kill(m.hostA)
		return
	}
	m.Cluster.Net.Isolate(m.hostA)
	m.Cluster.Net.Reset(m.hostA)
	require.NoError(t, m.A.Close())
}

// A restartFunc stops the engine and every node, sleeps for downtime, and restarts them.
type restartFunc func(downtime time.Duration) mode

// forEachDurableMode runs test with one engine in the three durable modes: disk, member and remote.
func forEachDurableMode(t *testing.T, test func(*testing.T, mode, restartFunc)) {
	runSynctestSubtests(t, []string{"disk", "member", "remote"}, func(t *testing.T, name string) {
		nodeCount := 3
		if name == "disk" {
			nodeCount = 1
		}
		c := testcluster.Start(t, nodeCount, func(config *raftstore.Config) {
			if name == "disk" {
				*config = raftstore.Config{Dir: config.Dir}
			}
		})
		connect := func() mode {
			e := c.Node("n1").Engine()
			if name == "remote" {
				e = c.Dial("a")
			}
			return newMode(t, testcluster.Mode{Name: name, A: e, B: e, Cluster: c})
		}
		m := connect()
		test(t, m, func(downtime time.Duration) mode {
			require.NoError(t, m.A.Close())
			for _, id := range c.IDs {
				require.NoError(t, c.Stop(id))
			}
			time.Sleep(downtime)
			for _, id := range c.IDs {
				c.Restart(id)
			}
			m = connect()
			return m
		})
	})
}

// runSynctestSubtests runs test once per name, as parallel subtests that each have a synctest
// bubble.
func runSynctestSubtests(t *testing.T, names []string, test func(*testing.T, string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, name) })
		})
	}
}

// contextWithTimeout returns a context that expires after d or when the test ends.
func contextWithTimeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
