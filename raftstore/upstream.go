package raftstore

import (
	"context"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/net/rpc"
)

// A leaderConn carries an engine's requests to the leader, until its epoch ends.
type leaderConn struct {
	rpc.Upstream
	term           handshake.LeaderTerm
	getCommitIndex func() uint64 // nil unless this node is the leader
}

// connectToLeader connects to the leader of epoch e, whether that is this node or
// another. It returns nil if it cannot.
func (n *Node) connectToLeader(e *leaderEpoch, deliver func([]machine.Reply)) *leaderConn {
	switch leader := n.getLeaderName(); leader {
	case "":
	case n.name:
		select {
		case <-e.ready:
			return &leaderConn{e.loop.Load().NewClientConn(deliver), *n.leaderTerm.Load(), func() uint64 { return n.getCommitIndex(e) }}
		case <-e.ctx.Done():
		case <-time.After(handshake.Timeout / 2):
		}
	default:
		if conn, response, _ := n.dial(e.ctx, n.getServer(leader), handshake.ConnRequests); conn != nil { // dial logs a failure
			return &leaderConn{Upstream: rpc.NewClient(e.ctx, conn, deliver), term: response.Leader}
		}
	}
	return nil
}

// getCommitIndex returns an index that is durable on a majority, or 0 once epoch e
// has ended, as the index could then belong to a later term.
func (n *Node) getCommitIndex(e *leaderEpoch) uint64 {
	if index := n.storage.AsyncAppend.ClampToSynced(n.raft.CommitIndex()); e.ctx.Err() == nil {
		return index
	}
	return 0
}

// connectThroughMember returns a connection that another member relays to the
// leader, or nil. It keeps the engine's leases alive while this node is partitioned
// from the leader only. A member relays only directly, so there is no cycle.
func (n *Node) connectThroughMember(e *leaderEpoch, deliver func([]machine.Reply)) rpc.Upstream {
	if !n.identity.IsAdmitted() {
		return nil
	}
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var upstream rpc.Upstream
	var first sync.Once
	var dialCount sync.WaitGroup
	for _, server := range n.identity.GetConfiguration().Servers {
		if server.Name == n.name {
			continue
		}
		dialCount.Go(func() {
			conn, _, _ := n.dial(ctx, server, handshake.ConnRelay) // dial logs a failure
			if conn == nil {
				return
			}
			isUsed := false
			first.Do(func() { upstream, isUsed = rpc.NewClient(e.ctx, conn, deliver), true })
			if cancel(); !isUsed {
				conn.Close()
			}
		})
	}
	dialCount.Wait()
	return upstream
}
