// Package idletimeout bounds the time that a transfer on a connection may make no progress, without
// bounding its total duration.
package idletimeout

import (
	"io"
	"net"
	"time"
)

// defaultTimeout is the idle timeout of Wrap.
const defaultTimeout = time.Minute

// ChunkBytes is the most that is written under one deadline.
const ChunkBytes = 256 << 10

// Wrap returns a wrapper of conn that sets a new deadline for each read and write, so that a
// transfer may take any time as long as it makes progress.
func Wrap(conn net.Conn) io.ReadWriter { return timeoutConn{conn} }

type timeoutConn struct{ conn net.Conn }

func (c timeoutConn) Read(p []byte) (int, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(defaultTimeout)) // Read reports a closed connection
	return c.conn.Read(p)
}

func (c timeoutConn) Write(p []byte) (int, error) { return Write(c.conn, p, defaultTimeout) }

// Write writes p with a new deadline for each ChunkBytes, so that timeout bounds
// the time without progress and not the whole write.
func Write(conn net.Conn, p []byte, timeout time.Duration) (int, error) {
	return WriteChunks(conn, p, func(int) { _ = conn.SetWriteDeadline(time.Now().Add(timeout)) }) // Write reports a closed connection
}

// WriteChunks writes p, and calls extendDeadline with the length of each chunk before it writes that.
func WriteChunks(w io.Writer, p []byte, extendDeadline func(length int)) (total int, err error) {
	for count := 0; total < len(p) && err == nil; total += count {
		chunk := p[total:min(len(p), total+ChunkBytes)]
		extendDeadline(len(chunk))
		count, err = w.Write(chunk)
	}
	return total, err
}
