package cluster

import (
	"net"
	"slices"

	"github.com/tenon/tenon/internal/wire"
)

// Status is one node's view of its cluster.
type Status struct {
	ID      string   `json:"id"`      // the node that responded
	Cluster string   `json:"cluster"` // the cluster's ID
	Leader  string   `json:"leader"`  // the leader's ID; empty if there is no known leader
	Term    uint64   `json:"term"`
	Members []Member `json:"members"`

	Applied   uint64 `json:"applied"`    // the index of the last entry that the node has applied
	Memory    int64  `json:"memory"`     // the accounted size of its state machine, in bytes
	MaxMemory int64  `json:"max_memory"` // the limit of Memory
}

// A Member is a node of a cluster.
type Member struct {
	ID   string `json:"id"`
	Addr string `json:"addr"` // its advertised address
	Role Role   `json:"role"`

	// Only the leader sets these. In another node's status they are zero.
	Reachable bool   `json:"reachable"` // it responds to the leader's RPCs
	Lag       uint64 `json:"lag"`       // entries of the leader's log that it is not known to have
}

// A Role is a member's Raft role.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Learner  Role = "learner" // a non-voter that is catching up
)

// LeaderAddr returns the leader's address, or "" if there is no leader.
func (s *Status) LeaderAddr() string {
	if i := slices.IndexFunc(s.Members, func(m Member) bool { return m.ID == s.Leader }); i >= 0 {
		return s.Members[i].Addr
	}
	return ""
}

// Fields encodes or decodes s.
func (s *Status) Fields(c *wire.Codec) {
	wire.String(c, &s.ID)
	wire.String(c, &s.Cluster)
	wire.String(c, &s.Leader)
	wire.Uint(c, &s.Term)
	wire.List(c, &s.Members, maxMembers, func(m *Member, c *wire.Codec) {
		wire.String(c, &m.ID)
		wire.String(c, &m.Addr)
		wire.String(c, &m.Role)
		wire.Bool(c, &m.Reachable)
		wire.Uint(c, &m.Lag)
	})
	wire.Uint(c, &s.Applied)
	wire.Int(c, &s.Memory)
	wire.Int(c, &s.MaxMemory)
}

// IsDialable reports whether addr names one host and port, unlike listen-only addresses such as
// ":7420" and "127.0.0.1:0".
func IsDialable(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	return err == nil && host != "" && port != "0" && !net.ParseIP(host).IsUnspecified()
}
