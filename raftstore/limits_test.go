package raftstore

import (
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/raft/leader"
	"github.com/tenon/tenon/internal/testutil/testlimits"
	"github.com/tenon/tenon/internal/validate"
)

// A pipeListener accepts in-process connections without a goroutine for each.
type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7421} }

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l:
		return conn, nil
	case <-time.After(time.Millisecond):
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error { return nil }

func TestLimitsOfANode(t *testing.T) {
	probes := map[string]func(t *testing.T, n int64){
		"Members of a cluster": func(t *testing.T, n int64) {
			check := func(members int64) error {
				config := Config{Dir: "data", ID: "n0", Peers: map[string]string{}}
				for i := range members {
					config.Peers[fmt.Sprint("n", i)] = fmt.Sprint("127.0.0.1:", 7421+i)
				}
				return config.fillDefaults()
			}
			require.NoError(t, check(n))
			require.ErrorIs(t, check(n+1), validate.ErrInvalid)
		},
		"Connections, apart from the Redis port": func(t *testing.T, n int64) {
			listener := make(pipeListener)
			node, err := Open(t.Context(), Config{InMemory: true, Listener: listener})
			require.NoError(t, err)
			defer node.Close()
			// send fails once the node has closed a new connection.
			send := func() error {
				clientEnd, serverEnd := net.Pipe()
				listener <- serverEnd
				_, err := io.WriteString(clientEnd, "t")
				return err
			}
			for range n {
				require.NoError(t, send())
			}
			require.ErrorIs(t, send(), io.ErrClosedPipe)
		},
		"Requests that wait at the leader": func(t *testing.T, n int64) {
			queue := leader.NewQueueBackpressure()
			queue.Add(int(n))
			require.False(t, queue.IsOverLimit())
			queue.Add(1)
			require.True(t, queue.IsOverLimit())
		},
	}
	testlimits.ForEach(t, "..", "Node", probes, func(_ string, limit testlimits.Limit, probe func(*testing.T, int64)) {
		synctest.Test(t, func(t *testing.T) { probe(t, limit.LastAllowed) })
	})
}
