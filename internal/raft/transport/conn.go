package transport

import (
	"bufio"
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/net/idletimeout"
	"github.com/tenon/tenon/internal/wire"
)

const (
	// rpcTimeout is the minimum time that an RPC may go without progress.
	rpcTimeout = 2 * time.Second
	// bulkThresholdBytes is the size from which a request may delay the heartbeats on its link.
	bulkThresholdBytes = 64 << 10
	// maxBufferedBytes is the most that socket buffers and proxies are assumed to hold.
	maxBufferedBytes = 8 << 20
	// minRestoreRate is the assumed minimum rate of a snapshot restore, in bytes per second.
	minRestoreRate = 1 << 20
	// maxRetainedBufferBytes bounds the write buffer that a peerConn keeps between messages.
	maxRetainedBufferBytes = 256 << 10
)

// A peerConn is a Raft connection between two members. It carries one request at a time, each
// followed by its response.
type peerConn struct {
	conn        net.Conn
	reader      *bufio.Reader
	writeBuffer []byte
}

func newPeerConn(conn net.Conn, source io.Reader) *peerConn {
	return &peerConn{conn: conn, reader: bufio.NewReaderSize(source, 32<<10)}
}

func (p *peerConn) readFrame(fields func(*wire.Codec)) error {
	return wire.ReadFrame(p.reader, maxMessageBytes, fields)
}

// encodeFrame returns a frame that is valid until the next call.
func (p *peerConn) encodeFrame(fields func(*wire.Codec)) []byte {
	frame := wire.AppendFrame(p.writeBuffer[:0], fields)
	if cap(frame) <= maxRetainedBufferBytes {
		p.writeBuffer = frame
	}
	return frame
}

// A requestWriter writes one request, and extends the connection's deadline for each chunk. A write
// returns when the bytes are buffered, not when they have arrived, so the deadline also allows
// chunkTime for each chunk that may still be in a buffer. The last deadline covers the response.
type requestWriter struct {
	conn      net.Conn
	timeout   time.Duration
	chunkTime time.Duration
	written   int64
}

func (w *requestWriter) Write(p []byte) (int, error) {
	return idletimeout.WriteChunks(w.conn, p, func(length int) {
		w.written += int64(length)
		_ = w.extendDeadline(0) // the write reports a closed connection
	})
}

func (w *requestWriter) extendDeadline(extra time.Duration) error {
	drainTime := w.chunkTime * time.Duration(min(w.written, maxBufferedBytes)/bulkThresholdBytes) / (idletimeout.ChunkBytes / bulkThresholdBytes)
	return w.conn.SetDeadline(time.Now().Add(w.timeout + drainTime + extra))
}

// writeSnapshot writes the data that follows the frame of an InstallSnapshot request.
func (w *requestWriter) writeSnapshot(snapshot *io.LimitedReader) error {
	size := snapshot.N
	if _, err := io.CopyN(w, snapshot, size); err != nil {
		return err
	}
	return w.extendDeadline(time.Duration(size/minRestoreRate) * time.Second)
}

// A requestReader reads requests, and reports the progress of those that take several reads.
type requestReader struct {
	conn     net.Conn
	timeouts *Timeouts
	start    time.Time // when the current request began to arrive; zero between requests
	// inSnapshot gives each read a deadline, because Raft's main loop blocks on snapshot data.
	inSnapshot bool
}

func (r *requestReader) Read(p []byte) (int, error) {
	if r.inSnapshot {
		if err := r.conn.SetReadDeadline(time.Now().Add(r.timeouts.getRPCTimeout())); err != nil {
			return 0, err
		}
	}
	count, err := r.conn.Read(p)
	if r.start.IsZero() {
		r.start = time.Now()
	} else if count > 0 {
		r.timeouts.observeInboundProgress(r.start)
	}
	return count, err
}

// serveRaftRPCs sends the requests from conn to inboundRPCs and writes their responses, until I/O
// fails or ctx is done. InstallSnapshot is the last RPC on a connection. Each response to an
// AppendEntries tells the leader voteHold; see voteGuard.
func serveRaftRPCs(ctx context.Context, conn net.Conn, inboundRPCs chan<- raft.RPC, timeouts *Timeouts, voteHold time.Duration) error {
	source := &requestReader{conn: conn, timeouts: timeouts}
	peer, responses := newPeerConn(conn, source), make(chan raft.RPCResponse, 1)
	for {
		var request rpcRequest
		source.start = time.Time{}
		if err := peer.readFrame(request.fields); err != nil {
			return err
		}
		rpc := raft.RPC{Command: request.message, RespChan: responses}
		switch message := request.message.(type) {
		case *raft.AppendEntriesRequest:
			timeouts.observeAppend(message.Term)
		case *raft.InstallSnapshotRequest:
			source.inSnapshot, rpc.Reader = true, io.LimitReader(peer.reader, message.Size)
		}
		select {
		case inboundRPCs <- rpc:
		case <-ctx.Done():
			return nil
		}
		var response rpcResponse
		select {
		case r := <-responses:
			if response.message, _ = r.Response.(message); r.Error != nil {
				response.errorText = r.Error.Error()
			} else if ack, ok := r.Response.(*raft.AppendEntriesResponse); ok {
				setHeaderNumber(&ack.RPCHeader, uint64(voteHold))
			}
		case <-ctx.Done():
			return nil
		}
		if _, err := conn.Write(peer.encodeFrame(response.fields)); err != nil || rpc.Reader != nil {
			return err
		}
	}
}
