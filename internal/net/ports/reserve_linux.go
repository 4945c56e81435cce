package ports

import (
	"net/netip"
	"os"
	"syscall"
)

// reservePort binds a socket to addr and never listens on it. It binds without SO_REUSEADDR, so
// only to an unused port, and then sets that option, so that a server can listen on the same port.
//
// Listening and closing would not work even as a test of the port: a child process that another
// goroutine is forking keeps a copy of the listener until its exec.
func reservePort(addr netip.AddrPort) (release func(), err error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	release = func() { _ = syscall.Close(fd) } // nothing was written
	if err = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}); err == nil {
		err = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}
