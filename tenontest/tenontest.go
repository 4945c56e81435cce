// Package tenontest runs the real Tenon in a program's tests: an in-memory engine, or a three-node
// cluster whose nodes can be killed and partitioned. Neither opens a port, and both are closed in
// the test's cleanup.
//
// Inside [testing/synctest.Test], time is fake: sleeps, leases, delays and elections take no real
// time. Outside, everything runs in real time.
package tenontest

import (
	"slices"
	"sync"
	"testing"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// NewEngine returns an in-memory engine.
func NewEngine(t testing.TB) *engine.Engine { return testcluster.NewMemoryEngine(t, engine.Config{}) }

// A Cluster is the nodes "n1", "n2" and "n3", with temporary data directories, and any remote
// clients, on an in-memory network. It is safe for concurrent use, but a method that fails ends the
// test, as [testing.T.Fatal] does.
type Cluster struct {
	t     testing.TB
	nodes *testcluster.Cluster

	mu       sync.Mutex
	clients  map[string]*engine.Engine
	isolated []string
}

// NewCluster starts a cluster and waits for a leader. Each time that a node starts, configure may
// change its config, such as SessionTimeout or Logger.
func NewCluster(t testing.TB, configure ...func(*raftstore.Config)) *Cluster {
	c := &Cluster{t: t, nodes: testcluster.Start(t, 3, configure...), clients: map[string]*engine.Engine{}}
	c.Leader()
	return c
}

// IDs returns the IDs of the three nodes, running or not.
func (c *Cluster) IDs() []string { return slices.Clone(c.nodes.IDs) }

// Leader waits until a majority follows one node, and returns its ID. Right after [Cluster.Isolate]
// that is still the old leader, until the election timeout expires.
func (c *Cluster) Leader() string { return c.nodes.Leader() }

// Followers waits for a leader, and returns the IDs of the other two nodes.
func (c *Cluster) Followers() []string { return c.nodes.Followers() }

// Engine returns the engine of a running node.
func (c *Cluster) Engine(id string) *engine.Engine {
	c.t.Helper()
	return c.requireRunningNode(id).Engine()
}

// Dial returns the engine of a new remote client. The id must be unused, and identifies the client
// to [Cluster.Kill] and [Cluster.Isolate].
func (c *Cluster) Dial(id string) *engine.Engine {
	c.t.Helper()
	if c.hasID(id) {
		c.t.Fatalf("tenontest: the ID %q is in use", id)
	}
	e := c.nodes.Dial(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients[id] = e
	return e
}

// Kill simulates a crash of the node or client id: it releases no lock and does not transfer
// leadership. Its engine's calls fail from then on. Kill may take several seconds.
func (c *Cluster) Kill(id string) {
	c.t.Helper()
	if e := c.getClient(id); e != nil {
		c.nodes.Crash(id, e.Close)
		return
	}
	c.requireRunningNode(id)
	c.nodes.Kill(id) // this also ends the host's isolation

	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.isolated, id) {
		c.nodes.Net.Isolate(id)
	}
}

// Restart starts the killed node id from its data directory, and returns its new engine.
func (c *Cluster) Restart(id string) *engine.Engine {
	c.t.Helper()
	if !slices.Contains(c.nodes.IDs, id) || c.nodes.Node(id) != nil {
		c.t.Fatalf("tenontest: %q is not a killed node", id)
	}
	return c.nodes.Restart(id).Engine()
}

// Isolate partitions the node or client id from all others. It keeps running, and its traffic in
// both directions stalls until [Cluster.Heal], also across a restart.
func (c *Cluster) Isolate(id string) {
	c.t.Helper()
	if !c.hasID(id) {
		c.t.Fatalf("tenontest: there is no node or client %q", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated = append(c.isolated, id)
	c.nodes.Net.Isolate(id)
}

// Heal undoes every Isolate.
func (c *Cluster) Heal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated = nil
	c.nodes.Net.Heal()
}

func (c *Cluster) requireRunningNode(id string) *raftstore.Node {
	c.t.Helper()
	node := c.nodes.Node(id)
	if node == nil {
		c.t.Fatalf("tenontest: there is no running node %q", id)
	}
	return node
}

func (c *Cluster) getClient(id string) *engine.Engine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clients[id]
}

func (c *Cluster) hasID(id string) bool {
	return slices.Contains(c.nodes.IDs, id) || c.getClient(id) != nil
}
