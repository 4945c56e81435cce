package raftstore

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/raft/leader"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/raft/transport"
)

// A leaderEpoch is a period during which the node's known leader does not change. Everything that
// depends on that leader is canceled with ctx.
type leaderEpoch struct {
	ctx            context.Context
	cancel         context.CancelFunc
	ready          chan struct{}               // closed when this node starts to serve as the leader, if it does
	loop           atomic.Pointer[leader.Loop] // set before ready is closed
	exclusiveTasks chan func()                 // see runWithLeaderStopped
}

// runWithLeaderStopped ends the epoch, and runs work after its leader loop has stopped and before
// the next one starts. It returns false without running work if the epoch has already ended.
func (e *leaderEpoch) runWithLeaderStopped(work func()) bool {
	done := make(chan struct{})
	select {
	case e.exclusiveTasks <- func() { defer close(done); work() }:
		<-done
		return true
	case <-e.ctx.Done():
		return false
	}
}

func (e *leaderEpoch) endEngineLeases(ctx context.Context) {
	if loop := e.loop.Load(); loop != nil {
		loop.EndEngineLeases(ctx)
	}
}

func (n *Node) startNextEpoch() {
	next := &leaderEpoch{ready: make(chan struct{}), exclusiveTasks: make(chan func())}
	next.ctx, next.cancel = context.WithCancel(n.ctx)
	if last := n.epoch.Swap(next); last != nil {
		last.cancel()
	}
}

// handleObservation runs in Raft's main loop, so an epoch ends before the node can vote for another
// leader.
func (n *Node) handleObservation(o *raft.Observation) bool {
	switch data := o.Data.(type) {
	case raft.RaftState:
		if data == raft.Leader { // Raft has yet to append the term's first entry
			n.leaderTerm.Store(&handshake.LeaderTerm{Term: n.raft.CurrentTerm(), FirstIndex: n.raft.LastIndex() + 1, Nonce: rand.Uint64()})
		}
		n.startNextEpoch()
		if err := n.storage.AsyncAppend.SetLeader(data == raft.Leader); err != nil && data != raft.Shutdown {
			storage.Watchdog(n.fail).StopAndExitGoroutine(err)
		}
	case raft.LeaderObservation:
		n.startNextEpoch()
		if data.LeaderID != "" {
			n.metrics.leaderChanges.Add(1)
			n.log.Info("new leader", "leader", cluster.ServerName(data.LeaderID).ID())
		}
	}
	return false
}

// runLeaderLoops runs one leader loop in each epoch in which this node is the Raft leader, and
// exclusive tasks between epochs.
func (n *Node) runLeaderLoops() {
	sleepContext(n.ctx, time.Until(n.previousLeasesExpiry))
	for n.ctx.Err() == nil {
		e := n.epoch.Load()
		var loopDone chan struct{}
		if term := n.raft.CurrentTerm(); n.isLeaderInTerm(term) {
			loopDone = make(chan struct{})
			go func() {
				defer close(loopDone)
				n.runLeaderLoop(e, term)
			}()
		}

		task := func() {}
		select {
		case <-e.ctx.Done():
		case task = <-e.exclusiveTasks:
			e.endEngineLeases(n.ctx) // while the engines are connected, and can acknowledge
			n.startNextEpoch()
		}
		if loopDone != nil {
			<-loopDone
		}
		e.endEngineLeases(n.ctx)
		task()
	}
}

// runLeaderLoop serves requests as the leader of term, until epoch e ends.
func (n *Node) runLeaderLoop(e *leaderEpoch, term uint64) {
	loop := leader.Start(e.ctx, leader.Config{
		Term: term, FSM: n.fsm, Metrics: &n.metrics.Metrics, InMemory: n.config.InMemory, QuorumReads: n.config.QuorumReads,
		MaxMemory: n.config.MaxMemory, Version: n.identity.GetCommonVersion(n.listMembers()),
		Propose:            func(data []byte) { n.raft.Apply(data, 0) },
		NextSerial:         func() uint64 { n.lastSerial++; return n.lastSerial },
		GetInterpreter:     n.interpreter.Load,
		GetElectionTimeout: n.timeouts.GetElectionTimeout,
		ListOtherVoters:    func() []cluster.Server { return n.filterOtherVoters(n.getLatestServers()) },
		IsFollowing:        func(server cluster.Server) bool { return n.isFollowing(server, term) },
		StartWorker:        n.workers.Go,
		StartLease: func(otherVoters []cluster.Server, readClock func() time.Duration) *transport.LeaderLease {
			return n.transport.StartLease(term, otherVoters, readClock)
		},
	})
	if loop == nil {
		return
	}
	n.storage.AsyncAppend.SetHasOtherVoters(loop.GetRequiredAcks() > 0)
	n.transport.SetRequiredAcks(loop.GetRequiredAcks())
	e.loop.Store(loop)
	close(e.ready)
	loop.Run()
}

func (n *Node) isLeaderInTerm(term uint64) bool {
	return n.raft.State() == raft.Leader && n.raft.CurrentTerm() == term
}

func (n *Node) isReplicatingTo(id raft.ServerID, term uint64) bool {
	<-n.started
	return n.ctx.Err() == nil && n.isLeaderInTerm(term) &&
		slices.ContainsFunc(n.getLatestServers(), func(s cluster.Server) bool { return s.Name == cluster.ServerName(id) })
}
