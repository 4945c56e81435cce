package dispatch

import (
	"context"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
)

// acquireScanSlot serializes this engine's large scans of the local replica, and returns
// immediately for any other call. Otherwise many scans could queue for or share the state lock, and
// a lease renewal would wait for all of them. The caller must call release unless err is not nil.
func (d *Dispatcher) acquireScanSlot(ctx context.Context, call machine.Call, allowStale bool) (release func(), err error) {
	if !d.isLargeScan(call, allowStale) {
		return func() {}, nil
	}
	return d.waitForScanSlot(ctx)
}

func (d *Dispatcher) isLargeScan(call machine.Call, allowStale bool) (isLarge bool) {
	if d.host != nil {
		// In memory mode the state lock admits one waiter between two scans, so cost estimates must
		// not queue on it ahead of a renewal.
		d.estimateMu.Lock()
		defer d.estimateMu.Unlock()
	}
	if !d.readReplica(allowStale, func(m *machine.Machine, now clock.Timestamp) { isLarge = m.IsLargeScan(now, call) }) {
		return d.host != nil // in memory mode, the call then runs locally under the write lock
	}
	return isLarge
}

func (d *Dispatcher) waitForScanSlot(ctx context.Context) (release func(), err error) {
	select {
	case d.scanSlot <- struct{}{}:
		return func() { <-d.scanSlot }, nil
	case <-ctx.Done():
		return nil, session.NewNotAppliedError(session.ContextError(ctx))
	}
}
