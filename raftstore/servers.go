package raftstore

import (
	"slices"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// getLatestServers returns Raft's latest configuration, which may not be committed.
func (n *Node) getLatestServers() []cluster.Server {
	return raftconfig.ConvertServers(n.raft.GetConfiguration().Configuration())
}

// getServer returns the server called name in Raft's latest configuration. If there is none, Addr
// is empty, but dial may still know an address.
func (n *Node) getServer(name cluster.ServerName) cluster.Server {
	server, _ := cluster.Configuration{Servers: n.getLatestServers()}.FindByName(name)
	server.Name = name
	return server
}

// filterOtherVoters returns the voters in servers, excluding this node.
func (n *Node) filterOtherVoters(servers []cluster.Server) []cluster.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s cluster.Server) bool { return !s.Voter || s.Name == n.name })
}
