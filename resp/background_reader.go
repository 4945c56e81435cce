package resp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/redis/protocol"
)

// writeStallThreshold is approximately how long a write may block before a background read starts.
const writeStallThreshold = 20 * time.Millisecond

// A backgroundReader reads a connection's input while the connection's goroutine is blocked. Many
// clients send a whole pipeline before they read a reply, so without it both ends could deadlock in
// a write. It also detects that a client disconnects during a blocking command.
type backgroundReader struct {
	timer *time.Timer

	mu           sync.Mutex
	timerRunning bool // the timer is not stopped after each write, because most writes are fast
	writing      bool
	done         chan struct{} // closed when the background goroutine exits
}

// write writes data to the socket. Only the connection's goroutine may call it.
func (c *conn) write(data []byte) error {
	reader := &c.backgroundReader
	reader.mu.Lock()
	if reader.writing = true; !reader.timerRunning {
		reader.timerRunning = true
		reader.timer.Reset(writeStallThreshold)
	}
	reader.mu.Unlock()
	_, err := c.socket.Write(data)
	c.stopBackgroundRead()
	return err
}

func (c *conn) handleWriteStall() {
	reader := &c.backgroundReader
	reader.mu.Lock()
	defer reader.mu.Unlock()
	if reader.timerRunning = false; reader.writing {
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.WriteTimeout)) // on an error, the write fails too
		c.startBackgroundRead(func() {})
	}
}

// watchInput starts a background read, and calls onInputEnd if the input ends before the next
// stopBackgroundRead.
func (c *conn) watchInput(onInputEnd func()) {
	c.backgroundReader.mu.Lock()
	defer c.backgroundReader.mu.Unlock()
	c.startBackgroundRead(onInputEnd)
}

func (c *conn) startBackgroundRead(onInputEnd func()) {
	done := make(chan struct{})
	c.backgroundReader.done = done
	go func() {
		defer close(done)
		var err error
		for err == nil {
			err = c.in.Fill(c.socket)
		}
		if errors.Is(err, protocol.ErrBufferLimit) {
			c.abort(err)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			onInputEnd()
		}
	}()
}

// stopBackgroundRead interrupts the background goroutine, if any, and waits for it to exit. The
// connection's goroutine then owns c.in again.
func (c *conn) stopBackgroundRead() {
	reader := &c.backgroundReader
	reader.mu.Lock()
	done := reader.done
	reader.writing, reader.done = false, nil
	reader.mu.Unlock()
	if done != nil {
		c.interruptRead()
		<-done
		_ = c.socket.SetDeadline(time.Time{}) // on an error, the next read fails too
	}
}

func (c *conn) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) } // fails only if the socket is closed

// rejectConn sends message as an error reply and closes socket. It first discards input for up to
// lingerTimeout, because closing with unread input sends a TCP reset, which could make the client
// lose the reply.
func rejectConn(socket net.Conn, message string) {
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(lingerTimeout)) // on an error, the write fails too
	if _, err := socket.Write(new(protocol.NewError(message)).Append(nil, 2)); err != nil {
		return
	}
	if halfCloser, ok := socket.(interface{ CloseWrite() error }); ok && halfCloser.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, socket) // the socket is closed regardless of the error
	}
}
