// Package localcluster runs three `tenon serve` processes on loopback, with temporary data
// directories, and kills and restarts them.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tenon/tenon/internal/net/auth"
	"github.com/tenon/tenon/internal/net/ports"
	"github.com/tenon/tenon/retry"
)

const (
	nodeCount = 3

	// pollTimeout bounds the wait for a node to respond, and for an election.
	pollTimeout  = time.Minute
	pollInterval = 10 * time.Millisecond
)

// Config configures a cluster.
type Config struct {
	// Executable is the path of the tenon binary.
	Executable string
	// Redis gives each node a port for Redis clients.
	Redis bool
	// HTTP gives each node a port for its dashboard and metrics.
	HTTP bool
	// Password, if set, is required on the Redis and HTTP ports.
	Password auth.Secret
	// OnExit, if set, is called when a node that had started exits other than by [Node.Kill]. It
	// must not block on the cluster.
	OnExit func(error)
}

// A Cluster is three nodes. It is safe for concurrent use, except that nothing
// may restart a node during or after Close.
type Cluster struct {
	Dir   string // contains the nodes' data directories and logs
	Nodes []*Node

	releasePorts func() // ends the port reservation
}

// Start starts the nodes and waits for a leader. ctx bounds only this call. The nodes exit if this
// process dies.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	// Retry, because another process can bind a chosen port before its node does.
	policy := retry.Policy{Attempts: 3, Backoff: retry.Fixed(pollInterval)}
	var c *Cluster
	err := policy.Do(ctx, func(ctx context.Context) (err error) {
		if c, err = newCluster(config); err != nil {
			return retry.Permanent(err)
		}
		if err := c.Restart(ctx); err != nil {
			return errors.Join(err, c.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// newCluster creates the temporary directory and reserves the ports. It starts no node.
func newCluster(config Config) (*Cluster, error) {
	addrs, releasePorts, err := ports.Reserve(3 * nodeCount)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tenon-")
	if err != nil {
		releasePorts()
		return nil, fmt.Errorf("cannot create a temporary directory; set TMPDIR to a writable one: %w", err)
	}
	c := &Cluster{Dir: dir, releasePorts: releasePorts}
	var peers []string
	for i, addr := range addrs[:nodeCount] {
		id := fmt.Sprintf("n%d", i+1)
		c.Nodes = append(c.Nodes, &Node{ID: id, Addr: addr, Dir: filepath.Join(dir, id), config: config})
		if config.Redis {
			c.Nodes[i].RedisAddr = addrs[nodeCount+i]
		}
		if config.HTTP {
			c.Nodes[i].HTTPAddr = addrs[2*nodeCount+i]
		}
		peers = append(peers, id+"="+addr)
	}
	for _, n := range c.Nodes {
		n.peers = strings.Join(peers, ",")
	}
	return c, nil
}

// Restart starts the nodes that are down, with their previous data directories and ports, and waits
// until all three agree on a leader.
func (c *Cluster) Restart(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := n.start(ctx); err != nil {
			return err
		}
	}
	_, err := c.WaitForLeader(ctx)
	return err
}

// WaitForLeader waits until the running nodes agree that one of them is the leader, and returns it.
func (c *Cluster) WaitForLeader(ctx context.Context) (*Node, error) {
	var leader *Node
	err := pollUntilSuccess(ctx, func(ctx context.Context) (err error) {
		leader, err = c.getAgreedLeader(ctx)
		return err
	})
	return leader, err
}

func (c *Cluster) getAgreedLeader(ctx context.Context) (*Node, error) {
	var leader *Node
	reportedLeaders := map[string]bool{}
	for _, n := range c.Nodes {
		if !n.IsRunning() {
			continue
		}
		status, err := n.getStatus(ctx)
		if err != nil {
			return nil, err
		}
		reportedLeaders[status.Leader] = true
		if status.Leader == n.ID {
			leader = n
		}
	}
	if leader == nil || len(reportedLeaders) > 1 {
		return nil, errors.New("the nodes have not agreed on a leader")
	}
	return leader, nil
}

// Close kills the nodes and removes their data directories.
func (c *Cluster) Close() error {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.releasePorts()
	return os.RemoveAll(c.Dir)
}

// PreferContextError returns ctx.Err() if ctx is cancelled within a second, and otherwise err. A
// signal to the process group also stops the nodes, and their exit may be observed before the
// signal.
func PreferContextError(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Second):
		return err
	}
}

// pollUntilSuccess calls attempt until it succeeds or returns a permanent error, or pollTimeout
// expires.
func pollUntilSuccess(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	return retry.Policy{Attempts: int(pollTimeout / pollInterval), Backoff: retry.Fixed(pollInterval)}.Do(ctx, attempt)
}
