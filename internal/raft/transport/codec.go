package transport

import (
	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/wire"
)

// maxMessageBytes fits the largest entry plus the most bytes that can precede it in one
// AppendEntries request.
const maxMessageBytes = wal.MaxDataBytes + 2*maxAppendBytes

// A message is one of Raft's requests or responses.
type message = raft.WithRPCHeader

// An rpcType identifies the request type on the wire.
type rpcType uint8

const (
	rpcAppendEntries rpcType = iota + 1
	rpcRequestVote
	rpcRequestPreVote
	rpcInstallSnapshot
	rpcTimeoutNow
)

// An rpcRequest is a Raft request with its type tag.
type rpcRequest struct {
	rpcType rpcType
	message
}

func (r *rpcRequest) fields(c *wire.Codec) {
	if wire.Uint(c, &r.rpcType); c.Decoding() {
		switch r.rpcType {
		case rpcAppendEntries:
			r.message = new(raft.AppendEntriesRequest)
		case rpcRequestVote:
			r.message = new(raft.RequestVoteRequest)
		case rpcRequestPreVote:
			r.message = new(raft.RequestPreVoteRequest)
		case rpcInstallSnapshot:
			r.message = new(raft.InstallSnapshotRequest)
		case rpcTimeoutNow:
			r.message = new(raft.TimeoutNowRequest)
		}
	}
	messageFields(c, r.message)
}

// An rpcResponse holds either errorText or a message of the type that matches its request.
type rpcResponse struct {
	errorText string
	message
}

func (r *rpcResponse) fields(c *wire.Codec) {
	if wire.String(c, &r.errorText); r.errorText == "" {
		messageFields(c, r.message)
	}
}

func messageFields(c *wire.Codec, m message) {
	switch m := m.(type) {
	case *raft.AppendEntriesRequest:
		headerFields(c, &m.RPCHeader, &m.Term, &m.PrevLogEntry, &m.PrevLogTerm, &m.LeaderCommitIndex)
		wire.List(c, &m.Entries, raftconfig.MaxAppendEntries, logFields)
	case *raft.AppendEntriesResponse:
		headerFields(c, &m.RPCHeader, &m.Term, &m.LastLog)
		wire.Bool(c, &m.Success)
		wire.Bool(c, &m.NoRetryBackoff)
	case *raft.RequestVoteRequest:
		headerFields(c, &m.RPCHeader, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
		wire.Bool(c, &m.LeadershipTransfer)
	case *raft.RequestVoteResponse:
		headerFields(c, &m.RPCHeader, &m.Term)
		wire.Bool(c, &m.Granted)
	case *raft.RequestPreVoteRequest:
		headerFields(c, &m.RPCHeader, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
	case *raft.RequestPreVoteResponse:
		headerFields(c, &m.RPCHeader, &m.Term)
		wire.Bool(c, &m.Granted)
	case *raft.InstallSnapshotRequest:
		headerFields(c, &m.RPCHeader, &m.Term, &m.LastLogIndex, &m.LastLogTerm, &m.ConfigurationIndex)
		wire.Int(c, &m.SnapshotVersion)
		wire.Int(c, &m.Size)
		wire.String(c, &m.Configuration)
	case *raft.InstallSnapshotResponse:
		headerFields(c, &m.RPCHeader, &m.Term)
		wire.Bool(c, &m.Success)
	case *raft.TimeoutNowRequest:
		headerFields(c, &m.RPCHeader)
	case *raft.TimeoutNowResponse:
		headerFields(c, &m.RPCHeader)
	default:
		c.Fail("unknown Raft message type")
	}
}

// headerFields encodes or decodes h, followed by numbers, which are terms and indexes. Fields that
// hashicorp/raft keeps for older protocol versions are omitted from all messages.
func headerFields(c *wire.Codec, h *raft.RPCHeader, numbers ...*uint64) {
	wire.Int(c, &h.ProtocolVersion)
	wire.String(c, &h.ID)
	wire.String(c, &h.Addr)
	for _, n := range numbers {
		wire.Uint(c, n)
	}
}

// logFields encodes or decodes the fields of entry that the log persists.
func logFields(entry **raft.Log, c *wire.Codec) {
	if c.Decoding() {
		*entry = new(raft.Log)
	}
	e := *entry
	wire.Uint(c, &e.Index)
	wire.Uint(c, &e.Term)
	wire.Uint(c, &e.Type)
	wire.String(c, &e.Data)
}
