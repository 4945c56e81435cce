//go:build !linux

package ports

import (
	"net"
	"net/netip"
)

// reservePort only checks that addr is free: on these systems a server cannot listen on a port that
// another socket has bound.
func reservePort(addr netip.AddrPort) (release func(), err error) {
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, err
	}
	return func() {}, listener.Close()
}
