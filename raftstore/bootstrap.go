package raftstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// bootstrap creates a cluster of Config.Peers, given a probe of each other peer.
//
// An empty data directory cannot tell a first start from a lost volume, so every
// peer must respond and be empty. Only the peer with the lowest ID creates the
// cluster; the others adopt its configuration in their next attempt. That
// configuration names each member's data directory, so a directory that is
// created later is never counted as an initial member.
func (n *Node) bootstrap(ctx context.Context, probes []seedProbe) error {
	peers := raftconfig.NewInitialServers(n.config.Peers, n.name)
	servers := slices.Clone(peers)
	for i, server := range servers {
		if server.Name.ID() == n.name.ID() {
			servers[i].Name = n.name
			continue
		}
		probe := probes[slices.IndexFunc(probes, func(p seedProbe) bool { return p.addr == server.Addr })]
		if err := checkEmptyPeer(probe, server.Name.ID(), peers); err != nil {
			return fmt.Errorf("a new cluster needs every listed peer to respond with an empty data directory: peer %s: %w; %s", server.Name, err, recoveryAdvice)
		}
		servers[i].Name = probe.Member.Name
	}
	if servers[0].Name != n.name {
		return fmt.Errorf("peer %s has not created the cluster yet; see its log", servers[0].Name.ID())
	}
	return n.adoptConfiguration(ctx, cluster.NewClusterID(), cluster.Configuration{Index: 1, Servers: servers}, probes)
}

// checkEmptyPeer fails unless probe reached node id, and that node waits to
// bootstrap the same peers.
func checkEmptyPeer(probe seedProbe, id string, peers []cluster.Server) error {
	switch member := &probe.Member; {
	case probe.err != nil:
		return probe.err
	case member.Name.ID() != id:
		return fmt.Errorf("node %s responds at %s", member.Name.ID(), probe.addr)
	case member.ClusterID != "":
		return fmt.Errorf("it has begun to join cluster %s", member.ClusterID)
	case !slices.Equal(member.Configuration.Servers, peers):
		return errors.New("it was given different peers")
	}
	return nil
}

// adoptConfiguration makes this node a member of cluster clusterID, whose configuration lists it.
// An initial member stores the bootstrap entry before it records clusterID, and therefore before it
// can vote. A crash in between leaves a data directory that counts as empty.
func (n *Node) adoptConfiguration(ctx context.Context, clusterID string, configuration cluster.Configuration, probes []seedProbe) error {
	if err := n.checkClusterChange(clusterID); err != nil {
		return err
	}
	for _, probe := range probes { // so that the first term runs the newest machine version
		n.identity.RecordVersion(&probe.Member)
	}
	if configuration.Index == 1 {
		if err := n.appendBootstrapEntry(ctx, configuration.Servers); err != nil {
			return err
		}
	}
	return n.identity.AdoptCluster(clusterID, configuration)
}

// appendBootstrapEntry passes the initial configuration to Raft as an AppendEntries request without
// a leader. The future of Raft's BootstrapCluster would hang after a disk failure.
func (n *Node) appendBootstrapEntry(ctx context.Context, servers []cluster.Server) error {
	responses := make(chan raft.RPCResponse, 1)
	request := &raft.AppendEntriesRequest{ProtocolVersion: raft.ProtocolVersionMax, Term: 1, Entries: []*raft.Log{raftconfig.NewBootstrapEntry(servers)}}
	select {
	case n.transport.InboundRPCs() <- raft.RPC{Command: request, RespChan: responses}:
	case <-ctx.Done():
	}
	select {
	case response := <-responses:
		if result, ok := response.Response.(*raft.AppendEntriesResponse); !ok || !result.Success {
			return errors.Join(errors.New("cannot store the initial configuration; restart the node"), response.Error)
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
