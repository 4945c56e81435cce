// Package testnet is an in-memory network that can be partitioned. It blocks only on channels, so a
// cluster on it runs in testing/synctest's fake time.
package testnet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
)

// A Network connects named hosts. It is safe for concurrent use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener // by address
	aliases   map[string][]string  // the targets of each alias, in round-robin order
	blocked   map[route]bool
	limits    map[route]*bandwidthLimiter
	changed   chan struct{} // closed and replaced at each change of blocked or limits
	conns     map[*connection]bool
}

// A route is one direction between two hosts. AnyHost matches every host.
type route struct{ from, to string }

// AnyHost is the wildcard host in Block, Unblock and LimitBandwidth.
const AnyHost = "*"

// New returns a network with no partitions.
func New() *Network {
	return &Network{
		listeners: map[string]*listener{}, aliases: map[string][]string{},
		blocked: map[route]bool{}, limits: map[route]*bandwidthLimiter{}, changed: make(chan struct{}), conns: map[*connection]bool{},
	}
}

// Block creates a one-way partition: traffic from one host to another stalls, with no error.
func (n *Network) Block(from, to string) {
	n.updateRoutes(func() { n.blocked[route{from, to}] = true })
}

// Unblock undoes one Block.
func (n *Network) Unblock(from, to string) {
	n.updateRoutes(func() { delete(n.blocked, route{from, to}) })
}

// Isolate partitions host from all others in both directions.
func (n *Network) Isolate(host string) {
	n.Block(host, AnyHost)
	n.Block(AnyHost, host)
}

// Rejoin undoes Isolate.
func (n *Network) Rejoin(host string) {
	n.Unblock(host, AnyHost)
	n.Unblock(AnyHost, host)
}

// Heal removes every partition and bandwidth limit. Stalled data on open connections then arrives.
func (n *Network) Heal() {
	n.updateRoutes(func() {
		clear(n.blocked)
		clear(n.limits)
	})
}

// Reset closes a host's connections at both ends, and drops what is in flight.
func (n *Network) Reset(host string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.conns {
		if conn.from == host || conn.to == host {
			conn.reset()
		}
	}
}

func (n *Network) updateRoutes(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	close(n.changed)
	n.changed = make(chan struct{})
}

// waitForRoute waits until r is not blocked, and returns false if done is closed first.
func (n *Network) waitForRoute(r route, done <-chan struct{}) bool {
	for {
		n.mu.Lock()
		isBlocked, changed := n.blocked[r] || n.blocked[route{r.from, AnyHost}] || n.blocked[route{AnyHost, r.to}], n.changed
		n.mu.Unlock()
		select {
		case <-done:
			return false
		default:
		}
		if !isBlocked {
			return true
		}
		select {
		case <-changed:
		case <-done:
		}
	}
}

// Listen returns a listener for host at addr, which replaces any earlier listener there.
func (n *Network) Listen(host, addr string) net.Listener {
	l := &listener{host: host, addr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr)), conns: make(chan net.Conn)}
	l.ctx, l.close = context.WithCancel(context.Background())
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[addr] = l
	return l
}

// SetAlias routes dials of addr to targets in round-robin order, like a DNS name or a load
// balancer.
func (n *Network) SetAlias(addr string, targets ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.aliases[addr] = targets
}

func (n *Network) resolve(addr string) *listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if targets := n.aliases[addr]; len(targets) > 0 {
		n.aliases[addr], addr = slices.Concat(targets[1:], targets[:1]), targets[0]
	}
	return n.listeners[addr]
}

// Dialer returns the dial function of host.
func (n *Network) Dialer(host string) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		l := n.resolve(addr)
		errRefused := fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
		if l == nil {
			return nil, errRefused
		}
		if !n.waitForRoute(route{host, l.host}, ctx.Done()) || !n.waitForRoute(route{l.host, host}, ctx.Done()) {
			return nil, ctx.Err()
		}
		clientEnd, serverEnd, conn := n.connect(route{host, l.host})
		select {
		case l.conns <- serverEnd:
			return clientEnd, nil
		case <-l.ctx.Done():
		case <-ctx.Done():
		}
		conn.reset()
		return nil, errRefused
	}
}

// A connection is two pipes, with one forwarding goroutine for each direction between them.
type connection struct {
	route
	reset context.CancelFunc
}

func (n *Network) connect(r route) (clientEnd, serverEnd net.Conn, conn *connection) {
	clientEnd, a := net.Pipe()
	serverEnd, b := net.Pipe()
	ctx, reset := context.WithCancel(context.Background())
	conn = &connection{r, reset}
	n.mu.Lock()
	n.conns[conn] = true
	n.mu.Unlock()
	context.AfterFunc(ctx, func() {
		a.Close()
		b.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.conns, conn)
	})
	for _, direction := range []struct {
		route
		from, to net.Conn
	}{{r, a, b}, {route{r.to, r.from}, b, a}} {
		go func() {
			defer reset()
			n.forwardBytes(ctx, direction.route, direction.from, direction.to)
		}()
	}
	return clientEnd, serverEnd, conn
}

// forwardBytes copies one direction of a connection until from closes or ctx ends.
func (n *Network) forwardBytes(ctx context.Context, r route, from, to net.Conn) {
	delivered := make(chan struct{}) // closed once all chunks read so far are delivered
	close(delivered)
	for buf := make([]byte, 16<<10); ; {
		size, err := from.Read(buf)
		if !n.waitForRoute(r, ctx.Done()) || err != nil { // a partition delays the close too
			<-delivered
			return
		}
		arrival, nextSend := n.reserveBandwidth(r, size)
		if arrival.IsZero() {
			<-delivered
			// If that end has closed, the opposite goroutine propagates the close after its
			// remaining data.
			_, _ = to.Write(buf[:size])
			continue
		}
		chunk, previous, done := slices.Clone(buf[:size]), delivered, make(chan struct{})
		delivered = done
		go func() {
			defer close(done)
			sleepUntil(ctx, arrival)
			if <-previous; n.waitForRoute(r, ctx.Done()) {
				_, _ = to.Write(chunk) // as above
			}
		}()
		sleepUntil(ctx, nextSend)
	}
}

type listener struct {
	host  string
	addr  net.Addr
	conns chan net.Conn
	ctx   context.Context
	close context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
