package transport

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// A LeaderLease is the time until which no other leader can be elected, because a majority of the
// voters withhold their votes; see voteGuard. It is safe for concurrent use.
type LeaderLease struct {
	term      uint64
	readClock func() time.Duration
	voters    []cluster.Server
	expiry    atomic.Int64

	// Guarded by voteGuard.mu.
	holdEnds []time.Duration // by index in voters
}

// StartLease replaces the node's lease with one that has expired, and that acknowledgments of later
// RPCs in term extend. otherVoters must be those of a committed configuration, and the lease must
// not be used once that changes. readClock must count system suspend.
func (t *Transport) StartLease(term uint64, otherVoters []cluster.Server, readClock func() time.Duration) *LeaderLease {
	lease := &LeaderLease{term: term, readClock: readClock, voters: otherVoters, holdEnds: make([]time.Duration, len(otherVoters))}
	t.voteGuard.mu.Lock()
	defer t.voteGuard.mu.Unlock()
	t.voteGuard.lease = lease
	return lease
}

// GetExpiry returns the reading of the lease's clock at which it expires.
func (l *LeaderLease) GetExpiry() time.Duration { return time.Duration(l.expiry.Load()) }

// sendAppendEntries sends args, and extends the lease if the server acknowledges it.
func (t *Transport) sendAppendEntries(id raft.ServerID, addr raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	t.voteGuard.mu.Lock()
	lease := t.voteGuard.lease
	t.voteGuard.mu.Unlock()
	if lease == nil || lease.term != args.Term {
		return t.rpcSender.AppendEntries(id, addr, args, resp)
	}
	sendTime := lease.readClock()
	err := t.rpcSender.AppendEntries(id, addr, args, resp)
	if hold, ok := getHeaderNumber(resp.RPCHeader); ok && err == nil && resp.Success && resp.Term == args.Term {
		t.voteGuard.extendLease(lease, cluster.ServerName(id), sendTime, time.Duration(min(hold, uint64(MaxVoteHold))))
	}
	return err
}

// extendLease records that server name began to withhold its vote, for hold, after sendTime.
func (g *voteGuard) extendLease(lease *LeaderLease, name cluster.ServerName, sendTime, hold time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	index := slices.IndexFunc(lease.voters, func(s cluster.Server) bool { return s.Name == name })
	if index < 0 || lease.term == g.endedTerm {
		return
	}
	g.extendHold(hold) // the leader is part of the majority, and its engine leases outlast a step-down
	lease.holdEnds[index] = max(lease.holdEnds[index], sendTime+clock.DiscountDrift(hold))
	holdEnds := append(make([]time.Duration, 0, raftconfig.MaxMembers), lease.holdEnds...)
	slices.Sort(holdEnds)
	lease.expiry.Store(int64(holdEnds[len(holdEnds)-raftconfig.GetRequiredAcks(len(holdEnds))]))
}

// endLease ends the lease for the rest of term. The caller must hold g.mu.
func (g *voteGuard) endLease(term uint64) {
	if g.endedTerm = max(g.endedTerm, term); g.lease != nil && g.lease.term == term {
		g.lease.expiry.Store(0)
	}
}

// SendTimeoutNow makes server id campaign at once, exempt from every vote hold. The request can
// arrive at any later time, so this node has no lease for the rest of term. The caller must first
// end the engine leases that it has granted.
func (t *Transport) SendTimeoutNow(id raft.ServerID, addr raft.ServerAddress, header raft.RPCHeader, term uint64) error {
	t.voteGuard.mu.Lock()
	t.voteGuard.endLease(term)
	t.voteGuard.mu.Unlock()
	setHeaderNumber(&header, term)
	return t.TimeoutNow(id, addr, &raft.TimeoutNowRequest{RPCHeader: header}, new(raft.TimeoutNowResponse))
}
