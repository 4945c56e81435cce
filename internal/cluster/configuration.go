package cluster

import (
	"slices"
	"strings"

	"github.com/tenon/tenon/internal/wire"
)

// maxMembers bounds a decoded list of members.
const maxMembers = 64 << 10

// A ServerName is a member's Raft server ID: its node ID and the ID of its data directory. So to
// Raft a replacement is a different server, which is never counted on for the old one's votes or
// entries. A single node that created its own cluster has only its node ID, as do the initial
// members of a cluster that format 1 bootstrapped.
type ServerName string

// NewServerName returns the name of node id with the data directory directoryID.
func NewServerName(id, directoryID string) ServerName { return ServerName(id + "#" + directoryID) }

// ID returns the user-visible node ID.
func (n ServerName) ID() string {
	id, _, _ := strings.Cut(string(n), "#")
	return id
}

// LacksDirectoryID reports whether n has no data directory ID.
func (n ServerName) LacksDirectoryID() bool { return string(n) == n.ID() }

// A Server is one member's entry in a Configuration.
type Server struct {
	Name  ServerName
	Addr  string
	Voter bool
}

func (s *Server) fields(c *wire.Codec) {
	wire.String(c, &s.Name)
	wire.String(c, &s.Addr)
	wire.Bool(c, &s.Voter)
}

// A Configuration is a Raft configuration that is known to be committed. So of two, the one with
// the higher Index is newer, whichever node reports it. It is immutable.
type Configuration struct {
	Index   uint64 // the log index of the configuration entry
	Servers []Server
}

// Fields encodes or decodes the configuration.
func (config *Configuration) Fields(c *wire.Codec) {
	wire.Uint(c, &config.Index)
	wire.List(c, &config.Servers, maxMembers, (*Server).fields)
}

// Find returns the first server for which match is true.
func (config Configuration) Find(match func(Server) bool) (Server, bool) {
	if i := slices.IndexFunc(config.Servers, match); i >= 0 {
		return config.Servers[i], true
	}
	return Server{}, false
}

// FindByName returns the server with the given name.
func (config Configuration) FindByName(name ServerName) (Server, bool) {
	return config.Find(func(s Server) bool { return s.Name == name })
}

// FindByID returns the server with the given node ID.
func (config Configuration) FindByID(id string) (Server, bool) {
	return config.Find(func(s Server) bool { return s.Name.ID() == id })
}

// HasRemoved reports whether the configuration proves that member was removed.
func (config Configuration) HasRemoved(member *MemberInfo) bool {
	_, isMember := config.FindByName(member.Name)
	return !isMember && member.JoinIndex != 0 && member.JoinIndex <= config.Index
}

// A MemberInfo is a member's description of itself in a handshake.
type MemberInfo struct {
	ClusterID string
	Name      ServerName
	JoinIndex uint64 // the index of a configuration that includes it; 0 until it is added
	Version   uint32 // the newest state machine version that it supports
	NewAddr   string // its current address, while the configuration has a different one

	Configuration       Configuration         // its latest configuration
	InitialDirectoryIDs map[ServerName]string // the known data directory IDs of the initial members
}

// Fields encodes or decodes i.
func (i *MemberInfo) Fields(c *wire.Codec) {
	wire.String(c, &i.ClusterID)
	wire.String(c, &i.Name)
	wire.Uint(c, &i.JoinIndex)
	wire.Uint(c, &i.Version)
	wire.String(c, &i.NewAddr)
	i.Configuration.Fields(c)
	wire.Map(c, &i.InitialDirectoryIDs, wire.String, wire.String)
}
