package transport

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

func TestLongPauseRaisesTimeoutFourfoldAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeouts := NewTimeouts(raftconfig.DefaultElectionTimeout)
		timeouts.observeAppend(1)
		time.Sleep(time.Minute)
		timeouts.observeAppend(2)
		require.Equal(t, raftconfig.DefaultElectionTimeout, timeouts.GetElectionTimeout(), "an election is not a delay")
		time.Sleep(time.Minute)
		timeouts.observeAppend(2)
		require.Equal(t, 4*raftconfig.DefaultElectionTimeout, timeouts.GetElectionTimeout())
	})
}

// The peer buffers the whole request at once, so the sender sees no progress.
func TestBulkDeadlineBacksOffUntilTransferSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const drainTime = 30 * time.Second
		defer time.Sleep(drainTime)
		c := newRPCClient("", func(cluster.Server) (net.Conn, error) {
			clientEnd, serverEnd := net.Pipe()
			go func() {
				defer serverEnd.Close()
				peer := newPeerConn(serverEnd, serverEnd)
				if peer.readFrame(new(rpcRequest).fields) == nil {
					time.Sleep(drainTime)
					_, _ = serverEnd.Write(peer.encodeFrame((&rpcResponse{message: new(raft.AppendEntriesResponse)}).fields)) // the client reports any error
				}
			}()
			return clientEnd, nil
		}, NewTimeouts(raftconfig.DefaultElectionTimeout))
		defer c.closeIdleConns()
		args := &raft.AppendEntriesRequest{Entries: []*raft.Log{{Data: make([]byte, 1<<20)}}}
		for range 2 {
			require.Error(t, c.AppendEntries("n2", "there", args, new(raft.AppendEntriesResponse)))
		}
		require.NoError(t, c.AppendEntries("n2", "there", args, new(raft.AppendEntriesResponse)))
	})
}

// Raft's main loop reads a snapshot, and cannot vote until that read fails.
func TestStalledSnapshotFailsRegardlessOfItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := net.Pipe()
		inboundRPCs := make(chan raft.RPC)
		go func() {
			_ = serveRaftRPCs(t.Context(), serverEnd, inboundRPCs, NewTimeouts(raftconfig.DefaultElectionTimeout), MaxVoteHold)
		}() // ends with the test
		_, err := clientEnd.Write(newPeerConn(clientEnd, clientEnd).encodeFrame((&rpcRequest{rpcInstallSnapshot, &raft.InstallSnapshotRequest{Size: 1 << 30}}).fields))
		require.NoError(t, err)
		start := time.Now()
		_, err = io.Copy(io.Discard, (<-inboundRPCs).Reader)
		require.Error(t, err)
		require.Equal(t, rpcTimeout, time.Since(start))
	})
}
