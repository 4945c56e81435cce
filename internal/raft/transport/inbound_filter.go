package transport

import (
	"context"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/raft/storage"
)

// An inboundFilter forwards RPCs from other members to Raft, in order, without the entries and
// snapshots that the node already has. Raft would install any snapshot of the current term: a
// delayed or duplicate one would roll back the state machine and the configuration, and drop
// entries that the leader has counted as replicated.
type inboundFilter struct {
	snapshots   raft.SnapshotStore
	consumerCh  chan<- raft.RPC      // Raft's only source of RPCs
	getServers  func() []raft.Server // returns Raft's latest configuration
	commitFloor *commitFloor
	voteGuard   *voteGuard
	checkAppend func(*raft.AppendEntriesRequest) error // a request that fails is not forwarded
}

// RunInboundFilter forwards inbound RPCs to Raft until ctx is done. getServers returns Raft's latest
// configuration. A request for which checkAppend fails is not forwarded.
func (t *Transport) RunInboundFilter(ctx context.Context, snapshots raft.SnapshotStore, getServers func() []raft.Server, checkAppend func(*raft.AppendEntriesRequest) error) {
	inboundFilter{snapshots, t.consumerCh, getServers, &t.commitFloor, &t.voteGuard, checkAppend}.run(ctx, t.inboundRPCs)
}

// run filters inboundRPCs until ctx is done.
func (f inboundFilter) run(ctx context.Context, inboundRPCs <-chan raft.RPC) {
	for {
		select {
		case rpc := <-inboundRPCs:
			f.filterRPC(ctx, rpc)
		case <-ctx.Done():
			return
		}
	}
}

func (f inboundFilter) filterRPC(ctx context.Context, rpc raft.RPC) {
	switch request := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		if err := f.checkAppend(request); err != nil {
			rpc.Respond(nil, err)
			return
		}
		f.commitFloor.observe(request)
		f.voteGuard.observeAppend(request.Term)
		rpc.Command = f.trimCompactedEntries(request)
	case *raft.RequestVoteRequest:
		if !f.commitFloor.allowsCandidate(request.LastLogIndex) || !f.voteGuard.acceptVote(request) {
			rpc.Respond(new(raft.RequestVoteResponse), nil)
			return
		}
		request.ID = f.rewriteCandidateID(request.ID)
	case *raft.RequestPreVoteRequest:
		if f.voteGuard.isHolding() {
			rpc.Respond(new(raft.RequestPreVoteResponse), nil)
			return
		}
		request.ID = f.rewriteCandidateID(request.ID)
	case *raft.TimeoutNowRequest:
		if !f.voteGuard.acceptTimeoutNow(request) {
			rpc.Respond(new(raft.TimeoutNowResponse), nil)
			return
		}
	case *raft.InstallSnapshotRequest:
		if f.isRedundantSnapshot(ctx, request) {
			go func() { // the data may arrive slowly; the read ends when its connection closes
				_, err := io.Copy(io.Discard, rpc.Reader)
				rpc.Respond(&raft.InstallSnapshotResponse{Term: request.Term, Success: true}, err)
			}()
			return
		}
	}
	f.forwardRPC(ctx, rpc)
}

func (f inboundFilter) forwardRPC(ctx context.Context, rpc raft.RPC) {
	select {
	case f.consumerCh <- rpc:
	case <-ctx.Done():
	}
}

// rewriteCandidateID returns the ID to give Raft for candidate: that of a voter if candidate is a
// learner. Raft rejects a vote request from a server that it lists as a learner, but a learner
// campaigns only once it has the entry that promotes it. If the leader fails before the others have
// that entry, no other candidate can win. Raft uses the ID only for that check, and records the
// vote under the candidate's address.
func (f inboundFilter) rewriteCandidateID(candidate []byte) []byte {
	servers := f.getServers()
	isLearner := slices.ContainsFunc(servers, func(s raft.Server) bool { return string(s.ID) == string(candidate) && s.Suffrage == raft.Nonvoter })
	if voterIndex := slices.IndexFunc(servers, func(s raft.Server) bool { return s.Suffrage == raft.Voter }); isLearner && voterIndex >= 0 {
		return []byte(servers[voterIndex].ID)
	}
	return candidate
}

// trimCompactedEntries returns request without the entries that the latest snapshot covers. Those
// are committed, so they match the leader's log. Raft would compare them with compacted entries, or
// with its cached last entry of a divergent log.
func (f inboundFilter) trimCompactedEntries(request *raft.AppendEntriesRequest) *raft.AppendEntriesRequest {
	snapshotIndex := storage.GetSnapshotIndex(f.snapshots)
	if request.PrevLogEntry > snapshotIndex {
		return request
	}
	trimmed := *request
	trimmed.PrevLogEntry, trimmed.PrevLogTerm = 0, 0
	trimmed.Entries = request.Entries[min(snapshotIndex-request.PrevLogEntry, uint64(len(request.Entries))):]
	return &trimmed
}

// isRedundantSnapshot reports whether snapshot is from the current leader and the node already has
// its last entry, and therefore all earlier ones. It sends Raft an empty AppendEntries with that
// entry as PrevLogEntry, so Raft also observes the term, and the result is ordered after all
// earlier RPCs.
func (f inboundFilter) isRedundantSnapshot(ctx context.Context, snapshot *raft.InstallSnapshotRequest) bool {
	replies := make(chan raft.RPCResponse, 1)
	f.forwardRPC(ctx, raft.RPC{RespChan: replies, Command: &raft.AppendEntriesRequest{
		RPCHeader: snapshot.RPCHeader, Term: snapshot.Term,
		PrevLogEntry: snapshot.LastLogIndex, PrevLogTerm: snapshot.LastLogTerm,
	}})
	select {
	case reply := <-replies:
		resp, ok := reply.Response.(*raft.AppendEntriesResponse)
		// A node that is stopping may have stored a snapshot that it failed to restore.
		return ok && ctx.Err() == nil && resp.Term == snapshot.Term &&
			(resp.Success || storage.GetSnapshotIndex(f.snapshots) >= snapshot.LastLogIndex)
	case <-ctx.Done():
		return false
	}
}
