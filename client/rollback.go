package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/adminrpc"
	"github.com/tenon/tenon/internal/net/handshake"
)

// A rollbackDetector records how far a cluster's log has been committed, and
// rejects a leader whose log lacks part of that. It is not safe for concurrent use.
type rollbackDetector struct {
	leader      handshake.LeaderTerm // of the latest connection
	hasTerm     bool                 // the latest handshake named its leader's term
	commitIndex uint64               // the highest that a leader has reported
	// rolledBack has the members of a rolled-back cluster. They stay rejected after
	// their log has grown past commitIndex.
	rolledBack map[cluster.ServerName]bool
}

// errEarlierTerm reports a leader whose term is lower than one seen before. It is
// either deposed and about to step down, or rolled back.
var errEarlierTerm = errors.New("the leader's term is lower than one that this client has seen")

// checkLeader returns an error unless the leader in response continues the log seen so far. The
// error matches [machine.ErrRolledBack] at the first proof of a rollback.
func (d *rollbackDetector) checkLeader(response *handshake.Response) error {
	next := response.Leader
	d.hasTerm = next.Term != 0
	switch {
	case d.rolledBack[response.Member.Name]:
		return fmt.Errorf("node %s belongs to a cluster that was rolled back", response.Status.ID)
	case next.Term == 0 || next == d.leader:
		return nil
	case next.Term > d.leader.Term && next.FirstIndex > d.commitIndex:
		d.leader = next
		return nil
	case next.Term < d.leader.Term:
		return errEarlierTerm
	}
	return d.rejectCluster(response)
}

// rejectCluster records that the members in response were rolled back, and returns the error.
func (d *rollbackDetector) rejectCluster(response *handshake.Response) error {
	if d.rolledBack == nil {
		d.rolledBack = map[cluster.ServerName]bool{}
	}
	for _, server := range response.Member.Configuration.Servers {
		d.rolledBack[server.Name] = true
	}
	return fmt.Errorf("%w: node %s began term %d at index %d, but this client has seen index %d in term %d",
		machine.ErrRolledBack, response.Status.ID, response.Leader.Term, response.Leader.FirstIndex, d.commitIndex, d.leader.Term)
}

// checkRollback is checkLeader for the node at addr. A deposed leader cannot confirm a
// quorum once a later term has begun, so one with a lower term that does was rolled back.
func (r *leaderResolver) checkRollback(ctx context.Context, addr string, response *handshake.Response) error {
	err := r.rollback.checkLeader(response)
	if !errors.Is(err, errEarlierTerm) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handshake.Timeout)
	defer cancel()
	connect := func(ctx context.Context) (net.Conn, error) {
		conn, _, err := r.dialer.Open(ctx, addr, handshake.Request{Type: handshake.ConnAdmin})
		if conn == nil {
			return nil, cmp.Or(err, adminrpc.ErrRetryLater)
		}
		return conn, nil
	}
	confirmed, confirmErr := adminrpc.Client{Dial: connect}.SendOnce(ctx, adminrpc.Request{Type: adminrpc.GetStatus})
	if confirmErr == nil && confirmed.Status.Cluster == r.clusterID && confirmed.Status.Term == response.Leader.Term {
		return r.rollback.rejectCluster(response)
	}
	return err
}

// observeReplies returns a function that records commit indexes and calls receive,
// for the connection of the latest handshake.
func (d *rollbackDetector) observeReplies(receive func([]machine.Reply)) func([]machine.Reply) {
	if !d.hasTerm { // a member of format 1 relays the indexes of a term that it does not name
		return receive
	}
	return func(replies []machine.Reply) {
		for i := range replies {
			if replies[i].Kind == machine.ReplyCommitIndex {
				d.commitIndex = max(d.commitIndex, replies[i].Seq)
			}
		}
		receive(replies)
	}
}
