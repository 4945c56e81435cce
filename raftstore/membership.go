package raftstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/adminrpc"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/raft/datadir"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/validate"
)

// A configChange is the leader's state while it plans one configuration change. The leader loop has
// committed its term-start entry, so configuration is Raft's latest.
type configChange struct {
	*Node
	ctx           context.Context
	epoch         *leaderEpoch
	term          uint64
	configuration cluster.Configuration
}

// A configStep is one single-server configuration change. It runs between two leader loops, because
// each loop fixes its set of voters at startup. The next loop serves only after it commits an entry
// that follows the change, which commits the change too.
type configStep func()

// beginConfigChange waits until the leader loop is serving. It fails if the node is not the leader.
func (n *Node) beginConfigChange(ctx context.Context) (*configChange, error) {
	for ctx.Err() == nil {
		e, term := n.epoch.Load(), n.raft.CurrentTerm()
		if !n.isLeaderInTerm(term) {
			return nil, fmt.Errorf("%w: node %s is no longer the leader", adminrpc.ErrRetryLater, n.name.ID())
		}
		select {
		case <-e.ready:
			if e.ctx.Err() == nil {
				return &configChange{n, ctx, e, term, n.identity.GetConfiguration()}, nil
			}
		case <-e.ctx.Done():
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("%w: the leader cannot commit", adminrpc.ErrRetryLater)
}

// changeConfiguration runs the steps that plan returns, until it returns nil. Each step is planned
// from the current configuration, so retrying request completes an interrupted change.
func (n *Node) changeConfiguration(ctx context.Context, request adminrpc.Request, plan func(*configChange, adminrpc.Request) (configStep, error)) error {
	for hasChanged := false; ; {
		change, err := n.beginConfigChange(ctx)
		if err != nil && hasChanged {
			return adminrpc.ErrInterrupted
		}
		if err != nil {
			return err
		}
		next, err := plan(change, request)
		if next == nil {
			return err
		}
		if change.epoch.runWithLeaderStopped(next) {
			hasChanged, request.IsRetry = true, true
		}
	}
}

// addServer returns the step that adds s, or updates its address or suffrage. The step ignores
// Raft's future, which can hang; the next configuration shows the outcome.
func (c *configChange) addServer(s cluster.Server) configStep {
	add := c.raft.AddNonvoter
	if s.Voter {
		add = c.raft.AddVoter
	}
	return func() {
		c.log.Info("changing a member", "member", s.Name.ID(), "addr", s.Addr, "votes", s.Voter)
		defer c.transport.BlockReplies()()
		add(raft.ServerID(s.Name), raft.ServerAddress(s.Addr), c.configuration.Index, time.Second)
		// A barrier: this call always fails, but only after Raft's main loop has processed the
		// change.
		_ = c.raft.BootstrapCluster(raft.Configuration{}).Error()
	}
}

// removeServer returns the step that removes s, which must not be this node.
func (c *configChange) removeServer(s cluster.Server) (configStep, error) {
	remainingVoters := slices.DeleteFunc(c.filterOtherVoters(c.configuration.Servers), func(v cluster.Server) bool { return v == s })
	if !c.isQuorumReachable(c.ctx, c.term, remainingVoters) {
		return nil, fmt.Errorf("%w: without %s, no majority of the %d voters would be reachable; first restart or remove those that are down",
			adminrpc.ErrQuorum, s.Name.ID(), len(remainingVoters)+1)
	}
	return func() {
		c.log.Info("removing a member", "member", s.Name.ID())
		c.raft.RemoveServer(raft.ServerID(s.Name), c.configuration.Index, time.Second)
	}, nil
}

func (c *configChange) planJoin(request adminrpc.Request) (configStep, error) {
	id := request.Name.ID()
	existingServer, isIDTaken := c.configuration.FindByID(id)
	switch {
	case !validIDPattern.MatchString(id) || request.Name.LacksDirectoryID():
		return nil, newInvalidIDError(string(request.Name))
	case existingServer.Name == request.Name:
		return c.planAddrChange(existingServer, request.Addr)
	case c.config.InMemory:
		return nil, validate.NewInvalidError("node %s runs in memory and cannot have other members", c.name.ID())
	case !c.config.hasSeeds():
		return nil, validate.NewInvalidError("node %s accepts no other members; %s", c.name.ID(), datadir.SeedsAdvice)
	case isIDTaken && c.isServerReachable(c.ctx, c.term, existingServer):
		return nil, validate.NewInvalidError("the cluster has a member %s already, which still runs at %s; choose another ID, or stop that member first", id, existingServer.Addr)
	case !isIDTaken && len(c.configuration.Servers) >= raftconfig.MaxMembers:
		return nil, validate.NewInvalidError("a cluster has at most %d members", raftconfig.MaxMembers)
	}
	newServer := cluster.Server{Name: request.Name, Addr: request.Addr}
	if err := c.checkAddr(newServer); err != nil {
		return nil, err
	}
	if err := c.checkReachable(newServer); err != nil { // its host name may resolve shortly
		return nil, fmt.Errorf("%w: %s", adminrpc.ErrRetryLater, err.Error())
	}

	switch self, _ := c.configuration.FindByName(c.name); {
	case isIDTaken:
		step, err := c.removeServer(existingServer)
		if err != nil { // lost heartbeats can cause it, so the joining node must not exit
			return nil, fmt.Errorf("%w: %s", adminrpc.ErrRetryLater, err.Error())
		}
		return step, nil
	case self.Addr != raftconfig.NoAddr:
		return c.addServer(newServer), nil
	case !cluster.IsDialable(c.getAdvertisedAddr()):
		return nil, validate.NewInvalidError("node %s listens on %s, which others cannot dial; set an address to advertise (Config.Advertise)", c.name.ID(), c.Addr())
	default:
		self.Addr = c.getAdvertisedAddr()
		return c.addServer(self), nil
	}
}

func (c *configChange) planRemove(request adminrpc.Request) (configStep, error) {
	server, ok := c.configuration.FindByID(string(request.Name))
	others := c.filterOtherVoters(c.configuration.Servers)
	switch {
	case !ok && request.IsRetry:
		return nil, nil
	case !ok:
		return nil, newUnknownMemberError(request.Name)
	case server.Name != c.name:
		return c.removeServer(server)
	}
	isMajority := func(responders []cluster.Server) bool { return 2*len(responders) > len(others) }
	if !isMajority(c.probeVoters(c.ctx, c.term, others, isMajority)) {
		return nil, fmt.Errorf("%w: without %s, no majority of the other %d voters would be reachable", adminrpc.ErrQuorum, request.Name, len(others))
	}
	c.StepDown()
	return nil, fmt.Errorf("%w: %s must transfer leadership first", adminrpc.ErrRetryLater, request.Name)
}

func (c *configChange) planMove(request adminrpc.Request) (configStep, error) {
	server, ok := c.configuration.FindByID(string(request.Name))
	if !ok {
		return nil, newUnknownMemberError(request.Name)
	}
	return c.planAddrChange(server, request.Addr)
}

func (c *configChange) planAddrChange(server cluster.Server, addr string) (configStep, error) {
	if server.Addr == addr {
		return nil, nil
	}
	server.Addr = addr
	if previous, isAddrTaken := c.findAddrOwner(server); isAddrTaken && c.checkReachable(server) == nil {
		return c.releaseAddr(previous)
	}
	if err := c.checkAddr(server); err != nil {
		return nil, err
	}
	// No member depends on a single node's address, and the node may be unable to dial it.
	if len(c.configuration.Servers) > 1 {
		if err := c.checkReachable(server); err != nil {
			return nil, validate.NewInvalidError("%s", err)
		}
	}
	return c.addServer(server), nil
}

// releaseAddr returns the step that clears the stale address of server, at which another member now
// responds, as after an address swap. Raft allows no duplicate address, not even NoAddr. The server
// is still dialed at the address that it has announced.
func (c *configChange) releaseAddr(server cluster.Server) (configStep, error) {
	server.Addr = raftconfig.NoAddr
	if other, isAddrTaken := c.findAddrOwner(server); isAddrTaken {
		return nil, fmt.Errorf("%w: member %s has no address, and must be moved first", adminrpc.ErrRetryLater, other.Name.ID())
	}
	return c.addServer(server), nil
}

// findAddrOwner returns the member with a different ID that has server.Addr.
func (c *configChange) findAddrOwner(server cluster.Server) (cluster.Server, bool) {
	return c.configuration.Find(func(s cluster.Server) bool { return s.Addr == server.Addr && s.Name.ID() != server.Name.ID() })
}

// planPromotion promotes a learner that has caught up. The learner is reachable, so the larger
// quorum is available.
func (c *configChange) planPromotion(adminrpc.Request) (configStep, error) {
	for _, server := range c.configuration.Servers {
		matchIndex := c.transport.GetProgress(server.Name, c.term).MatchIndex
		if !server.Voter && matchIndex >= c.configuration.Index && c.awaitCatchUp(server) && c.isServerReachable(c.ctx, c.term, server) {
			server.Voter = true
			return c.addServer(server), nil
		}
	}
	return nil, nil
}

// awaitCatchUp reports whether server replicates the current log within one election timeout. A
// limit on its lag in entries would never be met under load on a slow link.
func (c *configChange) awaitCatchUp(server cluster.Server) bool {
	ctx, cancel := context.WithTimeout(c.epoch.ctx, c.timeouts.GetElectionTimeout())
	defer cancel()
	for target := c.raft.LastIndex(); c.transport.GetProgress(server.Name, c.term).MatchIndex < target; sleepContext(ctx, pollInterval/5) {
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// runPromotionLoop promotes learners. It runs on every node and acts on the leader, so a join
// completes even if the leader that started it fails. It also completes a rolling upgrade.
func (n *Node) runPromotionLoop() {
	for ; n.ctx.Err() == nil; sleepContext(n.ctx, 2*pollInterval) {
		if _, hasLearner := n.identity.GetConfiguration().Find(func(s cluster.Server) bool { return !s.Voter }); hasLearner {
			_ = n.changeConfiguration(n.ctx, adminrpc.Request{}, (*configChange).planPromotion) // fails if this is not the leader
		}
		// The term-start entry of a new leader loop raises the machine version, once every member
		// supports it.
		e := n.epoch.Load()
		if loop := e.loop.Load(); loop != nil && loop.GetVersion() < machine.Version && loop.GetVersion() < n.identity.GetCommonVersion(n.listMembers()) {
			n.log.Info("every member is upgraded; raising the machine version", "from", loop.GetVersion())
			e.runWithLeaderStopped(func() {})
		}
	}
}

func (c *configChange) checkAddr(server cluster.Server) error {
	if other, isAddrTaken := c.findAddrOwner(server); isAddrTaken {
		return validate.NewInvalidError("member %s has the address %s already", other.Name.ID(), server.Addr)
	}
	return c.config.checkMemberAddr(server.Addr)
}

// checkReachable verifies that server responds at server.Addr, which keeps a mistyped address out
// of the configuration.
func (c *configChange) checkReachable(server cluster.Server) error {
	if _, _, err := c.dialAt(c.ctx, server.Name, server.Addr, handshake.ConnProbe); err != nil {
		return fmt.Errorf("the leader, %s, cannot reach %s at %s: %w", c.name.ID(), server.Name.ID(), server.Addr, err)
	}
	return nil
}

// getAdvertisedAddr returns the address at which other members should dial this node.
func (n *Node) getAdvertisedAddr() string {
	return cmp.Or(n.config.Advertise, n.config.Peers[n.name.ID()], n.Addr())
}

func newUnknownMemberError(id cluster.ServerName) error {
	return fmt.Errorf("%w: the cluster has no member %q", validate.ErrNotFound, id)
}
