package raftconfig

import (
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
)

// MaxMembers bounds the size of a cluster, and therefore of a handshake.
const MaxMembers = 32

// NoAddr is the placeholder address of a single node, which may listen on any address or none. Raft
// requires a non-empty address.
const NoAddr = "-"

// NewInitialServers returns peers as voters, sorted by ID. If peers is empty, it returns self as a
// single node.
func NewInitialServers(peers map[string]string, self cluster.ServerName) []cluster.Server {
	if len(peers) == 0 {
		return []cluster.Server{{Name: self, Addr: NoAddr, Voter: true}}
	}
	var servers []cluster.Server
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		servers = append(servers, cluster.Server{Name: cluster.ServerName(id), Addr: peers[id], Voter: true})
	}
	return servers
}

// ConvertServers returns the servers of configuration.
func ConvertServers(configuration raft.Configuration) []cluster.Server {
	servers := make([]cluster.Server, len(configuration.Servers))
	for i, s := range configuration.Servers {
		servers[i] = cluster.Server{Name: cluster.ServerName(s.ID), Addr: string(s.Address), Voter: s.Suffrage == raft.Voter}
	}
	return servers
}

// NewInitialConfiguration converts the initial members to a Raft configuration in which all are
// voters.
func NewInitialConfiguration(servers []cluster.Server) raft.Configuration {
	var configuration raft.Configuration
	for _, s := range servers {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(s.Name), Address: raft.ServerAddress(s.Addr)})
	}
	return configuration
}

// NewBootstrapEntry returns log entry 1, the initial configuration. Every initial member writes an
// identical entry.
func NewBootstrapEntry(servers []cluster.Server) *raft.Log {
	return &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(NewInitialConfiguration(servers))}
}

// GetRequiredAcks returns how many of otherVoterCount voters form a majority with the leader.
func GetRequiredAcks(otherVoterCount int) int { return (otherVoterCount + 1) / 2 }
