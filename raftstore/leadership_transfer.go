package raftstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
)

const (
	// catchUpPollInterval is how often a leadership transfer checks its target's match index.
	catchUpPollInterval = time.Millisecond
	// maxTransferPause bounds how far raised timeouts extend a transfer, during which
	// no lease is renewed.
	maxTransferPause = 2 * time.Second
)

// StepDown transfers leadership to a reachable voter that has caught up, if this node is the
// leader. It returns when the transfer has succeeded or failed, within three election timeouts.
// Calls on the engine are only delayed. Concurrent StepDown calls run one transfer at a time.
func (n *Node) StepDown() {
	for n.ctx.Err() == nil {
		e, term := n.epoch.Load(), n.raft.CurrentTerm()
		if !n.isLeaderInTerm(term) {
			return
		}
		target, ok := n.selectTransferTarget(term)
		if !ok || e.runWithLeaderStopped(func() { n.transferLeadership(target, term) }) {
			return
		}
	}
}

// selectTransferTarget returns the first voter to respond that has caught up, or else the
// responding voter with the lowest lag.
func (n *Node) selectTransferTarget(term uint64) (cluster.Server, bool) {
	lag := func(s cluster.Server) uint64 { return n.getReplicationLag(s.Name, term) }
	responders := n.probeVoters(n.ctx, term, n.filterOtherVoters(n.getLatestServers()), func(responders []cluster.Server) bool {
		return slices.ContainsFunc(responders, func(s cluster.Server) bool { return lag(s) <= maxCaughtUpLag })
	})
	if len(responders) == 0 {
		return cluster.Server{}, false
	}
	return slices.MinFunc(responders, func(a, b cluster.Server) int { return cmp.Compare(lag(a), lag(b)) }), true
}

// transferLeadership waits until target has the whole log, sends it TimeoutNow, and waits for the
// election (section 3.10 of Ongaro's thesis). It must run in [leaderEpoch.runWithLeaderStopped],
// which serializes transfers and keeps the log from growing.
//
// Raft's LeadershipTransfer is not used. If the leader is deposed while two such calls wait for one
// slow append, its "transfer in progress" flag is never cleared, and it drops every entry in all
// its later terms (hashicorp/raft issue 696).
func (n *Node) transferLeadership(target cluster.Server, term uint64) {
	timeout := max(n.config.ElectionTimeout, min(n.timeouts.GetElectionTimeout(), maxTransferPause/2))
	catchUpDeadline, electionDeadline := time.Now().Add(timeout), time.Now().Add(2*timeout)
	for ; n.getReplicationLag(target.Name, term) > 0; sleepContext(n.ctx, catchUpPollInterval) {
		if !n.isLeaderInTerm(term) || n.ctx.Err() != nil || time.Now().After(catchUpDeadline) {
			return
		}
	}
	// A TimeoutNow that is still in flight could start a second, competing election.
	if !n.isLeaderInTerm(term) || !n.timeoutNowInFlight.CompareAndSwap(false, true) {
		return
	}
	n.spawnWorker(func() {
		defer n.timeoutNowInFlight.Store(false)
		if err := n.transport.SendTimeoutNow(raft.ServerID(target.Name), raft.ServerAddress(target.Addr), n.getRPCHeader(), term); err != nil {
			n.log.Debug("TimeoutNow failed", "target", target.Name.ID(), "error", err)
		}
	})
	for n.ctx.Err() == nil && time.Now().Before(electionDeadline) {
		e := n.epoch.Load()
		if leader := n.getLeaderName(); leader != "" && leader != n.name {
			return
		}
		sleepContext(e.ctx, time.Until(electionDeadline))
	}
}
