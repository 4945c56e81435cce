// Package testcluster runs real nodes, with real data directories, inside one test on an in-memory
// network. Inside a testing/synctest bubble, elections and leases take no real time.
package testcluster

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/raftstore"
)

// A Cluster has nodes "n1", "n2" and so on, which are also their host names on Net. It is closed in
// its test's cleanup. It is safe for concurrent use.
type Cluster struct {
	Net *testnet.Network
	IDs []string // of the initial members

	t         testing.TB
	dir       string
	peers     map[string]string // the addresses of the initial members
	configure []func(*raftstore.Config)

	mu      sync.Mutex
	nodes   map[string]*raftstore.Node  // the running nodes
	addrs   map[string]string           // each node's listen address
	configs map[string]raftstore.Config // each node's config at its last start
	clients []*engine.Engine
}

// Start starts a cluster of size nodes, and waits until it has bootstrapped, but not for a leader.
// The configure functions apply to every node that it ever starts, after any others.
func Start(t testing.TB, size int, configure ...func(*raftstore.Config)) *Cluster {
	c := &Cluster{Net: testnet.New(), t: t, dir: t.TempDir(), peers: map[string]string{}, configure: configure, nodes: map[string]*raftstore.Node{}}
	for i := 1; i <= size; i++ {
		id := fmt.Sprint("n", i)
		c.IDs, c.peers[id] = append(c.IDs, id), fmt.Sprint("127.0.0.1:", 7420+i)
	}
	c.addrs, c.configs = maps.Clone(c.peers), map[string]raftstore.Config{}
	t.Cleanup(c.close)
	for _, id := range c.IDs {
		c.Restart(id)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, id := range c.IDs {
		requireNoError(t, c.Node(id).AwaitVote(ctx))
	}
	return c
}

// Addr returns the listen address of node id. It allocates one for a new id.
func (c *Cluster) Addr(id string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.addrs[id] == "" {
		c.addrs[id] = fmt.Sprint("127.0.0.1:", 7421+len(c.addrs))
	}
	return c.addrs[id]
}

// SetAddr makes node id listen on addr from its next start.
func (c *Cluster) SetAddr(id, addr string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addrs[id] = addr
}

// RunningIDs returns the IDs of the nodes that were started and not stopped, in order.
func (c *Cluster) RunningIDs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.nodes))
}

func (c *Cluster) listRunningAddrs() (addrs []string) {
	for _, id := range c.RunningIDs() {
		addrs = append(addrs, c.Addr(id))
	}
	return addrs
}

// Dir returns the data directory of node id.
func (c *Cluster) Dir(id string) string { return filepath.Join(c.dir, id) }

// Node returns a node, or nil if it is not running.
func (c *Cluster) Node(id string) *raftstore.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[id]
}

// Open starts node id with its data directory and address, and no peers.
func (c *Cluster) Open(ctx context.Context, id string, configure ...func(*raftstore.Config)) (*raftstore.Node, error) {
	config := raftstore.Config{Dir: c.Dir(id), ID: id, Listener: c.Net.Listen(id, c.Addr(id)), Dial: c.Net.Dialer(id)}
	for _, configure := range slices.Concat(configure, c.configure) {
		configure(&config)
	}
	node, err := raftstore.Open(ctx, config)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.nodes[id], c.configs[id] = node, config
	}
	return node, err
}

// Reopen is Open with the node's original Peers or Join.
func (c *Cluster) Reopen(ctx context.Context, id string, configure ...func(*raftstore.Config)) (*raftstore.Node, error) {
	restoreSeeds := func(config *raftstore.Config) {
		c.mu.Lock()
		defer c.mu.Unlock()
		last := c.configs[id]
		if config.Join = last.Join; last.Join == nil {
			config.Peers = last.Peers
		}
		if c.peers[id] != "" && config.Join == nil && config.Peers == nil {
			config.Peers = c.peers
		}
	}
	return c.Open(ctx, id, append([]func(*raftstore.Config){restoreSeeds}, configure...)...)
}

// Restart is Reopen that fails the test on an error.
func (c *Cluster) Restart(id string, configure ...func(*raftstore.Config)) *raftstore.Node {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	node, err := c.Reopen(ctx, id, configure...)
	requireNoError(c.t, err)
	return node
}

// StartFirst starts node id as a single node that accepts other members: it creates the data
// directory if necessary, and then opens it with futureID's address in Join.
func (c *Cluster) StartFirst(id, futureID string) *raftstore.Node {
	c.Restart(id)
	requireNoError(c.t, c.Stop(id))
	addr := c.Addr(futureID)
	return c.Restart(id, func(config *raftstore.Config) { config.Join = []string{addr} })
}

// Join starts node id, which joins the running nodes, and waits until it is a voter.
func (c *Cluster) Join(id string, configure ...func(*raftstore.Config)) *raftstore.Node {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	join := func(config *raftstore.Config) { config.Join = c.listRunningAddrs() }
	node, err := c.Open(ctx, id, append([]func(*raftstore.Config){join}, configure...)...)
	requireNoError(c.t, err)
	requireNoError(c.t, node.AwaitVote(ctx))
	return node
}

// Stop shuts node id down gracefully, and returns the error of its Close.
func (c *Cluster) Stop(id string) error {
	c.mu.Lock()
	node := c.nodes[id]
	delete(c.nodes, id)
	c.mu.Unlock()
	if node == nil {
		return nil
	}
	return node.Close()
}

// Kill simulates a crash of node id: its connections are reset, and the other nodes get no shutdown
// messages. It returns a second or two later.
func (c *Cluster) Kill(id string) { c.Crash(id, func() error { return c.Stop(id) }) }

// Crash is Kill for any process on host. The stop function must terminate that process.
func (c *Cluster) Crash(host string, stop func() error) {
	c.Net.Isolate(host)
	c.Net.Reset(host)
	requireNoError(c.t, stop())
	c.Net.Reset(host)
	c.Net.Rejoin(host)
}

// Leader waits until a majority follows one running node, and returns its ID.
func (c *Cluster) Leader() string {
	for range 3000 {
		followers := map[string]int{}
		for _, id := range c.RunningIDs() {
			if node := c.Node(id); node != nil {
				followers[node.Status().Leader]++
			}
		}
		for id, count := range followers {
			if node := c.Node(id); node != nil {
				if status := node.Status(); status.Leader == id && 2*count > len(status.Members) {
					return id
				}
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatal("the cluster has no leader")
	return ""
}

// Followers waits for a leader, and returns the other members.
func (c *Cluster) Followers() []string {
	leader := c.Leader()
	var followers []string
	for _, member := range c.Node(leader).Status().Members {
		if member.ID != leader {
			followers = append(followers, member.ID)
		}
	}
	return followers
}

// ClientConfig returns the config of a client on host, with the addresses of the initial members and the
// running nodes.
func (c *Cluster) ClientConfig(host string, configure ...func(*client.Config)) client.Config {
	addrs := append(slices.Collect(maps.Values(c.peers)), c.listRunningAddrs()...)
	slices.Sort(addrs)
	config := client.Config{Name: host, Dial: c.Net.Dialer(host), Addrs: slices.Compact(addrs)}
	for _, configure := range configure {
		configure(&config)
	}
	return config
}

// Dial returns a remote engine with the config of [Cluster.ClientConfig].
func (c *Cluster) Dial(host string, configure ...func(*client.Config)) *engine.Engine {
	e, err := client.Dial(c.t.Context(), c.ClientConfig(host, configure...))
	requireNoError(c.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients = append(c.clients, e)
	return e
}

func (c *Cluster) close() {
	c.Net.Heal()
	for _, e := range c.clients {
		requireNoError(c.t, e.Close())
	}
	for _, id := range c.RunningIDs() {
		requireNoError(c.t, c.Stop(id))
	}
}

// requireNoError replaces testify, so that users of tenontest do not depend on it.
func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
