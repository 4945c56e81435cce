package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
)

// maxIdleConnsPerPeer allows one connection each for replication, heartbeats and votes.
const maxIdleConnsPerPeer = 3

// maxBulkBackoff lets the assumed bandwidth fall from 1 Mbit/s to 32 kbit/s.
const maxBulkBackoff = 5

// An rpcClient sends Raft RPCs to other members over pooled connections. It is safe for concurrent
// use.
type rpcClient struct {
	name     cluster.ServerName
	dial     func(cluster.Server) (net.Conn, error) // its connections close when the node stops
	timeouts *Timeouts

	mu        sync.Mutex
	idleConns map[cluster.Server][]*peerConn
	// bulkBackoff counts the consecutive timeouts of bulk transfers to each member. Each timeout
	// halves the assumed bandwidth, so that a slow link eventually succeeds.
	bulkBackoff map[cluster.ServerName]int
}

func newRPCClient(name cluster.ServerName, dial func(cluster.Server) (net.Conn, error), timeouts *Timeouts) *rpcClient {
	return &rpcClient{name: name, dial: dial, timeouts: timeouts, idleConns: map[cluster.Server][]*peerConn{}, bulkBackoff: map[cluster.ServerName]int{}}
}

// LocalAddr returns the server name. Raft identifies candidates by this value, and a name, unlike
// an address, is never reused by another server.
func (c *rpcClient) LocalAddr() raft.ServerAddress { return raft.ServerAddress(c.name) }

func (*rpcClient) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }
func (*rpcClient) DecodePeer(peer []byte) raft.ServerAddress                  { return raft.ServerAddress(peer) }

func (c *rpcClient) AppendEntries(id raft.ServerID, addr raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return c.sendRPC(id, addr, rpcRequest{rpcAppendEntries, args}, resp, nil)
}

func (c *rpcClient) RequestVote(id raft.ServerID, addr raft.ServerAddress, args *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return c.sendRPC(id, addr, rpcRequest{rpcRequestVote, args}, resp, nil)
}

func (c *rpcClient) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return c.sendRPC(id, addr, rpcRequest{rpcRequestPreVote, args}, resp, nil)
}

func (c *rpcClient) TimeoutNow(id raft.ServerID, addr raft.ServerAddress, args *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return c.sendRPC(id, addr, rpcRequest{rpcTimeoutNow, args}, resp, nil)
}

func (c *rpcClient) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, args *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	return c.sendRPC(id, addr, rpcRequest{rpcInstallSnapshot, args}, resp, &io.LimitedReader{R: data, N: args.Size})
}

func (c *rpcClient) sendRPC(id raft.ServerID, addr raft.ServerAddress, request rpcRequest, resp message, snapshot *io.LimitedReader) error {
	server := cluster.Server{Name: cluster.ServerName(id), Addr: string(addr)}
	peer, err := c.getConn(server)
	if err != nil {
		return err
	}
	response := rpcResponse{message: resp}
	err = c.roundTrip(server, peer, &request, snapshot, &response)
	if err != nil || snapshot != nil || !c.returnConn(server, peer) {
		peer.conn.Close()
	}
	if err == nil && response.errorText != "" {
		return errors.New(response.errorText)
	}
	return err
}

// roundTrip writes request, followed by snapshot if it is not nil, and reads response.
func (c *rpcClient) roundTrip(server cluster.Server, peer *peerConn, request *rpcRequest, snapshot *io.LimitedReader, response *rpcResponse) error {
	frame := peer.encodeFrame(request.fields)
	writer := requestWriter{conn: peer.conn, timeout: c.timeouts.getRPCTimeout()}
	if len(frame) < bulkThresholdBytes && snapshot == nil {
		timer := c.timeouts.StartTimer()
		_, err := writer.Write(frame)
		if err == nil {
			err = peer.readFrame(response.fields)
		}
		if err == nil {
			c.timeouts.observeNetworkDelay(timer, 0)
		}
		return err
	}
	return c.transferBulk(server, peer, writer, frame, snapshot, response)
}

func (c *rpcClient) transferBulk(server cluster.Server, peer *peerConn, writer requestWriter, frame []byte, snapshot *io.LimitedReader, response *rpcResponse) error {
	// Heartbeats need a second connection, whose handshake must not queue behind the transfer.
	if heartbeatConn, err := c.getConn(server); err == nil && !c.returnConn(server, heartbeatConn) {
		heartbeatConn.conn.Close()
	}
	c.timeouts.bulkTransferCount.Add(1)
	defer c.timeouts.bulkTransferCount.Add(-1)
	c.mu.Lock()
	backoff := c.bulkBackoff[server.Name]
	c.mu.Unlock()

	writer.chunkTime = rpcTimeout << backoff
	_, err := writer.Write(frame)
	if err == nil && snapshot != nil {
		err = writer.writeSnapshot(snapshot)
	}
	if err == nil {
		err = peer.readFrame(response.fields)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.bulkBackoff, server.Name)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		c.bulkBackoff[server.Name] = min(backoff+1, maxBulkBackoff)
	}
	return err
}

func (c *rpcClient) getConn(server cluster.Server) (*peerConn, error) {
	c.mu.Lock()
	if conns := c.idleConns[server]; len(conns) > 0 {
		peer := conns[len(conns)-1]
		c.idleConns[server] = conns[:len(conns)-1]
		c.mu.Unlock()
		return peer, nil
	}
	c.mu.Unlock()
	conn, err := c.dial(server)
	if err != nil {
		return nil, err
	}
	return newPeerConn(conn, conn), nil
}

// returnConn adds peer to the pool. It returns false if the pool for server is full.
func (c *rpcClient) returnConn(server cluster.Server, peer *peerConn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idleConns[server]) == maxIdleConnsPerPeer {
		return false
	}
	c.idleConns[server] = append(c.idleConns[server], peer)
	return true
}

// closeIdleConns empties the pool, which may hold connections to removed members.
func (c *rpcClient) closeIdleConns() {
	c.mu.Lock()
	idle := c.idleConns
	c.idleConns = map[cluster.Server][]*peerConn{}
	c.mu.Unlock()
	for _, conns := range idle {
		for _, peer := range conns {
			peer.conn.Close()
		}
	}
}
