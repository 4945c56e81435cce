package raftstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/raft/datadir"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// dial connects to server at its latest known address, and logs changes in its reachability. The
// connection is nil if server rejects the handshake.
func (n *Node) dial(ctx context.Context, server cluster.Server, connType handshake.ConnType) (net.Conn, handshake.Response, error) {
	addr := n.identity.GetAddr(server.Name)
	if addr == raftconfig.NoAddr { // it was a single-node cluster until recently
		addr = ""
	}
	conn, response, err := n.dialAt(ctx, server.Name, cmp.Or(addr, server.Addr), connType)
	if observed, ok := n.observedAddrs.Load(server.Name.ID()); ok && err != nil {
		if conn, response, err = n.dialAt(ctx, server.Name, observed.(string), connType); err != nil {
			n.observedAddrs.CompareAndDelete(server.Name.ID(), observed)
		}
	}
	if ctx.Err() == nil {
		n.logReachability("member "+server.Name.ID(), err)
	}
	return conn, response, err
}

// dialAt connects to addr and verifies that the server there is name. An empty name accepts any
// member.
func (n *Node) dialAt(ctx context.Context, name cluster.ServerName, addr string, connType handshake.ConnType) (net.Conn, handshake.Response, error) {
	<-n.started
	conn, response, err := n.dialer.Open(ctx, addr, handshake.Request{Type: connType, Member: n.identity.GetMemberInfo(), ExpectedName: name})
	if err == nil {
		err = n.verifyPeer(&response.Member, "")
	}
	switch actualName := response.Member.Name; {
	case err != nil || name == "" || actualName == name:
	case actualName.ID() == name.ID():
		err = fmt.Errorf("node %s responds at %s with a different data directory", actualName.ID(), addr)
	default:
		n.observedAddrs.Store(actualName.ID(), addr)
		err = fmt.Errorf("node %s responds at %s", actualName.ID(), addr)
	}
	switch {
	case conn == nil:
		return nil, response, err
	case err != nil:
		conn.Close()
		return nil, response, err
	}
	return n.closeOnStop(conn), response, nil
}

func (n *Node) dialRaft(server cluster.Server) (net.Conn, error) {
	conn, _, err := n.dial(n.ctx, server, handshake.ConnRaft)
	if conn == nil && err == nil {
		err = fmt.Errorf("node %s rejected the Raft connection", server.Name.ID())
	}
	return conn, err
}

// VerifyPeer validates the handshake of other. It stops this node if the handshake shows that it
// was removed or superseded, or if other knows it by a different data directory and the log is
// still empty. On an inbound connection, expectedName is the member that other dialed.
func (n *Node) verifyPeer(other *cluster.MemberInfo, expectedName cluster.ServerName) error {
	var err error
	if n.identity.IsDuplicateCluster(other, expectedName) {
		err = n.identity.MarkSuperseded(fmt.Sprintf("node %s of cluster %s expects its member %s here", other.Name.ID(), other.ClusterID, n.name.ID()))
	} else if err = n.checkSoleVoterRollback(other); err == nil {
		err = n.identity.VerifyPeer(other)
	}
	if errors.Is(err, ErrRemoved) || errors.Is(err, datadir.ErrSuperseded) || errors.Is(err, datadir.ErrIdentityMismatch) && n.raft.LastIndex() <= 1 {
		n.fail(err)
	}
	return err
}

// logReachability logs when peer becomes unreachable, when the kind of error changes, and when peer
// is reachable again.
func (n *Node) logReachability(peer string, err error) {
	if err == nil {
		if _, wasUnreachable := n.lastPeerErrors.LoadAndDelete(peer); wasUnreachable {
			n.log.Info(peer + " is reachable")
		}
		return
	}
	errorKind := "network"
	if _, ok := errors.AsType[net.Error](err); !ok {
		errorKind = err.Error()
	}
	if last, _ := n.lastPeerErrors.Swap(peer, errorKind); last != errorKind {
		n.log.Warn(peer+" is not reachable", "error", err)
	}
}
