package raftstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/adminrpc"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/validate"
)

// recoveryAdvice ends the errors of an empty node that finds no leader.
const recoveryAdvice = "start the missing members or, if a majority of the data directories is lost, " +
	"stop a surviving member and run `tenon recover` on its data directory"

// admissionLogDelay is how long a node waits for admission before it logs why, so
// that members that start together log nothing.
const admissionLogDelay = time.Second

// awaitAdmission makes a node with an empty data directory a member. It retries until it succeeds,
// ctx is done, or isFinal returns true for an error. Each attempt is idempotent, so it is safe to
// crash at any point.
func (n *Node) awaitAdmission(ctx context.Context, isFinal func(error) bool) error {
	ctx, cancel := n.withNodeContext(ctx)
	defer cancel()
	lastErr, loggedText := errors.New("no member has responded"), ""
	for start := time.Now(); ; sleepContext(ctx, pollInterval) {
		err := n.tryAdmission(ctx)
		switch {
		case err == nil || n.identity.IsAdmitted(): // a handshake can admit it too
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("tenon: cannot join a cluster (%s): %w", lastErr.Error(), context.Cause(ctx))
		case isFinal(err):
			return fmt.Errorf("cannot join: %w", err)
		}
		// An error's text can contain an ephemeral port, so log at most once per delay.
		if lastErr = err; err.Error() != loggedText && time.Since(start) >= admissionLogDelay {
			n.log.Warn("the data directory is empty; waiting to join or create a cluster", "error", err)
			start, loggedText = time.Now(), err.Error()
		}
	}
}

// tryAdmission probes the seeds once, and joins the cluster that it finds. Only if
// there is none may it bootstrap.
func (n *Node) tryAdmission(ctx context.Context) error {
	addrs := n.config.getSeeds()
	if caller := n.inboundPeerAddr.Load(); caller != nil && !slices.Contains(addrs, *caller) {
		addrs = append(addrs, *caller)
	}
	probes := n.probeSeeds(ctx, addrs)
	members := slices.DeleteFunc(slices.Clone(probes), func(p seedProbe) bool { return !p.isMember() })
	for _, probe := range members {
		if _, listed := probe.Member.Configuration.FindByName(n.name); listed {
			return n.adoptConfiguration(ctx, probe.Member.ClusterID, probe.Member.Configuration, probes)
		}
	}
	if len(members) > 0 {
		return n.requestAdmission(ctx, members)
	}
	if n.config.isJoinOnly() {
		return errors.Join(errors.New("no member of a cluster responds"), joinProbeErrors(probes))
	}
	if err := n.selectCluster(""); err != nil {
		return err
	}
	return n.bootstrap(ctx, probes)
}

// requestAdmission asks the leader of members to add this node as a learner. The leader first
// removes a member with the same ID, unless that member is still reachable.
func (n *Node) requestAdmission(ctx context.Context, members []seedProbe) error {
	first := members[0].Member
	members = slices.DeleteFunc(members, func(p seedProbe) bool { return p.Status.Leader == "" })
	if len(members) == 0 {
		return fmt.Errorf("node %s of cluster %s has no known leader; %s", first.Name.ID(), first.ClusterID, recoveryAdvice)
	}
	// One member can be partitioned from its leader, so choose at random.
	member := members[rand.IntN(len(members))]
	if i := slices.IndexFunc(members, func(p seedProbe) bool { return p.Member.ClusterID != member.Member.ClusterID }); i >= 0 {
		return validate.NewInvalidError("the nodes at %s and %s belong to different clusters", member.addr, members[i].addr)
	}
	if err := n.selectCluster(member.Member.ClusterID); err != nil {
		return err
	}
	connect := func(ctx context.Context) (conn net.Conn, err error) {
		// Behind a load balancer, a dial can reach a stopped node, or an empty one such as this.
		for attempt, start := 0, time.Now(); attempt < raftconfig.MaxMembers && time.Since(start) < handshake.Timeout; attempt++ {
			if conn, _, err = n.dialer.Open(ctx, member.addr, handshake.Request{Type: handshake.ConnAdmin}); conn != nil {
				return conn, nil
			}
		}
		return nil, cmp.Or(err, fmt.Errorf("the node at %s is not in a cluster yet", member.addr))
	}
	response, err := adminrpc.Client{Dial: connect}.SendOnce(ctx, adminrpc.Request{Type: adminrpc.Replace, Name: n.name, Addr: n.getAdvertisedAddr()})
	if err != nil {
		return err
	}
	return n.identity.RecordConfiguration(response.Configuration)
}

// selectCluster records the cluster whose members may connect to this node before its admission. An
// empty clusterID selects none.
func (n *Node) selectCluster(clusterID string) error {
	if n.identity.GetMemberInfo().ClusterID == clusterID {
		return nil
	}
	if err := n.checkClusterChange(clusterID); err != nil {
		return err
	}
	return n.identity.AdoptCluster(clusterID, n.config.getPendingConfiguration())
}

// checkClusterChange fails if the log has entries of a cluster other than clusterID.
func (n *Node) checkClusterChange(clusterID string) error {
	if current := n.identity.GetMemberInfo().ClusterID; current != "" && current != clusterID && n.raft.LastIndex() > 0 {
		return fmt.Errorf("data directory %s has begun to join cluster %s; start that cluster, or empty the directory", n.config.Dir, current)
	}
	return nil
}

// AwaitVote waits until the node is a voter: until its cluster has been created, or
// it has joined and caught up.
func (n *Node) AwaitVote(ctx context.Context) error {
	ctx, cancel := n.withNodeContext(ctx)
	defer cancel()
	for ; ctx.Err() == nil; sleepContext(ctx, pollInterval) {
		if server, _ := n.identity.GetConfiguration().FindByName(n.name); server.Voter {
			return nil
		}
	}
	return context.Cause(ctx)
}

// announceAddr asks the leader to update this node's address in the configuration, until that
// succeeds.
func (n *Node) announceAddr() {
	// Config.Peers may predate an address change, so it is used only if the address in the
	// configuration is stale.
	isOwnAddr := func(addr string) bool {
		_, _, err := n.dialAt(n.ctx, n.name, addr, handshake.ConnProbe)
		return err == nil
	}
	listed, current := n.config.Peers[n.name.ID()], n.identity.GetAddr(n.name)
	if n.config.Advertise == "" && listed != "" && listed != current && !isOwnAddr(current) && isOwnAddr(listed) {
		n.identity.SetAnnouncedAddr(listed)
	}
	for addr := n.identity.GetMemberInfo().NewAddr; n.ctx.Err() == nil && addr != ""; addr = n.identity.GetMemberInfo().NewAddr {
		if err := n.MoveMember(n.ctx, n.name.ID(), addr); n.ctx.Err() == nil {
			n.logReachability("this node's advertised address", err)
		}
		sleepContext(n.ctx, time.Second)
	}
}

// probePeers performs one handshake with each member. Followers do not otherwise connect to each
// other, and only members that have recorded an initial member's directory ID can detect its
// replacement. While there is no leader, it repeatedly probes all members and seeds. That is how a
// node learns that it was removed, or that addresses have changed.
func (n *Node) probePeers() {
	for ; n.ctx.Err() == nil; sleepContext(n.ctx, 4*pollInterval) {
		var dials sync.WaitGroup
		hasNoLeader, configuration := n.getLeaderName() == "", n.identity.GetConfiguration()
		for _, server := range configuration.Servers {
			if server.Name != n.name && (hasNoLeader || !n.identity.HasHandshakeWith(server.Name.ID())) {
				dials.Go(func() { _, _, _ = n.dial(n.ctx, server, handshake.ConnProbe) }) // dial logs a failure
			}
		}
		addrs := slices.DeleteFunc(n.config.getSeeds(), func(addr string) bool {
			return slices.ContainsFunc(configuration.Servers, func(s cluster.Server) bool { return s.Addr == addr })
		})
		if self, _ := configuration.FindByName(n.name); n.identity.GetMemberInfo().NewAddr != "" && cluster.IsDialable(self.Addr) {
			addrs = append(addrs, self.Addr) // another member may now have this address
		}
		for _, addr := range addrs {
			if hasNoLeader {
				dials.Go(func() { _, _, _ = n.dialAt(n.ctx, "", addr, handshake.ConnProbe) })
			}
		}
		dials.Wait()
	}
}
