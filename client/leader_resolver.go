package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/net/rpc"
	"github.com/tenon/tenon/retry"
)

const (
	// A member whose dial timed out is skipped while another address responds, since from behind a
	// load balancer every member's dial may time out. It is retried after skipDuration, or after
	// skipResetRounds rounds that found no leader.
	skipDuration    = time.Minute
	skipResetRounds = 30

	// switchDelay is how long no member must have responded before the client switches to a derived
	// cluster. One round is not enough: an address may resolve to several nodes.
	switchDelay = time.Second

	// maxDialTimeout bounds the dial timeout, which doubles with each round in which no member
	// responds.
	maxDialTimeout = 4 * handshake.Timeout
)

// A leaderResolver is the backend of a remote engine: it finds the leader and connects to it. The
// engine calls it from one goroutine.
type leaderResolver struct {
	dialer handshake.Dialer
	log    *slog.Logger
	seeds  []string

	clusterID          string          // empty until a node that belongs to a cluster has responded
	previousClusterIDs []string        // clusters that the client has left, and never returns to
	derivedStatus      *cluster.Status // of a derived cluster that has responded since a member last did
	rollback           rollbackDetector
	rollbackErr        error  // pending; Connect returns it next
	loggedMismatchedID string // the last mismatched cluster ID that was logged

	addrs          []string             // the seeds and the members, in dial order
	timedOutAt     map[string]time.Time // when a dial of each address last timed out
	dialTimeout    time.Duration
	isDenialLogged bool // the latest authentication failure has been logged
}

// Connect implements [machine.Backend].
func (r *leaderResolver) Connect(ctx context.Context, receive func([]machine.Reply)) (machine.Conn, error) {
	backoff := retry.Exponential{First: 10 * time.Millisecond, Max: 100 * time.Millisecond}
	r.derivedStatus, r.dialTimeout = nil, handshake.Timeout
	r.dialer.GetTimeout = func() time.Duration { return r.dialTimeout }
	for round, lastResponseTime := 1, time.Now(); ; round++ {
		anyResponded := false
		for _, addr := range slices.Clone(r.addrs) {
			if anyResponded && r.shouldSkip(addr) {
				continue
			}
			conn, responded := r.connectVia(ctx, addr)
			if conn != nil {
				return rpc.NewClient(ctx, conn, r.rollback.observeReplies(receive)), nil
			}
			if err := r.rollbackErr; err != nil {
				r.rollbackErr = nil
				return nil, err
			}
			anyResponded = anyResponded || responded
		}
		if !anyResponded { // every member may be slow, or this process may be
			r.dialTimeout = min(2*r.dialTimeout, maxDialTimeout)
		}
		if anyResponded {
			r.derivedStatus, lastResponseTime = nil, time.Now()
		} else if r.derivedStatus != nil && time.Since(lastResponseTime) >= switchDelay {
			r.switchCluster()
		}
		if round%skipResetRounds == 0 {
			clear(r.timedOutAt)
		}
		select {
		case <-time.After(backoff.Wait(round)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *leaderResolver) shouldSkip(addr string) bool {
	return time.Since(r.timedOutAt[addr]) < skipDuration && !slices.Contains(r.seeds, addr)
}

// connectVia connects to the leader known to the node at addr: directly if possible, and otherwise
// with that node as a relay.
func (r *leaderResolver) connectVia(ctx context.Context, addr string) (_ net.Conn, responded bool) {
	conn, leader, err := r.openConn(ctx, addr, handshake.ConnRequests)
	if conn != nil || leader == "" || leader == addr {
		return conn, err == nil
	}
	if !r.shouldSkip(leader) {
		if conn, _, err = r.openConn(ctx, leader, handshake.ConnRequests); err == nil {
			return conn, true
		}
	}
	conn, _, _ = r.openConn(ctx, addr, handshake.ConnRelay)
	return conn, true
}

// dialAdmin opens an admin connection to any member.
func (r *leaderResolver) dialAdmin(ctx context.Context) (conn net.Conn, err error) {
	for _, addr := range slices.Clone(r.addrs) {
		if conn, _, err = r.openConn(ctx, addr, handshake.ConnAdmin); conn != nil {
			r.moveToBack(addr)
			return conn, nil
		}
	}
	return nil, fmt.Errorf("no member responds: %v", err) //nolint:errorlint // one address's error must not count as permanent
}

// openConn opens a connection of connType to addr, and verifies the node's cluster and leader term.
// It returns a nil connection and no error if the node rejects the connection, with the leader's
// address if the node reports one.
func (r *leaderResolver) openConn(ctx context.Context, addr string, connType handshake.ConnType) (_ net.Conn, leader string, _ error) {
	start := time.Now()
	conn, response, err := r.dialer.Open(ctx, addr, handshake.Request{Type: connType, Member: cluster.MemberInfo{Version: machine.Version}})
	if err == nil {
		err = r.checkCluster(addr, &response)
	}
	if err == nil {
		err = r.checkRollback(ctx, addr, &response)
	}
	if err != nil {
		if conn != nil {
			conn.Close()
		}
		r.recordFailure(addr, err, time.Since(start))
		return nil, "", err
	}
	delete(r.timedOutAt, addr)
	r.isDenialLogged = false
	r.updateMembers(&response.Status)
	// If this connection ends, its node is the least likely to respond. That does not hold for an
	// address that resolves to several nodes.
	if conn != nil && slices.ContainsFunc(response.Status.Members, func(m Member) bool { return m.Addr == addr }) {
		r.moveToBack(addr)
	}
	return conn, response.Status.LeaderAddr(), nil
}

// checkCluster rejects a node of any cluster but r.clusterID. Such a node has independent locks,
// and may be just a member that has lost its data directory.
func (r *leaderResolver) checkCluster(addr string, response *handshake.Response) error {
	otherID := response.Status.Cluster
	switch {
	case otherID == r.clusterID || r.clusterID == "":
		return nil
	case otherID == "":
		return fmt.Errorf("node %s at %s is not in a cluster yet", response.Status.ID, addr)
	}
	err := fmt.Errorf("cluster %s responds at %s, but this client is bound to cluster %s", otherID, addr, r.clusterID)
	switch {
	case !slices.Contains(r.seeds, addr): // a member's address may have been reassigned
	case cluster.IsDerivedID(response.Status.Cluster, r.clusterID) && !slices.Contains(r.previousClusterIDs, otherID):
		r.derivedStatus = &response.Status
	case otherID != r.loggedMismatchedID:
		r.loggedMismatchedID = otherID
		r.log.Error("another cluster responds; this client stays bound to its original cluster, and must be dialled again to use the other", "error", err)
	}
	return err
}

// switchCluster binds the client to the cluster of r.derivedStatus.
func (r *leaderResolver) switchCluster() {
	r.log.Warn("no member responds; switching to the cluster that replaced the original", "was", r.clusterID, "now", r.derivedStatus.Cluster)
	r.previousClusterIDs, r.rollback = append(r.previousClusterIDs, r.clusterID), rollbackDetector{}
	r.updateMembers(r.derivedStatus)
	r.derivedStatus = nil
}

func (r *leaderResolver) recordFailure(addr string, err error, elapsed time.Duration) {
	r.log.Debug("cannot reach a node", "addr", addr, "error", err)
	if elapsed >= handshake.Timeout {
		r.timedOutAt[addr] = time.Now()
	}
	if errors.Is(err, machine.ErrRolledBack) {
		r.rollbackErr = err
		r.log.Error("the cluster's data directories are an older copy, and this client rejects them; "+
			"dial again to accept the loss, or run `tenon recover` on one", "addr", addr, "error", err)
	}
	if errors.Is(err, ErrDenied) && !r.isDenialLogged {
		r.isDenialLogged = true
		r.log.Warn("authentication with a node failed", "addr", addr, "error", err)
	}
}

func (r *leaderResolver) moveToBack(addr string) {
	r.addrs = append(slices.DeleteFunc(r.addrs, func(a string) bool { return a == addr }), addr)
}

// updateMembers sets r.clusterID from status, and resets r.addrs to the seeds and the dialable
// members.
func (r *leaderResolver) updateMembers(status *cluster.Status) {
	r.clusterID, r.addrs = status.Cluster, slices.Clone(r.seeds)
	for _, member := range status.Members {
		if cluster.IsDialable(member.Addr) && !slices.Contains(r.addrs, member.Addr) {
			r.addrs = append(r.addrs, member.Addr)
		}
	}
}
