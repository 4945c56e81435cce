package raftstore

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/leader"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// maxCaughtUpLag is the largest lag, in entries, at which a follower counts as caught up.
const maxCaughtUpLag = 16

func (n *Node) getReplicationLag(name cluster.ServerName, term uint64) uint64 {
	last := n.raft.LastIndex()
	return last - min(last, n.transport.GetProgress(name, term).MatchIndex)
}

// probeVoters is [leader.Prober.Probe] for the leader of term, bounded by the election timeout.
func (n *Node) probeVoters(ctx context.Context, term uint64, servers []cluster.Server, isSufficient func([]cluster.Server) bool) []cluster.Server {
	ctx, cancel := context.WithTimeout(ctx, n.timeouts.GetElectionTimeout())
	defer cancel()
	isFollowing := func(server cluster.Server) bool { return n.isFollowing(server, term) }
	return leader.StartProber(ctx, servers, isFollowing, func(work func()) { n.spawnWorker(work) }).Probe(ctx, isSufficient)
}

// isQuorumReachable reports whether this node and the voters in others that acknowledge a heartbeat
// now form a majority.
func (n *Node) isQuorumReachable(ctx context.Context, term uint64, others []cluster.Server) bool {
	isSufficient := func(responders []cluster.Server) bool {
		return len(responders) >= raftconfig.GetRequiredAcks(len(others))
	}
	return isSufficient(n.probeVoters(ctx, term, others, isSufficient))
}

// isServerReachable reports whether server is this node or acknowledges a heartbeat now.
func (n *Node) isServerReachable(ctx context.Context, term uint64, server cluster.Server) bool {
	return server.Name == n.name || n.isQuorumReachable(ctx, term, []cluster.Server{server})
}

// isFollowing sends one heartbeat and reports whether server accepts it for term. It returns false
// if the RPC fails.
func (n *Node) isFollowing(server cluster.Server, term uint64) bool {
	isFollowing, _ := n.transport.SendHeartbeat(raft.ServerID(server.Name), raft.ServerAddress(server.Addr), n.getRPCHeader(), term)
	return isFollowing
}

func (n *Node) getRPCHeader() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.name), Addr: []byte(n.name)}
}
