package raftstore_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/resp"
)

// overloadSessionTimeout is the session timeout of the overload tests. Each overload lasts several
// times as long.
const overloadSessionTimeout = 2 * time.Second

// runOverloadTest runs test on a single node with overloadSessionTimeout.
func runOverloadTest(t *testing.T, test func(*testing.T, *testcluster.Cluster), configure ...func(*raftstore.Config)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test(t, testcluster.Start(t, 1, append(configure, func(c *raftstore.Config) { c.SessionTimeout = overloadSessionTimeout })...))
	})
}

// requireLeasesSurvive makes each of holders hold two locks and a message while the load of
// startOverload runs, and fails if any lease is lost.
func requireLeasesSurvive(t *testing.T, holders []*engine.Engine, startOverload func(*sync.WaitGroup)) {
	var renewers, writers sync.WaitGroup
	defer renewers.Wait()
	done := make(chan struct{})
	defer close(done)
	ctx := t.Context()
	for i, e := range holders {
		renewed, err := e.Lock(fmt.Sprint("renewed", i)).Acquire(ctx)
		require.NoError(t, err)
		fixedLease, err := e.Lock(fmt.Sprint("fixed", i)).WithLease(overloadSessionTimeout).Acquire(ctx)
		require.NoError(t, err)
		q := engine.NewQueue(e, fmt.Sprint("jobs", i), engine.String())
		_, err = q.Offer(ctx, "a", "", 0)
		require.NoError(t, err)
		d, err := q.Take(ctx, time.Minute)
		require.NoError(t, err)
		renewers.Go(func() {
			defer func() { assert.NoError(t, renewed.Release(), "holder %d", i) }()
			for {
				start := time.Now()
				if !assert.NoError(t, fixedLease.Extend(ctx, overloadSessionTimeout), "holder %d", i) {
					return
				}
				assert.NoError(t, d.Extend(ctx, overloadSessionTimeout))
				assert.Less(t, time.Since(start), overloadSessionTimeout)
				select {
				case <-done:
					return
				case <-time.After(time.Until(start.Add(overloadSessionTimeout / 4))):
				}
			}
		})
	}
	start := time.Now()
	startOverload(&writers)
	writers.Wait()
	require.Greater(t, time.Since(start), 2*overloadSessionTimeout, "the overload is too short to test lease expiry")
}

// startConcurrentSets starts callCount concurrent Set calls, each with a value of valueBytes.
func startConcurrentSets(t *testing.T, writers *sync.WaitGroup, e *engine.Engine, callCount, valueBytes int) {
	keys, value := engine.NewKeys(e, engine.String()), strings.Repeat("x", valueBytes)
	for range callCount {
		writers.Go(func() { assert.NoError(t, keys.Set(t.Context(), "k", value, engine.Forever)) })
	}
}

// serveRedis serves the Redis protocol for e, and returns a function that dials it.
func serveRedis(t *testing.T, c *testcluster.Cluster, e *engine.Engine) func() net.Conn {
	const addr = "127.0.0.1:7379"
	listener, serveErr := c.Net.Listen("redis", addr), make(chan error)
	go func() {
		serveErr <- resp.Serve(t.Context(), listener, e, resp.Config{CommandTimeout: 10 * time.Second})
	}()
	t.Cleanup(func() {
		assert.NoError(t, <-serveErr)
		c.Net.Reset("redis")
	})
	return func() net.Conn {
		conn, err := c.Net.Dialer("app")(t.Context(), addr)
		require.NoError(t, err)
		return conn
	}
}

// expectReply sends the Redis command args, and checks that the reply starts with expected.
func expectReply(t *testing.T, conn net.Conn, expected string, args ...string) {
	fmt.Fprintf(conn, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(conn, "$%d\r\n%s\r\n", len(arg), arg)
	}
	actual := make([]byte, len(expected))
	_, err := io.ReadFull(conn, actual)
	assert.NoError(t, err)
	assert.Equal(t, expected, string(actual))
}

func withShortSession(c *client.Config) { c.SessionTimeout = overloadSessionTimeout }

func TestLeasesSurviveOverloadOnASlowDisk(t *testing.T) {
	runOverloadTest(t, func(t *testing.T, c *testcluster.Cluster) {
		member, remote, idle := c.Node("n1").Engine(), c.Dial("a", withShortSession), c.Dial("b", withShortSession)
		dial, value := serveRedis(t, c, member), strings.Repeat("x", 100<<10)
		requireLeasesSurvive(t, []*engine.Engine{member, remote, idle}, func(writers *sync.WaitGroup) {
			for _, e := range []*engine.Engine{member, remote, c.Dial("c"), c.Dial("d")} {
				startConcurrentSets(t, writers, e, 500, 900)
				startConcurrentSets(t, writers, e, 8, 256<<10)
			}
			for range 20 {
				conn := dial()
				writers.Go(func() { expectReply(t, conn, "+OK", "SET", "k", value) })
			}
		})
	}, withSlowDisk(overloadSessionTimeout/8, func(string) bool { return true }))
}

// A throttledConn carries 4 MB/s in each direction.
type throttledConn struct{ net.Conn }

const delayPerByte = 250 * time.Nanosecond

func (c throttledConn) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * delayPerByte)
	return c.Conn.Write(p)
}

func (c throttledConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * delayPerByte)
	return n, err
}

func TestLeasesSurviveOverloadOnASlowConnection(t *testing.T) {
	const callCount, valueBytes = 80, 256 << 10
	for name, startOverload := range map[string]func(t *testing.T, writers *sync.WaitGroup, holder, other *engine.Engine){
		"small writes": func(t *testing.T, writers *sync.WaitGroup, holder, _ *engine.Engine) {
			startConcurrentSets(t, writers, holder, 18_000, 900)
		},
		"large reads": func(t *testing.T, writers *sync.WaitGroup, holder, _ *engine.Engine) {
			keys := engine.NewKeys(holder, engine.String())
			require.NoError(t, keys.Set(t.Context(), "k", strings.Repeat("x", valueBytes), engine.Forever))
			for range callCount {
				writers.Go(func() {
					value, _, err := keys.Get(t.Context(), "k")
					assert.NoError(t, err)
					assert.True(t, len(value) == valueBytes)
				})
			}
		},
		"events": func(t *testing.T, writers *sync.WaitGroup, holder, other *engine.Engine) {
			for range callCount {
				sub, err := engine.NewChannel(holder, "news", engine.String()).Subscribe(t.Context())
				require.NoError(t, err)
				writers.Go(func() {
					_, err := sub.Receive(t.Context())
					assert.NoError(t, err)
				})
			}
			_, err := engine.NewChannel(other, "news", engine.String()).Publish(t.Context(), strings.Repeat("x", valueBytes))
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOverloadTest(t, func(t *testing.T, c *testcluster.Cluster) {
				holder := c.Dial("a", withShortSession, func(config *client.Config) {
					config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
						conn, err := c.Net.Dialer("a")(ctx, addr)
						return throttledConn{conn}, err
					}
				})
				defer time.Sleep(time.Second) // for the last read or write
				defer holder.Close()
				requireLeasesSurvive(t, []*engine.Engine{holder}, func(writers *sync.WaitGroup) { startOverload(t, writers, holder, c.Node("n1").Engine()) })
			}, func(c *raftstore.Config) { c.Dir, c.Peers, c.InMemory = "", nil, true })
		})
	}
}

// The script's writes and the batch together exceed the maximum size of a log entry.
func TestLargestScriptConcurrentWithLargestTransaction(t *testing.T) {
	runOverloadTest(t, func(t *testing.T, c *testcluster.Cluster) {
		const valueBytes = engine.MaxValue - 100
		node, value := c.Node("n1"), strings.Repeat("x", valueBytes)
		script := fmt.Sprintf("local v = ('x'):rep(%d) redis.call('MSET', 'a', v, 'b', v) return 1", valueBytes)
		conn, other := serveRedis(t, c, node.Engine())(), c.Dial("a")
		incrementCounter(t, node.Engine(), 1)
		incrementCounter(t, other, 1)

		var calls sync.WaitGroup
		startConcurrentSets(t, &calls, other, 1, 0) // the requests below arrive while this write is appended
		synctest.Wait()
		calls.Go(func() { expectReply(t, conn, ":1", "EVAL", script, "0") })
		startConcurrentSets(t, &calls, node.Engine(), 10, 900)
		synctest.Wait()
		_, err := engine.NewQueue(other, "jobs", engine.String()).OfferBatch(t.Context(), []engine.Offer[string]{{ID: "a", Payload: value}, {ID: "b", Payload: value}})
		calls.Wait()
		require.NoError(t, err)
		require.NoError(t, node.Err())
	}, withSlowDisk(overloadSessionTimeout/8, func(string) bool { return true }))
}
