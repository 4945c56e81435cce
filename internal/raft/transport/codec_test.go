package transport

import (
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/wire"
)

// newPopulatedMessage returns a message with a distinct value in each field that Raft uses, so that
// the tests detect a field added by a later version of the library.
func newPopulatedMessage[M any]() *M {
	unused, count := []string{"Leader", "Candidate", "Peers", "Extensions", "AppendedAt"}, 0
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch count++; v.Kind() {
		case reflect.Struct:
			for field, value := range v.Fields() {
				if !slices.Contains(unused, field.Name) {
					fill(value)
				}
			}
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0))
			fill(v.Index(1))
		case reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(count).Convert(v.Type()))
		}
	}
	m := new(M)
	fill(reflect.ValueOf(m).Elem())
	return m
}

// newPipeRPCClient returns an rpcClient whose requests arrive on inboundRPCs. It counts connections
// in dialCount.
func newPipeRPCClient(t *testing.T, inboundRPCs chan<- raft.RPC, dialCount *int) *rpcClient {
	return newRPCClient("", func(cluster.Server) (net.Conn, error) {
		clientEnd, serverEnd := net.Pipe()
		*dialCount++
		t.Cleanup(func() { clientEnd.Close() })
		go func() {
			defer serverEnd.Close()
			_ = serveRaftRPCs(t.Context(), serverEnd, inboundRPCs, NewTimeouts(raftconfig.DefaultElectionTimeout), MaxVoteHold) // the client reports any error
		}()
		return clientEnd, nil
	}, NewTimeouts(raftconfig.DefaultElectionTimeout))
}

func requireRoundTrip[A, R any](t *testing.T, inboundRPCs <-chan raft.RPC, send func(raft.ServerID, raft.ServerAddress, *A, *R) error) {
	resp, done := new(R), make(chan error)
	go func() { done <- send("n2", "there", newPopulatedMessage[A](), resp) }()
	rpc := <-inboundRPCs
	require.Equal(t, newPopulatedMessage[A](), rpc.Command)
	if snapshot, ok := rpc.Command.(*raft.InstallSnapshotRequest); ok {
		data, err := io.ReadAll(rpc.Reader)
		require.NoError(t, err)
		require.Equal(t, strings.Repeat("s", int(snapshot.Size)), string(data))
	}
	rpc.Respond(newPopulatedMessage[R](), nil)
	require.NoError(t, <-done)
	expected := newPopulatedMessage[R]()
	if ack, ok := any(expected).(*raft.AppendEntriesResponse); ok {
		setHeaderNumber(&ack.RPCHeader, uint64(MaxVoteHold))
	}
	require.Equal(t, expected, resp)
}

func TestRPCClientRoundTripsEveryMessageOnOneConn(t *testing.T) {
	inboundRPCs, dialCount := make(chan raft.RPC), 0
	c := newPipeRPCClient(t, inboundRPCs, &dialCount)
	requireRoundTrip(t, inboundRPCs, c.AppendEntries)
	requireRoundTrip(t, inboundRPCs, c.RequestVote)
	requireRoundTrip(t, inboundRPCs, c.RequestPreVote)
	requireRoundTrip(t, inboundRPCs, c.TimeoutNow)
	require.Equal(t, 1, dialCount)
	requireRoundTrip(t, inboundRPCs, func(id raft.ServerID, addr raft.ServerAddress, args *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse) error {
		return c.InstallSnapshot(id, addr, args, resp, strings.NewReader(strings.Repeat("s", 1000)))
	})
	require.Equal(t, 2, dialCount, "heartbeats get a connection before a snapshot is sent")
	require.Len(t, c.idleConns[cluster.Server{Name: "n2", Addr: "there"}], 1, "a connection is closed after a snapshot")
	requireRoundTrip(t, inboundRPCs, c.AppendEntries)
}

func TestRPCClientDiscardsResponseAfterTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inboundRPCs, dialCount := make(chan raft.RPC, 1), 0
		c, start := newPipeRPCClient(t, inboundRPCs, &dialCount), time.Now()
		require.Error(t, c.RequestVote("n2", "there", new(raft.RequestVoteRequest), new(raft.RequestVoteResponse)))
		require.Equal(t, rpcTimeout, time.Since(start))
		timedOutRPC := <-inboundRPCs
		timedOutRPC.Respond(&raft.RequestVoteResponse{Granted: true}, nil)

		go func() {
			rpc := <-inboundRPCs
			rpc.Respond(nil, raft.ErrRaftShutdown)
		}()
		require.EqualError(t, c.RequestVote("n2", "there", new(raft.RequestVoteRequest), new(raft.RequestVoteResponse)), raft.ErrRaftShutdown.Error())
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(wire.Marshal((&rpcRequest{rpcAppendEntries, newPopulatedMessage[raft.AppendEntriesRequest]()}).fields))
	f.Add(wire.Marshal((&rpcRequest{rpcInstallSnapshot, newPopulatedMessage[raft.InstallSnapshotRequest]()}).fields))
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = wire.Decode(data, (&rpcResponse{message: new(raft.AppendEntriesResponse)}).fields) // it only must not panic
		var first, second rpcRequest
		if wire.Decode(data, first.fields) == nil {
			require.NoError(t, wire.Decode(wire.Marshal(first.fields), second.fields))
			require.Equal(t, first, second)
		}
	})
}
