package bench

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testports"
	"github.com/tenon/tenon/raftstore"
)

const (
	tenonMemory   = "tenon-memory"
	tenonDisk     = "tenon-disk"
	tenonLeader   = "tenon-leader"
	tenonFollower = "tenon-follower"
	tenonRemote   = "tenon-remote"

	// maxMemory is large enough for a long run, which never deletes its orders.
	maxMemory = 16 << 30
)

// A tenonInstance is an engine in one deployment mode.
type tenonInstance struct {
	*engine.Engine
	// heapBytes returns the live heap size of a process that holds one replica of the state.
	heapBytes func() int64
	peers     map[string]string // the addresses of the members; nil unless the engine belongs to a cluster
	checkRole func() error      // set only for a member; fails if its role has changed since it started
}

// listTenonSystems returns Tenon in every deployment mode.
func listTenonSystems[T any](convert func(*testing.B, tenonInstance) T) []system[T] {
	return slices.Concat(listSingleNodeTenonSystems(convert), adaptSystems([]system[tenonInstance]{
		{tenonLeader, func(b *testing.B) tenonInstance { return startMember(b, true, nil) }},
		{tenonFollower, func(b *testing.B) tenonInstance { return startMember(b, false, nil) }},
		{tenonRemote, func(b *testing.B) tenonInstance { return startCluster(b, nil).dialClient(b) }},
	}, convert))
}

// listSingleNodeTenonSystems is listTenonSystems without the cluster modes.
func listSingleNodeTenonSystems[T any](convert func(*testing.B, tenonInstance) T) []system[T] {
	return adaptSystems([]system[tenonInstance]{
		{tenonMemory, startMemoryEngine},
		{tenonDisk, func(b *testing.B) tenonInstance {
			return tenonInstance{Engine: openNode(b, raftstore.Config{}).Engine(), heapBytes: measureLiveHeap}
		}},
	}, convert)
}

func startMemoryEngine(b *testing.B) tenonInstance {
	e, err := engine.New(engine.Config{MaxMemory: maxMemory})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, e.Close()) })
	return tenonInstance{Engine: e, heapBytes: measureLiveHeap}
}

func openNode(tb testing.TB, config raftstore.Config) *raftstore.Node {
	config.Dir, config.MaxMemory = tb.TempDir(), maxMemory
	node, err := raftstore.Open(tb.Context(), config)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, node.Close()) })
	waitForWrite(tb, node.Engine())
	return node
}

// startMember makes this process one of three members: the leader if asLeader is set, and otherwise
// a follower.
func startMember(b *testing.B, asLeader bool, latency *latencyInjector) tenonInstance {
	const executable = "n1"
	peers := newPeers(b)
	others := spawnMembers(b, peers, latency, "n2", "n3")
	node := openNode(b, raftstore.Config{ID: executable, Peers: peers, Dial: latency.dialFunc()})

	checkRole := func() error {
		leader := node.Status().Leader
		return checkResult(leader != "" && (leader == executable) == asLeader, nil, "the leader is "+leader)
	}
	waitUntil(b, "leadership to move", func() error {
		if checkRole() != nil {
			if other, ok := others[node.Status().Leader]; ok {
				other.query(b, requestStepDown)
			} else {
				node.StepDown()
			}
			waitForWrite(b, node.Engine())
		}
		return checkRole()
	})
	if !testing.Short() { // A leader change only invalidates the results, which -short does not record.
		b.Cleanup(func() { require.NoError(b, checkRole(), "leadership moved during the run") })
	}

	return tenonInstance{Engine: node.Engine(), peers: peers, checkRole: checkRole, heapBytes: func() int64 {
		// A follower's replica can lag behind the results that it forwards from the leader.
		status := node.Status()
		leader := getStatus(b, status.LeaderAddr())
		waitUntil(b, "the member to catch up", func() error {
			return checkResult(node.Status().Applied >= leader.Applied, nil, "its applied index is behind the leader's")
		})
		return measureLiveHeap()
	}}
}

// A cluster is three members in child processes. It is not safe for concurrent use.
type cluster struct {
	peers   map[string]string
	members map[string]childProcess
	latency *latencyInjector
}

func startCluster(b *testing.B, latency *latencyInjector) cluster {
	peers := newPeers(b)
	return cluster{peers, spawnMembers(b, peers, latency, "n1", "n2", "n3"), latency}
}

// dialClient returns a remote client, once the members have converged.
func (c cluster) dialClient(b *testing.B) tenonInstance {
	e := dialEngine(b, c.peers, c.latency)
	leader := c.members[c.waitForConvergence(b).Leader]
	return tenonInstance{Engine: e, peers: c.peers, heapBytes: func() int64 { return leader.query(b, requestHeap) }}
}

// dialEngine returns a remote client of peers that has completed a write, and is closed when b ends.
func dialEngine(b *testing.B, peers map[string]string, latency *latencyInjector) (e *engine.Engine) {
	waitUntil(b, "the cluster", func() (err error) {
		e, err = client.Dial(b.Context(), client.Config{Addrs: slices.Sorted(maps.Values(peers)), Dial: latency.dialFunc()})
		return err
	})
	b.Cleanup(func() { require.NoError(b, e.Close()) })
	waitForWrite(b, e)
	return e
}

// waitForConvergence waits until all members report the same leader and applied index, and returns
// the status of one member.
func (c cluster) waitForConvergence(b *testing.B) (status client.Status) {
	waitUntil(b, "the members to agree", func() error {
		status = client.Status{}
		for _, addr := range c.peers {
			memberStatus, err := client.Ask(b.Context(), client.Config{Addrs: []string{addr}})
			hasConverged := status.ID == "" || memberStatus.Leader == status.Leader && memberStatus.Applied == status.Applied
			if err := checkResult(hasConverged && memberStatus.Leader != "", err, "the leader or the applied index differs"); err != nil {
				return err
			}
			status = memberStatus
		}
		return nil
	})
	return status
}

func newPeers(b *testing.B) map[string]string {
	addrs := testports.Reserve(b, 3)
	return map[string]string{"n1": addrs[0], "n2": addrs[1], "n3": addrs[2]}
}

// spawnMembers starts members in child processes, and returns when they are listening.
func spawnMembers(b *testing.B, peers map[string]string, latency *latencyInjector, ids ...string) map[string]childProcess {
	members := make(map[string]childProcess)
	for _, id := range ids {
		members[id] = spawnChild(b, childSpec{Dir: b.TempDir(), Tenon: &memberSpec{id, peers, latency}})
	}
	for _, member := range members {
		member.query(b, requestHeap)
	}
	return members
}

func getStatus(b *testing.B, addr string) client.Status {
	status, err := client.Ask(b.Context(), client.Config{Addrs: []string{addr}})
	require.NoError(b, err)
	return status
}

// waitForWrite blocks until a write succeeds, which requires a session and a leader.
func waitForWrite(tb testing.TB, e *engine.Engine) {
	ctx, cancel := context.WithTimeout(tb.Context(), waitTimeout)
	defer cancel()
	require.NoError(tb, e.Counter("ready").Set(ctx, 1))
}

func measureLiveHeap() int64 {
	runtime.GC()
	runtime.GC() // A sync.Pool keeps its contents through one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A memberSpec configures a Tenon member that runs in a child process.
type memberSpec struct {
	ID      string
	Peers   map[string]string // empty for a single node
	Latency *latencyInjector
}

// Requests that a member's child process handles.
const (
	requestHeap     = "heap"
	requestCPU      = "cpu"
	requestStepDown = "step-down"
)

func (m memberSpec) serve(dir string) error {
	node, err := raftstore.Open(context.Background(), raftstore.Config{Dir: dir, ID: m.ID, Peers: m.Peers, Dial: m.Latency.dialFunc(), MaxMemory: maxMemory})
	if err != nil {
		return err
	}
	requests := bufio.NewScanner(os.Stdin)
	for requests.Scan() {
		switch requests.Text() {
		case requestHeap:
			fmt.Println(measureLiveHeap())
		case requestCPU:
			fmt.Println(int64(getCPUTime()))
		case requestStepDown:
			node.StepDown()
			fmt.Println(0)
		}
	}
	// Close would wait to transfer leadership to members that are also stopping.
	return node.Err()
}
