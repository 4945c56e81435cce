// Package transport carries the RPCs of hashicorp/raft between members, with timeouts that adapt to
// measured delays. It also filters and rewrites RPCs to work around defects of that library.
package transport

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
)

const (
	// pollInterval is the interval between heartbeats to an unreachable server.
	pollInterval = 50 * time.Millisecond
	// maxAppendBytes is the size at which an AppendEntries request accepts no more entries.
	maxAppendBytes = 1 << 20
)

// An rpcSender is the outbound half of [raft.Transport]. [rpcClient] implements it.
type rpcSender interface {
	LocalAddr() raft.ServerAddress
	EncodePeer(raft.ServerID, raft.ServerAddress) []byte
	DecodePeer([]byte) raft.ServerAddress
	AppendEntries(raft.ServerID, raft.ServerAddress, *raft.AppendEntriesRequest, *raft.AppendEntriesResponse) error
	InstallSnapshot(raft.ServerID, raft.ServerAddress, *raft.InstallSnapshotRequest, *raft.InstallSnapshotResponse, io.Reader) error
	RequestVote(raft.ServerID, raft.ServerAddress, *raft.RequestVoteRequest, *raft.RequestVoteResponse) error
	TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error
	raft.WithPreVote // required here, because Raft silently disables pre-vote without it
}

// Config configures a [Transport]. All fields are required.
type Config struct {
	Name        cluster.ServerName                     // of this node
	Dial        func(cluster.Server) (net.Conn, error) // its connections must close when the node stops
	Timeouts    *Timeouts
	AsyncAppend *storage.AsyncAppend
	// IsReplicatingTo reports whether this node is still the leader of term, and id is still a
	// member.
	IsReplicatingTo func(id raft.ServerID, term uint64) bool
}

// A Transport implements [raft.Transport], and works around unsafe or slow behavior of
// hashicorp/raft.
type Transport struct {
	rpcSender
	closeIdleConns   func()
	timeouts         *Timeouts
	isReplicatingTo  func(id raft.ServerID, term uint64) bool
	progress         progressTracker
	asyncAppend      *storage.AsyncAppend
	followerThrottle followerThrottle
	commitFloor      commitFloor
	voteGuard        voteGuard
	repliesReleased  atomic.Pointer[chan struct{}] // see BlockReplies
	consumerCh       chan raft.RPC                 // RPCs that inboundFilter has forwarded
	inboundRPCs      chan raft.RPC                 // from other members, read by inboundFilter
}

// New returns a transport, which passes no RPC to Raft until [Transport.RunInboundFilter] runs.
func New(config Config) *Transport {
	client := newRPCClient(config.Name, config.Dial, config.Timeouts)
	return &Transport{
		rpcSender: client, closeIdleConns: client.closeIdleConns, timeouts: config.Timeouts,
		isReplicatingTo: config.IsReplicatingTo, asyncAppend: config.AsyncAppend,
		voteGuard:  voteGuard{hold: min(config.Timeouts.minElectionTimeout, MaxVoteHold)},
		consumerCh: make(chan raft.RPC), inboundRPCs: make(chan raft.RPC),
	}
}

// ServeConn serves the RPCs of another member, until I/O on conn fails or ctx is done.
func (t *Transport) ServeConn(ctx context.Context, conn net.Conn) error {
	return serveRaftRPCs(ctx, conn, t.inboundRPCs, t.timeouts, t.voteGuard.hold)
}

// InboundRPCs returns the input of the inbound filter, for an RPC that this node creates.
func (t *Transport) InboundRPCs() chan<- raft.RPC { return t.inboundRPCs }

// FilteredRPCs returns the channel that Raft reads, for an RPC that must bypass the inbound filter.
func (t *Transport) FilteredRPCs() chan<- raft.RPC { return t.consumerCh }

// CloseIdleConns empties the connection pool, which may hold connections to removed members.
func (t *Transport) CloseIdleConns() { t.closeIdleConns() }

// Consumer implements [raft.Transport].
func (t *Transport) Consumer() <-chan raft.RPC { return t.consumerCh }

// SetHeartbeatHandler disables the heartbeat fast path, which races with Raft's main loop.
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline disables pipelining, which can stall a follower after one rejection.
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries implements [raft.Transport].
func (t *Transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	// Raft bounds only the number of entries. It reads args again to advance the follower's match
	// index, so args.Entries can be truncated here.
	size := 0
	for i, entry := range args.Entries {
		if entry.Type == storage.LogStub { // the log was compacted while Raft read it
			return raft.ErrLogNotFound
		}
		if size += len(entry.Data); size >= maxAppendBytes {
			args.Entries = args.Entries[:i+1]
			break
		}
	}
	last := args.PrevLogEntry + uint64(len(args.Entries))
	// A follower commits up to the end of its own log, which may end with entries of a deposed
	// leader. So limit the commit index to what this request verifies.
	args.LeaderCommitIndex = t.asyncAppend.ClampToSynced(min(args.LeaderCommitIndex, last))

	err := t.sendAppendEntries(id, addr, args, resp)
	var matchIndex uint64
	if err == nil && resp.Success {
		matchIndex = last
	}
	t.progress.recordResult(id, args.Term, err == nil, matchIndex)
	defer t.waitUntilRepliesUnblocked()
	switch catchingUp := size >= maxAppendBytes || len(args.Entries) == raftconfig.MaxAppendEntries; {
	case err != nil:
		t.waitUntilReachable(id, addr, args.RPCHeader, args.Term)
	case resp.Success && len(args.Entries) > 0 && t.followerThrottle.recordAck(id, args.Term, last) && !catchingUp:
		time.Sleep(followerThrottleDelay)
	}
	return err
}

// BlockReplies withholds AppendEntries responses from Raft until release is called. Raft reads a
// follower's replication state without a lock when a response arrives, and rewrites that state just
// after it dispatches the entry that changes the follower's address.
func (t *Transport) BlockReplies() (release func()) {
	released := make(chan struct{})
	t.repliesReleased.Store(&released)
	return func() { close(released) }
}

func (t *Transport) waitUntilRepliesUnblocked() {
	if released := t.repliesReleased.Load(); released != nil {
		<-*released
	}
}

// InstallSnapshot implements [raft.Transport].
func (t *Transport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, args *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.rpcSender.InstallSnapshot(id, addr, args, resp, data)
	if err != nil {
		t.waitUntilReachable(id, addr, args.RPCHeader, args.Term)
	}
	return err
}

// waitUntilReachable delays reporting a failed RPC until server id responds again. Raft doubles its
// backoff after each failure, up to 10 s, and a restarted member would wait that long for entries
// while a quorum may depend on it.
func (t *Transport) waitUntilReachable(id raft.ServerID, addr raft.ServerAddress, header raft.RPCHeader, term uint64) {
	for t.isReplicatingTo(id, term) {
		if _, err := t.SendHeartbeat(id, addr, header, term); err == nil {
			return
		}
		time.Sleep(pollInterval)
	}
}

// SendHeartbeat sends an empty AppendEntries, and reports whether server id accepts this node as
// the leader of term.
func (t *Transport) SendHeartbeat(id raft.ServerID, addr raft.ServerAddress, header raft.RPCHeader, term uint64) (isFollowing bool, err error) {
	var resp raft.AppendEntriesResponse
	err = t.sendAppendEntries(id, addr, &raft.AppendEntriesRequest{RPCHeader: header, Term: term}, &resp)
	t.progress.recordResult(id, term, err == nil, 0)
	return err == nil && resp.Success && resp.Term == term, err
}
