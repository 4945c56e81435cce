package engine

import (
	"cmp"
	"errors"

	"github.com/tenon/tenon/internal/machine"
)

// TxLease is a [Lease] within a transaction.
type TxLease struct {
	lease *Lease
	tx    *Tx
}

// In returns a handle that adds the lease's operations to tx.
func (l *Lease) In(tx *Tx) TxLease { return TxLease{l, tx.checkEngine(l.grant.engine)} }

// Fence makes the transaction fail with [ErrNotHeld] unless the lease is held at commit time.
func (l TxLease) Fence() {
	l.lease.grant.markFenced() // before the check, so that a concurrent release either sees the fence or fails it
	l.tx.err = cmp.Or(l.tx.err, l.lease.checkLocally())
	l.tx.addStep(machine.OpCheckLease, l.lease.grant.LeaseRef)
}

// Release is [TxLease.Fence], and also releases the lease when the transaction commits. If the
// transaction fails, the lease is still held, except after [ErrUnknown]. If the lease has a
// context, the lock is granted to the next waiter only after that context is canceled, which takes
// one more round trip.
func (l TxLease) Release() {
	l.Fence()
	l.tx.releases = append(l.tx.releases, l.lease)
}

// A releaseMode is how a transaction releases a lease.
type releaseMode uint8

const (
	releaseLeaseOnly   releaseMode = iota // other leases on the grant keep the lock
	releaseAtCommit                       // the commit frees the lock
	releaseAfterCancel                    // the commit invalidates the grant; the engine cancels its contexts, then frees the lock
)

// beginReleases adds a release step for each lease in tx.releases that is the last on its grant,
// and blocks re-entry of that grant. It returns the mode of each lease.
func (tx *Tx) beginReleases() (modes []releaseMode) {
	for _, lease := range tx.releases {
		mode := lease.grant.beginRelease(lease)
		switch modes = append(modes, mode); mode {
		case releaseAtCommit:
			tx.addStep(machine.OpRelease, lease.grant.LeaseRef)
		case releaseAfterCancel:
			tx.addStep(machine.OpBeginRelease, lease.grant.LeaseRef)
		}
	}
	return modes
}

func (tx *Tx) endReleases(modes []releaseMode, err error) {
	for i, lease := range tx.releases {
		switch {
		case tx.committed && modes[i] == releaseAtCommit:
			lease.grant.removeLease(lease)
			lease.grant.finishRelease(true)
		case tx.committed && modes[i] == releaseAfterCancel:
			// Release reports ErrNotHeld for the revoked grant, so it frees the lock but wakes no successor.
			_ = lease.Release()
			lease.grant.finishRelease(true)
		case tx.committed || errors.Is(err, ErrUnknown):
			lease.releaseAsync()
		case modes[i] != releaseLeaseOnly:
			lease.grant.abortRelease()
		}
	}
}
