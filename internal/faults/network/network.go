// Package network routes the connections between processes through one proxy on loopback, where
// rules can block, delay, throttle or drop their traffic. Processes use virtual addresses that only
// the proxy resolves, so a process can restart on another port, and the proxy dials only registered
// listeners.
package network

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// A Flow is one direction of a connection between two named processes.
type Flow struct {
	From, To string
	Reply    bool // the direction is toward the process that dialed
}

// A Rule injects a fault into the flows that it matches.
type Rule struct {
	Match func(Flow) bool
	// MatchChunk, if set, limits the rule to some chunks of those flows.
	MatchChunk func(chunk []byte) bool
	// Block stalls traffic until the rule is removed, as TCP does in a partition.
	Block bool
	Delay time.Duration
	// BytesPerSecond, if set, is shared by all flows from one process to another.
	BytesPerSecond int
	// Drop, if set, selects chunks to drop. A drop closes the connection.
	Drop func(chunk []byte) bool

	removed   chan struct{}
	busyUntil map[Flow]time.Time // by direction, with Reply false; guarded by Proxy.mu
}

// A Proxy is a fault-injecting TCP proxy. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	mu        sync.Mutex
	endpoints map[string]endpoint // by virtual address
	rules     []*Rule
}

type endpoint struct{ process, listenAddr string }

// Listen listens on a free loopback port.
func Listen() (*net.TCPListener, error) {
	return net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

// NewProxy starts a proxy.
func NewProxy() (*Proxy, error) {
	listener, err := Listen()
	if err != nil {
		return nil, err
	}
	s := &Proxy{listener: listener, endpoints: map[string]endpoint{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.workers.Go(func() { s.serveConn(conn) })
		}
	})
	return s, nil
}

// Addr returns the proxy's address, for [NewDialer].
func (s *Proxy) Addr() string { return s.listener.Addr().String() }

// Close closes all connections.
func (s *Proxy) Close() {
	s.stop()
	s.listener.Close()
	s.workers.Wait()
}

// NewDialer returns a function that dials through the proxy at proxyAddr, on behalf of process.
func NewDialer(proxyAddr, process string) func(ctx context.Context, addr string) (net.Conn, error) {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxyAddr)
		if err == nil {
			_, _ = fmt.Fprintln(conn, process, addr) // on failure, the caller's first read fails too
		}
		return conn, err
	}
}

// Register routes the virtual address addr to the listener of process.
func (s *Proxy) Register(addr, process string, listener net.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoints[addr] = endpoint{process, listener.String()}
}

// Unregister rejects new connections to process.
func (s *Proxy) Unregister(process string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.endpoints, func(_ string, e endpoint) bool { return e.process == process })
}

// AddRule applies rule to new and open connections until remove is called. remove is idempotent.
func (s *Proxy) AddRule(rule Rule) (remove func()) {
	rule.removed, rule.busyUntil = make(chan struct{}), map[Flow]time.Time{}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = append(s.rules, &rule)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rules = slices.DeleteFunc(slices.Clone(s.rules), func(r *Rule) bool { return r == &rule })
		close(rule.removed)
	})
}

func (s *Proxy) serveConn(clientConn net.Conn) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { clientConn.Close() })

	var from, addr string
	in := bufio.NewReader(clientConn)
	if _, err := fmt.Fscanln(in, &from, &addr); err != nil {
		return
	}
	s.mu.Lock()
	to, isRegistered := s.endpoints[addr]
	s.mu.Unlock()
	if !isRegistered {
		return
	}
	serverConn, err := new(net.Dialer).DialContext(ctx, "tcp", to.listenAddr)
	if err != nil {
		return
	}
	defer serverConn.Close()
	s.workers.Go(func() {
		defer cancel()
		s.forward(ctx, Flow{to.process, from, true}, serverConn, clientConn)
	})
	s.forward(ctx, Flow{from, to.process, false}, in, serverConn)
}

// forward copies data until the flow ends. The rules also apply to the close, so a partition hides
// it.
func (s *Proxy) forward(ctx context.Context, flow Flow, from io.Reader, to io.Writer) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if !s.applyRules(ctx, flow, buffer[:n]) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// applyRules waits as the matching rules require, and reports whether chunk is delivered.
func (s *Proxy) applyRules(ctx context.Context, flow Flow, chunk []byte) bool {
	s.mu.Lock()
	rules := s.rules
	s.mu.Unlock()
	for _, rule := range rules {
		switch {
		case !rule.Match(flow), rule.MatchChunk != nil && !rule.MatchChunk(chunk):
		case rule.Drop != nil && rule.Drop(chunk):
			return false
		case rule.Block:
			select {
			case <-rule.removed:
			case <-ctx.Done():
				return false
			}
		case rule.BytesPerSecond > 0:
			time.Sleep(time.Until(s.reserveBandwidth(rule, flow, len(chunk))))
		default:
			time.Sleep(rule.Delay)
		}
	}
	return true
}

// reserveBandwidth returns the time at which byteCount more bytes have crossed flow's link.
func (s *Proxy) reserveBandwidth(rule *Rule, flow Flow, byteCount int) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	link := Flow{From: flow.From, To: flow.To}
	queueing := max(time.Until(rule.busyUntil[link]), 0)
	rule.busyUntil[link] = time.Now().Add(queueing + time.Duration(byteCount)*time.Second/time.Duration(rule.BytesPerSecond))
	return rule.busyUntil[link]
}
