package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"
)

// launch runs a copy of this program for each member, until ctx or all of them
// end. One that is killed stays down, and the others go on.
func launch(ctx context.Context, o options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var group errgroup.Group
	for i, id := range slices.Sorted(maps.Keys(o.peers)) {
		addr := netip.AddrPortFrom(o.http.Addr(), o.http.Port()+uint16(i))
		cmd := exec.CommandContext(ctx, self, slices.Concat(os.Args[1:], []string{"-id", id, "-http", addr.String()})...)
		cmd.Stderr = os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		cmd.WaitDelay = 2 * patience
		group.Go(func() error {
			if err := cmd.Run(); err != nil && ctx.Err() == nil {
				log.Printf("%s has ended: %v", id, err)
				return fmt.Errorf("%s has failed: %w", id, err)
			}
			return nil
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil // it was told to stop, and has logged those that ended before
}
