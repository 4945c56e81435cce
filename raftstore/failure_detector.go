package raftstore

import (
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/transport"
)

// detectorInterval is the longest that a failureDetector sleeps.
const detectorInterval = 50 * time.Millisecond

// A failureDetector decides when a follower has lost its leader, and a leader its
// quorum. Raft's own timers for both are disabled: when the host program suddenly
// gets busy they can fire before any goroutine has run that could raise them. The
// detector measures its own scheduling delay before each decision.
type failureDetector struct {
	*Node
	raftTimeout time.Duration // the last value passed to SetTimeout

	term        uint64
	jitter      float64   // multiplier of the election timeout in term, from 1 to 2
	leaderSince time.Time // when the node was first observed as the leader of term; otherwise zero
}

// detectFailures runs until the node stops.
func (n *Node) detectFailures() {
	// A goroutine that a timer wakes often skips the run queue. One that yields waits behind every
	// runnable goroutine, like a goroutine that returns from I/O.
	probes, probeDone := make(chan transport.DelayTimer, 1), make(chan struct{}, 1)
	defer close(probes)
	n.workers.Go(func() {
		for probe := range probes {
			runtime.Gosched()
			n.timeouts.ObserveDelay(probe, 0)
			probeDone <- struct{}{}
		}
	})
	probe := n.timeouts.StartTimer()
	probes <- probe

	for d := (failureDetector{Node: n}); n.ctx.Err() == nil; {
		interval, err := d.checkTimeouts()
		if err != nil {
			n.log.Error("cannot adapt Raft's timeouts, which stay fixed", "error", err)
			return
		}
		sleep := n.timeouts.StartTimer()
		sleepContext(n.ctx, interval)
		n.timeouts.ObserveDelay(sleep, interval)
		select {
		case <-probeDone:
			probe = n.timeouts.StartTimer()
			probes <- probe
		default:
			n.timeouts.ObserveDelay(probe, 0)
		}
	}
}

// checkTimeouts acts on an expired timeout, and returns the interval until the next check.
func (d *failureDetector) checkTimeouts() (interval time.Duration, err error) {
	if term := d.raft.CurrentTerm(); term != d.term || d.jitter == 0 {
		d.term, d.jitter, d.leaderSince = term, 1+rand.Float64(), time.Time{} //nolint:gosec // it only avoids split votes
	}
	interval = detectorInterval
	// Raft uses this value for a leader's heartbeat interval, for a candidate, and for a
	// follower without a live leader, which then starts an election.
	timeout := d.timeouts.GetElectionTimeout()
	switch {
	case d.isLeaderInTerm(d.term):
		if !d.hasQuorum() {
			d.forceStepDown()
		}
	case d.raft.State() == raft.Follower && d.getLeaderName() != "":
		if remaining := time.Duration(d.jitter*float64(timeout)) - time.Since(d.raft.LastContact()); remaining > 0 {
			interval, timeout = min(interval, remaining), raftconfig.DisabledTimeout
		}
	}
	if timeout != d.raftTimeout {
		d.raftTimeout, err = timeout, raftconfig.SetTimeout(d.raft, timeout)
	}
	return interval, err
}

// hasQuorum reports whether a majority has responded to the leader within the lease timeout.
func (d *failureDetector) hasQuorum() bool {
	if d.leaderSince.IsZero() {
		d.leaderSince = time.Now()
	}
	cutoff := time.Now().Add(-d.timeouts.GetLeaseTimeout())
	voters, responderCount := d.filterOtherVoters(d.getLatestServers()), 0
	for _, voter := range voters {
		if d.leaderSince.After(cutoff) || d.transport.GetProgress(voter.Name, d.term).LastResponse.After(cutoff) {
			responderCount++
		}
	}
	return responderCount >= raftconfig.GetRequiredAcks(len(voters))
}

// forceStepDown makes the leader of d.term a follower with no leader. Raft does that on
// an AppendEntries of its own term that names no sender, and ignores it in a later term.
func (d *failureDetector) forceStepDown() {
	d.log.Warn("stepping down: no quorum has responded", "timeout", d.timeouts.GetLeaseTimeout())
	responses := make(chan raft.RPCResponse, 1)
	request := &raft.AppendEntriesRequest{ProtocolVersion: raft.ProtocolVersionMax, Term: d.term}
	select {
	case d.transport.FilteredRPCs() <- raft.RPC{Command: request, RespChan: responses}:
	case <-d.ctx.Done():
	}
	select {
	case <-responses:
	case <-d.ctx.Done():
	}
}
