package datadir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// ErrRemoved is the error with which a node stops, or fails to open, after its cluster has removed
// or replaced it.
var ErrRemoved = errors.New("tenon: removed from the cluster")

// ErrIdentityMismatch means that a peer has recorded another directory ID for this node.
var ErrIdentityMismatch = errors.New("this data directory is not the one that the cluster knows under this ID")

// ErrSuperseded means that the data directory must not serve, because its cluster runs without it.
var ErrSuperseded = errors.New("this data directory holds a second copy of a cluster, as after a lost volume or a rollback; " +
	"empty it and start the node with --peers or --join (Config.Peers or Config.Join); " +
	"or, to keep its data, run `tenon recover` on it and start it at another address")

// An Identity is a node's persistent identity and its last known cluster configuration.
//
// Raft is safe only if voters keep their persistent state, so a member is identified by its data
// directory, which has a random ID. That directory ID is part of the [cluster.ServerName], and
// therefore of the log. If a name lacks one, the members record it at their first handshake and
// propagate it. A member never changes its data directory: a replacement is a new member with the
// same node ID.
type Identity struct {
	save func([]byte) error
	name cluster.ServerName // equals self.Name; immutable once the data directory is open

	// updateMu is a mutex that is held for a whole update, including its disk write. Readers take
	// only mu, so a slow disk does not block them. Changing self requires both.
	updateMu chan struct{}
	state    dataDirState

	mu             sync.Mutex
	self           cluster.MemberInfo            // its map is copy-on-write
	versions       map[string]uint32             // machine version by node ID, from handshakes since startup
	announcedAddrs map[cluster.ServerName]string // new addresses that members have announced and the configuration lacks
}

// A dataDirState says whether a data directory is usable, or why it is not.
type dataDirState uint8

const (
	dirReady dataDirState = iota
	dirRestoring
	dirRecovering
	dirSuperseded
)

func newIdentity(save func([]byte) error) *Identity {
	return &Identity{save: save, updateMu: make(chan struct{}, 1), versions: map[string]uint32{}, announcedAddrs: map[cluster.ServerName]string{}}
}

// Name returns the node's server name.
func (i *Identity) Name() cluster.ServerName { return i.name }

func (i *Identity) fields(c *wire.Codec) {
	wire.Uint(c, &i.state)
	i.self.Fields(c)
}

func (i *Identity) lockForUpdate() (unlock func()) {
	i.updateMu <- struct{}{}
	return func() { <-i.updateMu }
}

// initBootstrapped initializes the identity of an initial member of cluster clusterID, whose first
// configuration is at index.
func (i *Identity) initBootstrapped(clusterID, id string, peers map[string]string, index uint64) {
	i.name = cluster.ServerName(cmp.Or(id, "n1"))
	i.self = cluster.MemberInfo{
		ClusterID: clusterID, Name: i.name, JoinIndex: index,
		Configuration:       cluster.Configuration{Index: index, Servers: raftconfig.NewInitialServers(peers, i.name)},
		InitialDirectoryIDs: map[cluster.ServerName]string{i.name: rand.Text()},
	}
}

// initPending initializes the identity of a node that has not yet joined a cluster.
func (i *Identity) initPending(id string, configuration cluster.Configuration) {
	if i.name.ID() != id || i.name.LacksDirectoryID() {
		i.name = cluster.NewServerName(id, rand.Text()[:16])
	}
	i.self = cluster.MemberInfo{Name: i.name, Configuration: configuration}
}

// checkUsable returns an error if the data directory cannot serve, or if options conflicts with it.
func (i *Identity) checkUsable(options *Options) error {
	switch self := &i.self; {
	case i.state == dirRestoring:
		return errors.New("a restore into it was interrupted; run the restore again")
	case i.state == dirRecovering:
		return errors.New("its recovery was interrupted; run the recovery again")
	case i.state == dirSuperseded:
		return ErrSuperseded
	case options.ID != "" && options.ID != i.name.ID():
		return validate.NewInvalidError("it belongs to node %s, not %s", i.name.ID(), options.ID)
	case self.Configuration.HasRemoved(self):
		return i.newRemovedError()
	case self.JoinIndex == 0 && !options.HasSeeds:
		return validate.NewInvalidError("it has not finished joining a cluster; %s", SeedsAdvice)
	case len(self.Configuration.Servers) > 1 && !options.HasSeeds:
		return validate.NewInvalidError("it belongs to a cluster of %d members; %s", len(self.Configuration.Servers), SeedsAdvice)
	}
	return nil
}

func (i *Identity) newRemovedError() error {
	reason := "removed"
	if _, replaced := i.self.Configuration.FindByID(i.name.ID()); replaced {
		reason = "replaced by another data directory"
	}
	return fmt.Errorf("%w: node %s was %s; to rejoin, it must start with an empty data directory", ErrRemoved, i.name.ID(), reason)
}

// GetMemberInfo returns what the node sends in a handshake.
func (i *Identity) GetMemberInfo() cluster.MemberInfo {
	i.mu.Lock()
	defer i.mu.Unlock()
	self := i.self
	self.Version, self.NewAddr = machine.Version, i.announcedAddrs[i.name]
	return self
}

// GetConfiguration returns the last known committed configuration.
func (i *Identity) GetConfiguration() cluster.Configuration { return i.GetMemberInfo().Configuration }

// GetAddr returns the address at which to dial member name, or "" if it is unknown.
func (i *Identity) GetAddr(name cluster.ServerName) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	server, _ := i.self.Configuration.FindByName(name)
	return cmp.Or(i.announcedAddrs[name], server.Addr)
}

// SetAnnouncedAddr makes the node announce addr in its handshakes until the configuration contains
// it.
func (i *Identity) SetAnnouncedAddr(addr string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if server, isListed := i.self.Configuration.FindByName(i.name); isListed && server.Addr != addr {
		i.announcedAddrs[i.name] = addr
	}
}

// IsAdmitted reports whether a committed configuration has listed the node.
func (i *Identity) IsAdmitted() bool { return i.GetMemberInfo().JoinIndex != 0 }

// AdoptCluster durably replaces the cluster ID and configuration of a node that is not yet
// admitted. If configuration lists the node, the node becomes admitted.
func (i *Identity) AdoptCluster(clusterID string, configuration cluster.Configuration) error {
	defer i.lockForUpdate()()
	if i.self.JoinIndex != 0 {
		return nil
	}
	next := cluster.MemberInfo{ClusterID: clusterID, Name: i.name, Configuration: configuration}
	if _, listed := configuration.FindByName(i.name); listed {
		next.JoinIndex = configuration.Index
	}
	return i.saveMemberInfo(next)
}

// MarkSuperseded durably prevents the data directory from serving again. It returns ErrSuperseded,
// prefixed with evidence.
func (i *Identity) MarkSuperseded(reason string) error {
	defer i.lockForUpdate()()
	i.state = dirSuperseded
	return errors.Join(fmt.Errorf("%s: %w", reason, ErrSuperseded), i.saveMemberInfo(i.self))
}

// RecordConfiguration stores configuration if it is newer. It returns ErrRemoved if this node is no
// longer a member.
func (i *Identity) RecordConfiguration(configuration cluster.Configuration) error {
	defer i.lockForUpdate()()
	return i.mergeConfiguration(configuration, nil)
}

// VerifyPeer checks the handshake data of other against this node's, and durably records any new
// configuration or directory IDs.
func (i *Identity) VerifyPeer(other *cluster.MemberInfo) error {
	defer i.lockForUpdate()()
	id := other.Name.ID()
	switch {
	case other.ClusterID == "":
		return fmt.Errorf("node %q has an empty data directory, and has not joined yet", id)
	case other.ClusterID != i.self.ClusterID:
		return fmt.Errorf("node %q belongs to cluster %q, not %q", id, other.ClusterID, i.self.ClusterID)
	case other.Configuration.HasRemoved(&i.self):
		return i.mergeConfiguration(other.Configuration, nil)
	case i.self.Configuration.HasRemoved(other):
		return fmt.Errorf("node %s has a data directory that was removed or replaced", id)
	case other.Name.LacksDirectoryID() && other.InitialDirectoryIDs[other.Name] == "":
		return fmt.Errorf("node %q sent no directory ID", id)
	}
	for _, name := range slices.Sorted(maps.Keys(other.InitialDirectoryIDs)) {
		switch knownDirID, ok := i.self.InitialDirectoryIDs[name]; {
		case !ok || knownDirID == other.InitialDirectoryIDs[name]:
		case name == i.name:
			return fmt.Errorf("%w: %s has recorded a different directory ID for %s; restore that data directory, or empty this one to rejoin", ErrIdentityMismatch, id, name)
		default:
			return fmt.Errorf("the data directory of node %s was wiped or replaced", name)
		}
	}
	if err := i.mergeConfiguration(other.Configuration, other.InitialDirectoryIDs); err != nil {
		return err
	}
	i.RecordVersion(other)
	i.mu.Lock()
	defer i.mu.Unlock()
	if other.Name != i.name { // the node may have dialed itself
		i.announcedAddrs[other.Name] = other.NewAddr
	}
	return nil
}

// RecordVersion records the newest machine version that other supports.
func (i *Identity) RecordVersion(other *cluster.MemberInfo) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.versions[other.Name.ID()] = other.Version
}

// IsDuplicateCluster reports whether this node appears to be a member of other's cluster that lost
// its disk and was restarted with its original single-node settings. That is a split brain: its
// clients would see an empty state, and acquire locks that the real cluster has granted to others.
//
// other must know the directory ID of expectedName, so that a mistyped peer address stops no node.
// Members left over from before a restore or a recovery do not stop it either.
func (i *Identity) IsDuplicateCluster(other *cluster.MemberInfo, expectedName cluster.ServerName) bool {
	self, isKnown := i.GetMemberInfo(), !expectedName.LacksDirectoryID() || other.InitialDirectoryIDs[expectedName] != ""
	return expectedName.ID() == i.name.ID() && isKnown && len(self.Configuration.Servers) == 1 && cluster.RootClusterID(other.ClusterID) != cluster.RootClusterID(self.ClusterID) && self.JoinIndex != 0
}

func (i *Identity) mergeConfiguration(configuration cluster.Configuration, initialDirectoryIDs map[cluster.ServerName]string) error {
	next := i.self
	next.InitialDirectoryIDs = map[cluster.ServerName]string{}
	maps.Copy(next.InitialDirectoryIDs, initialDirectoryIDs)
	maps.Copy(next.InitialDirectoryIDs, i.self.InitialDirectoryIDs)
	if configuration.Index > next.Configuration.Index {
		next.Configuration = configuration
	}
	if _, isListed := next.Configuration.FindByName(i.name); isListed && next.JoinIndex == 0 {
		next.JoinIndex = next.Configuration.Index
	}
	if next.Configuration.Index > i.self.Configuration.Index || len(next.InitialDirectoryIDs) > len(i.self.InitialDirectoryIDs) {
		if err := i.saveMemberInfo(next); err != nil {
			return err
		}
	}
	if next.Configuration.HasRemoved(&next) {
		return i.newRemovedError()
	}
	return nil
}

// saveMemberInfo persists next, and drops the versions and announced addresses that it makes stale.
func (i *Identity) saveMemberInfo(next cluster.MemberInfo) error {
	if err := i.save(wire.Marshal((&Identity{state: i.state, self: next}).fields)); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, old := range i.self.Configuration.Servers {
		server, isListed := next.Configuration.FindByName(old.Name)
		if !isListed {
			delete(i.versions, old.Name.ID())
		}
		if server.Addr != old.Addr && server.Addr != raftconfig.NoAddr {
			delete(i.announcedAddrs, old.Name)
		}
	}
	i.self = next
	return nil
}

// HasHandshakeWith reports whether the node has completed a handshake with member id since startup.
func (i *Identity) HasHandshakeWith(id string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.versions[id] != 0
}

// GetCommonVersion returns the newest machine version that all members are known to support. Every
// build supports version 1.
func (i *Identity) GetCommonVersion(members []cluster.Member) uint32 {
	i.mu.Lock()
	defer i.mu.Unlock()
	version := uint32(machine.Version)
	for _, m := range members {
		if m.ID != i.name.ID() {
			version = min(version, max(i.versions[m.ID], 1))
		}
	}
	return version
}
