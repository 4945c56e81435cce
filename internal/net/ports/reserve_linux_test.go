package ports

import (
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReservedPortAllowsListenersButNoOtherReservation(t *testing.T) {
	addrs, release, err := Reserve(2)
	require.NoError(t, err)
	defer release()
	port := int(netip.MustParseAddrPort(addrs[0]).Port())
	require.EqualValues(t, port+1, netip.MustParseAddrPort(addrs[1]).Port())

	for range 2 { // a server, and the same one restarted
		_, _, err = reserveRange(port+1, 1)
		require.ErrorIs(t, err, syscall.EADDRINUSE)
		listener, err := net.Listen("tcp", addrs[1])
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
}

func TestPortWithAListenerIsNotReserved(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, _, err = reserveRange(listener.Addr().(*net.TCPAddr).Port, 1)
	require.ErrorIs(t, err, syscall.EADDRINUSE)
}
