//go:build linux

package process

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"sync"
	"sync/atomic"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/history"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/faults/workload"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/resp"
)

// digestInterval is the number of log entries between two digests of a replica.
const digestInterval = 128

// Child serves the control RPCs of a [Process]. It is safe for concurrent use.
type Child struct {
	spec     Spec
	recorder *history.Recorder
	dial     func(context.Context, string) (net.Conn, error)
	log      *slog.Logger

	opened    chan struct{} // closed once the fields below are set
	node      *raftstore.Node
	engine    *engine.Engine // nil in the role Redis
	newDriver func() workload.Driver
	stopRedis func() // waits for the Redis port to close

	lease            atomic.Pointer[engine.Lease] // see AcquireLock
	snapshotInstalls atomic.Int64
	lastDigestIndex  atomic.Uint64

	loadCtx  context.Context
	stopLoad context.CancelFunc
	clients  sync.WaitGroup
}

// Main runs a child process that [Start] launched, until it fails or is killed.
func Main() (err error) {
	c := &Child{opened: make(chan struct{})}
	if err := json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &c.spec); err != nil {
		return err
	}
	if c.recorder, err = history.NewRecorder(c.spec.HistoryDir, c.spec.Name, Now); err != nil {
		return err
	}
	var inherited [listenerCount]net.Listener
	for i := range inherited {
		if inherited[i], err = net.FileListener(os.NewFile(uintptr(3+i), "listener")); err != nil {
			return err
		}
	}
	c.dial = network.NewDialer(c.spec.ProxyAddr, c.spec.Name)
	c.log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: c.replaceLogAttr}))
	c.loadCtx, c.stopLoad = context.WithCancel(context.Background())
	failpoint.Set(failpoint.Settings{Planted: c.spec.Planted})
	failpoint.SetClockDrift(c.getInitialDrift())

	control := rpc.NewServer()
	if err := control.Register(c); err != nil {
		return err
	}
	go control.Accept(inherited[controlListener])
	switch c.spec.Role {
	case Member:
		err = c.runMember(inherited[memberListener], inherited[redisListener])
	case Remote:
		err = c.dialCluster()
	case Redis:
		c.markOpen(func() workload.Driver { return workload.NewRedisDriver(c.dialRandomNode) })
	}
	if err != nil {
		return err
	}
	select {}
}

func (c *Child) markOpen(newDriver func() workload.Driver) {
	c.newDriver = newDriver
	close(c.opened)
}

// runMember runs a node and its Redis port. It returns nil if the node is removed from its cluster.
func (c *Child) runMember(members, redis net.Listener) (err error) {
	failpoint.Observe(c.recordDigest)
	c.node, err = raftstore.Open(context.Background(), raftstore.Config{
		ID: c.spec.Name, Dir: c.spec.Dir, Peers: c.spec.Peers, Join: c.spec.Addrs, Replace: c.spec.Replace,
		Listener: members, Advertise: c.spec.Addr, Dial: c.dial, SessionTimeout: c.spec.SessionTimeout, Logger: c.log,
	})
	if err != nil {
		return err
	}
	c.engine = c.node.Engine()
	resp.EnableScripts(c.engine)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	var server sync.WaitGroup
	server.Go(func() { served <- resp.Serve(ctx, redis, c.engine, resp.Config{Logger: c.log}) })
	c.stopRedis = func() {
		cancel()
		server.Wait()
	}
	c.markOpen(func() workload.Driver { return workload.NewAPIDriver(c.engine) })
	select {
	case err = <-served:
	case <-c.node.Done():
		if err = c.node.Err(); errors.Is(err, raftstore.ErrRemoved) {
			return nil
		}
	}
	return err
}

func (c *Child) dialCluster() (err error) {
	c.engine, err = client.Dial(context.Background(), client.Config{Addrs: c.spec.Addrs, Dial: c.dial, SessionTimeout: c.spec.SessionTimeout, Logger: c.log})
	if err == nil {
		c.markOpen(func() workload.Driver { return workload.NewAPIDriver(c.engine) })
	}
	return err
}

func (c *Child) dialRandomNode(ctx context.Context) (net.Conn, error) {
	return c.dial(ctx, c.spec.Addrs[rand.N(len(c.spec.Addrs))])
}

// replaceLogAttr counts the snapshots that Raft installs, and replaces log timestamps with the
// history's clock.
func (c *Child) replaceLogAttr(_ []string, a slog.Attr) slog.Attr {
	switch {
	case a.Key == slog.TimeKey:
		return slog.Int64(a.Key, int64(Now()))
	case a.Key == slog.MessageKey && a.Value.String() == "Installed remote snapshot":
		c.snapshotInstalls.Add(1)
	}
	return a
}

func (c *Child) recordDigest(index uint64, snapshot func(io.Writer) error) {
	if index%digestInterval != 0 {
		return
	}
	hash := sha256.New()
	_ = snapshot(hash) // writes to a hash never fail
	c.recorder.RecordObservation(Now(), history.Op{Client: c.spec.Name, Kind: history.Digest, N: int64(index), Item: hex.EncodeToString(hash.Sum(nil))})
	c.lastDigestIndex.Store(index)
}

// GetReport serves [Process.GetReport].
func (c *Child) GetReport(_ bool, r *Report) error {
	r.SnapshotInstalls, r.LastDigestIndex = c.snapshotInstalls.Load(), c.lastDigestIndex.Load()
	if lease := c.lease.Load(); lease != nil {
		r.HoldsLock = lease.Context().Err() == nil
	}
	select {
	case <-c.opened:
		if r.Open = true; c.node != nil {
			r.Status = c.node.Status()
		}
	default:
	}
	return nil
}

// GetLeaseStats serves [Process.GetLeaseStats].
func (c *Child) GetLeaseStats(_ bool, s *LeaseStats) error {
	select {
	case <-c.opened:
		*s = c.getLeaseStats()
	default:
	}
	return nil
}

// SetFailpoints serves [Process.SetFailpoints].
func (c *Child) SetFailpoints(s failpoint.Settings, _ *bool) error {
	s.Planted = c.spec.Planted
	failpoint.Set(s)
	return nil
}

// getInitialDrift gives half of the processes the slowest clock that sessions tolerate.
func (c *Child) getInitialDrift() float64 { return float64(c.spec.Seed>>1&1) * MaxSessionDrift }

// SetClockDrift serves [Process.SetClockDrift].
func (c *Child) SetClockDrift(fraction float64, _ *bool) error {
	failpoint.SetClockDrift(cmp.Or(fraction, c.getInitialDrift()))
	return nil
}

// SetLoad serves [Process.SetLoad].
func (c *Child) SetLoad(enabled bool, _ *bool) error {
	if !enabled {
		c.stopLoad()
		c.clients.Wait()
		return nil
	}
	c.clients.Go(func() {
		<-c.opened
		c.spec.Tasks.Run(c.loadCtx, c.recorder, c.spec.Name, c.spec.Seed, c.newDriver)
	})
	return nil
}

// AcquireLock serves [Process.AcquireLock].
func (c *Child) AcquireLock(bool, *bool) error {
	<-c.opened
	lease, err := c.engine.Lock(c.spec.Name).Acquire(context.Background())
	c.lease.Store(lease)
	return err
}

// Shutdown serves [Process.Shutdown].
func (c *Child) Shutdown(bool, *bool) error {
	<-c.opened
	c.stopLoad()
	c.stopRedis()
	return c.node.Close()
}
