package transport

import (
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// A commitFloor keeps a member whose data directory was rolled back from electing a leader that
// lacks committed entries. Such a member has lost entries that it acknowledged, so comparing a
// candidate's log with its own is not enough. It therefore also requires the highest commit index
// that any leader has sent it, which the first AppendEntries after a restart carries. A candidate
// that could win safely has those entries, so the rule delays no election. It is safe for
// concurrent use.
type commitFloor struct{ index atomic.Uint64 }

// observe records the commit index of an inbound request. It has one caller at a time.
func (f *commitFloor) observe(request *raft.AppendEntriesRequest) {
	f.index.Store(max(f.index.Load(), request.LeaderCommitIndex))
}

// allowsCandidate reports whether a log that ends at lastIndex may win an election.
func (f *commitFloor) allowsCandidate(lastIndex uint64) bool { return lastIndex >= f.index.Load() }

// RequestPreVote reports a rejection, without sending args, while this node's own log ends below
// its commit floor, or while it withholds its vote.
func (t *Transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if !t.commitFloor.allowsCandidate(args.LastLogIndex) || t.voteGuard.isHolding() {
		return nil
	}
	return t.rpcSender.RequestPreVote(id, addr, args, resp)
}
