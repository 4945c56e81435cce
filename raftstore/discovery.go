package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/validate"
)

// A seedProbe is the result of one handshake with a seed: an address from
// Config.Peers or Config.Join.
type seedProbe struct {
	handshake.Response // zero if err is set
	addr               string
	err                error
}

// isMember reports whether the seed has been admitted to a cluster.
func (p seedProbe) isMember() bool { return p.Member.JoinIndex != 0 }

// probeSeeds performs a handshake with each of addrs concurrently. It connects as
// a client, so no seed records anything about this node.
func (n *Node) probeSeeds(ctx context.Context, addrs []string) []seedProbe {
	probes := make([]seedProbe, len(addrs))
	var group sync.WaitGroup
	for i, addr := range addrs {
		group.Go(func() {
			probes[i].addr = addr
			_, probes[i].Response, probes[i].err = n.dialer.Open(ctx, addr, handshake.Request{Type: handshake.ConnProbe})
		})
	}
	group.Wait()
	return probes
}

// joinProbeErrors returns the errors of the seeds that did not respond, or nil.
func joinProbeErrors(probes []seedProbe) error {
	var failures []error
	for _, probe := range probes {
		failures = append(failures, probe.err)
	}
	return errors.Join(failures...)
}

// recordInboundPeer keeps the address of a member that expects this node's ID here.
// An empty node probes that address as well, so it finds its cluster even if all
// of its seeds are empty too.
func (n *Node) recordInboundPeer(request *handshake.Request) {
	if server, ok := request.Member.Configuration.FindByName(request.Member.Name); ok && request.ExpectedName.ID() == n.name.ID() {
		n.inboundPeerAddr.Store(&server.Addr)
	}
}

// checkSoleVoter runs before a node that is its own quorum serves anything. No
// election protects such a node, so it asks its seeds whether its data directory
// is current. A seed that is down proves nothing: it may be a future member.
func (n *Node) checkSoleVoter(ctx context.Context) error {
	if !n.isSoleVoter() {
		return nil
	}
	clusterID := n.identity.GetMemberInfo().ClusterID
	for _, probe := range n.probeSeeds(ctx, n.config.getSeeds()) {
		if probe.isMember() && cluster.RootClusterID(probe.Member.ClusterID) != cluster.RootClusterID(clusterID) {
			return validate.NewInvalidError("data directory %s holds a cluster of its own, %s, but the node at %s belongs to cluster %s; "+
				"only an empty data directory can join another cluster", n.config.Dir, clusterID, probe.addr, probe.Member.ClusterID)
		}
		if err := n.checkSoleVoterRollback(&probe.Member); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// checkSoleVoterRollback fails if this node is the only voter in its log, and other
// knows a later configuration of the same cluster with more voters. A sole voter
// commits each configuration itself, so its data directory must be an old copy.
func (n *Node) checkSoleVoterRollback(other *cluster.MemberInfo) error {
	// Read the Raft configuration last: it contains a new voter before the identity file does.
	self := n.identity.GetMemberInfo()
	if other.ClusterID != self.ClusterID || other.Configuration.Index <= self.Configuration.Index || len(n.filterOtherVoters(other.Configuration.Servers)) == 0 || !n.isSoleVoter() ||
		n.identity.GetConfiguration().Index != self.Configuration.Index {
		return nil
	}
	return n.identity.MarkSuperseded(fmt.Sprintf("node %s has the configuration of index %d, and this data directory ends with that of index %d",
		other.Name.ID(), other.Configuration.Index, self.Configuration.Index))
}

// isSoleVoter reports whether this node is the only voter in Raft's latest configuration.
func (n *Node) isSoleVoter() bool {
	servers := n.getLatestServers()
	return slices.ContainsFunc(servers, func(s cluster.Server) bool { return s.Name == n.name }) && len(n.filterOtherVoters(servers)) == 0
}
