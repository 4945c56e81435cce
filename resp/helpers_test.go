package resp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/resp"
)

// A testServer is a Redis server on an in-memory network. It stops when the test ends.
type testServer struct {
	t   *testing.T
	net *testnet.Network
}

const serverAddr = "127.0.0.1:7379"

func startServer(t *testing.T, e *engine.Engine, config resp.Config) testServer {
	s := testServer{t, testnet.New()}
	listener := s.net.Listen("server", serverAddr)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- resp.Serve(ctx, listener, e, config) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-done)
		s.net.Reset("server")
	})
	return s
}

// runInEachMode runs test on a memory engine, on single nodes with and without a data directory,
// and on a follower. The engine passed to test shares the server's state; in a cluster it is the
// leader's.
func runInEachMode(t *testing.T, maxMemory int64, test func(*testing.T, testServer, *engine.Engine)) {
	for mode, nodeCount := range map[string]int{"memory": 0, "in-memory node": 1, "single node": 1, "follower": 3} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))) // recorded cases depend on the date
				if nodeCount == 0 {
					e := newEngine(t, maxMemory)
					test(t, startServer(t, e, resp.Config{}), e)
					return
				}
				c := testcluster.Start(t, nodeCount, func(config *raftstore.Config) {
					if config.MaxMemory = maxMemory; mode == "in-memory node" {
						config.Dir, config.Peers, config.InMemory = "", nil, true
					}
				})
				enableScripts(c)
				serverID := append(c.Followers(), c.Leader())[0]
				test(t, startServer(t, c.Node(serverID).Engine(), resp.Config{}), c.Node(c.Leader()).Engine())
			})
		})
	}
}

func newEngine(t *testing.T, maxMemory int64) *engine.Engine {
	e, err := engine.New(engine.Config{MaxMemory: maxMemory})
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

func enableScripts(c *testcluster.Cluster) {
	for _, id := range c.IDs {
		resp.EnableScripts(c.Node(id).Engine())
	}
}

func runInMemory(t *testing.T, config resp.Config, test func(*testing.T, testServer)) {
	synctest.Test(t, func(t *testing.T) { test(t, startServer(t, newEngine(t, 0), config)) })
}

// A client returns replies in the notation of testdata/README.md, except that errors keep their
// full text.
type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (s testServer) dial() *client {
	conn, err := s.net.Dialer("client")(s.t.Context(), serverAddr)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return &client{conn, s.t, bufio.NewReader(conn)}
}

func encodeCommand(argv ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(argv))
	for _, arg := range argv {
		fmt.Fprintf(&b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b.String()
}

// write ignores errors: the next readReply reports a closed connection.
func (c *client) write(text string) { _, _ = io.WriteString(c, text) }

func (c *client) runCommand(argv ...string) any {
	c.write(encodeCommand(argv...))
	return c.readReply()
}

// expectReply sends line as an inline command, unless it is empty, and compares the formatted reply
// with expected. An error reply only needs expected as a prefix.
func (c *client) expectReply(line, expected string) {
	c.t.Helper()
	if line != "" {
		c.write(line + "\r\n")
	}
	if actual := fmt.Sprint(c.readReply()); actual != expected && (expected[0] != '-' || !strings.HasPrefix(actual, expected)) {
		c.t.Errorf("%.100s: expected %.200s, actual %.200s", line, expected, actual)
	}
}

// expectTranscript calls expectReply for each line of the form "COMMAND => reply".
func (c *client) expectTranscript(lines string) {
	c.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, expected, _ := strings.Cut(line, "=>")
		c.expectReply(strings.TrimSpace(command), strings.TrimSpace(expected))
	}
}

func (c *client) readReply() any {
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	line, err := c.in.ReadString('\n')
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // It is not wrapped.
		return "timed out"
	} else if err != nil {
		return "closed"
	}
	line = strings.TrimSuffix(line, "\r\n")
	if nullName := map[string]string{"$-1": "nil", "*-1": "nil-array", "_": "null"}[line]; nullName != "" {
		return nullName
	}
	n, _ := strconv.ParseInt(line[1:], 10, 64)
	switch line[0] {
	case ':':
		return n
	case '$', '=':
		text := make([]byte, n+2)
		if _, err := io.ReadFull(c.in, text); err != nil {
			return "closed"
		}
		return line[:1] + string(text[:n])
	case '*':
		return c.readItems(n)
	case '%':
		return map[string]any{"map": groupPairs(c.readItems(2 * n))}
	case '~':
		return map[string]any{"set": c.readItems(n)}
	case '>':
		return map[string]any{"push": c.readItems(n)}
	}
	return line
}

func (c *client) readItems(n int64) []any {
	items := make([]any, n)
	for i := range items {
		items[i] = c.readReply()
	}
	return items
}

func groupPairs(items []any) []any {
	var pairs []any
	for i := 0; i+1 < len(items); i += 2 {
		pairs = append(pairs, items[i:i+2])
	}
	return pairs
}
