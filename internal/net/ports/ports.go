// Package ports reserves loopback ports for servers in other processes, which
// have yet to start or may be restarted.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
)

// The range to reserve from. Higher ports are ephemeral: the kernel assigns them to outgoing
// connections too.
const minPort, ephemeralPortStart = 20_000, 32_768

// Reserve returns count addresses with consecutive ports that nothing listens on. On Linux no other
// reservation, in any process, gets them until release is called.
func Reserve(count int) (addrs []string, release func(), err error) {
	for range 100 {
		if addrs, release, err = reserveRange(minPort+rand.IntN(ephemeralPortStart-minPort-count), count); err == nil {
			return addrs, release, nil
		}
	}
	return nil, nil, fmt.Errorf("cannot find free ports on loopback: %w", err)
}

func reserveRange(port, count int) (addrs []string, release func(), err error) {
	var releaseFuncs []func()
	release = func() {
		for _, releasePort := range releaseFuncs {
			releasePort()
		}
		releaseFuncs = nil
	}
	for i := range count {
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port+i))
		releasePort, err := reservePort(addr)
		if err != nil {
			release()
			return nil, nil, err
		}
		addrs, releaseFuncs = append(addrs, addr.String()), append(releaseFuncs, releasePort)
	}
	return addrs, release, nil
}
