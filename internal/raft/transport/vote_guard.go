package transport

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// MaxVoteHold is the longest that a node withholds its vote after an AppendEntries, and so bounds
// every read lease. A node with a shorter election timeout uses that instead.
const MaxVoteHold = 400 * time.Millisecond

// A voteGuard keeps the promise on which a [LeaderLease] rests: for some time after a node has
// acknowledged an AppendEntries, it votes for no candidate, not even itself. Raft's own refusal is
// not enough, because it ends with a restart, with a TimeoutNow of any term, and whenever the node
// forgets its leader.
//
// It uses Go's monotonic clock. That stops during system suspend, which only prolongs a hold. It is
// safe for concurrent use.
type voteGuard struct {
	hold time.Duration // after each AppendEntries

	mu           sync.Mutex
	holdUntil    time.Time
	appendTerm   uint64       // the highest of any inbound AppendEntries
	transferTerm uint64       // the only term for which this node may campaign as a transfer's target
	lease        *LeaderLease // the last that this node started
	endedTerm    uint64       // a term in which this node has no more leases
}

// HoldVotesAfterRestart honors the holds that the node's previous process may have promised.
func (t *Transport) HoldVotesAfterRestart() {
	t.voteGuard.mu.Lock()
	defer t.voteGuard.mu.Unlock()
	t.voteGuard.extendHold(MaxVoteHold)
}

// extendHold withholds votes for at least hold from now. The caller must hold g.mu.
func (g *voteGuard) extendHold(hold time.Duration) {
	if until := time.Now().Add(hold); until.After(g.holdUntil) {
		g.holdUntil = until
	}
}

// observeAppend starts a hold. It must be called before Raft can acknowledge the request.
func (g *voteGuard) observeAppend(term uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if term >= g.appendTerm {
		g.appendTerm = term
		g.extendHold(g.hold)
	}
}

// acceptTimeoutNow reports whether request is from the latest leader. That leader has ended its
// lease, so no hold applies to an election for the term that follows its own. A leader of format 1
// has no lease, and sends no term.
func (g *voteGuard) acceptTimeoutNow(request *raft.TimeoutNowRequest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	term, ok := getHeaderNumber(request.RPCHeader)
	if !ok {
		term = g.appendTerm
	}
	if term < g.appendTerm {
		return false
	}
	g.transferTerm = term + 1
	return true
}

func (g *voteGuard) isTransferTerm(term uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return term == g.transferTerm
}

func (g *voteGuard) isHolding() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Now().Before(g.holdUntil)
}

// acceptVote reports whether this node may vote on request. If so, it ends its own lease, which a
// late acknowledgment could otherwise extend while Raft has yet to cast the vote.
func (g *voteGuard) acceptVote(request *raft.RequestVoteRequest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !request.LeadershipTransfer && time.Now().Before(g.holdUntil) {
		return false
	}
	if g.lease != nil && g.lease.term < request.Term {
		g.endLease(g.lease.term)
	}
	return true
}

// RequestVote implements [raft.Transport]. A candidate needs another voter's vote, so it withholds
// its own by not sending args.
func (t *Transport) RequestVote(id raft.ServerID, addr raft.ServerAddress, args *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	request := *args // Raft shares args between its goroutines
	request.LeadershipTransfer = request.LeadershipTransfer && t.voteGuard.isTransferTerm(request.Term)
	if !t.voteGuard.acceptVote(&request) {
		return nil
	}
	return t.rpcSender.RequestVote(id, addr, &request, resp)
}

// setHeaderNumber stores number in header.Addr, which Raft does not read in a response or in a
// TimeoutNow. A member of format 1 would reject an additional field.
func setHeaderNumber(header *raft.RPCHeader, number uint64) {
	header.Addr = binary.BigEndian.AppendUint64(make([]byte, 1, 9), number)
}

// getHeaderNumber returns the number of setHeaderNumber, or false if header has an address instead.
func getHeaderNumber(header raft.RPCHeader) (uint64, bool) {
	if len(header.Addr) != 9 || header.Addr[0] != 0 {
		return 0, false
	}
	return binary.BigEndian.Uint64(header.Addr[1:]), true
}
