package testnet

import (
	"net"
	"testing"
)

// Pipe returns the ends of an in-memory connection that is closed in the test's cleanup.
func Pipe(t *testing.T) (clientEnd, serverEnd net.Conn) {
	clientEnd, serverEnd = net.Pipe()
	t.Cleanup(func() { clientEnd.Close(); serverEnd.Close() })
	return clientEnd, serverEnd
}
