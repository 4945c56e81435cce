// Package lock implements leased locks with fencing tokens.
//
// A mutex, a read-write lock and a semaphore are one mechanism: a lock has a capacity, a claim
// requests a weight, and claims are granted in strict FIFO order. So readers never starve a writer,
// and small claims never starve a large one. A release grants the lock to the next waiters within
// the same call.
//
// A table can also grant a run: after a new holder, it reserves the lock for the directly following
// waiters of the same owner, and gives them their tokens. That owner can then hand the lock from
// each claim to the next, and report the releases later; see [Table.CanReserve].
//
// The package has no clock, goroutine or mutex. Time is an argument, given as a duration since any
// fixed epoch, and must be monotonic. Package engine provides these locks to concurrent and
// distributed programs.
package lock

import (
	"errors"
	"time"

	"github.com/tenon/tenon/internal/container/table"
)

const (
	// Whole is the capacity of a mutex or a read-write lock. An exclusive claim has weight Whole,
	// and a reader's has weight 1.
	Whole = 1 << 30

	// MaxClaims is the maximum number of holders and waiters of one lock.
	MaxClaims = 1 << 17
)

// Errors of [Table.Acquire].
var (
	ErrWeight        = errors.New("the weight must be from 1 to the capacity")
	ErrCapacity      = errors.New("the name is in use with another capacity")
	ErrTooManyClaims = errors.New("the name has too many holders and waiters")
)

// A Request requests part or all of a lock's capacity.
type Request struct {
	Owner    uint64        // the owner's ID, for [Table.EndOwner]
	Ref      uint64        // optional ID that the owner assigns to the request
	Label    string        // shown in listings of holders and waiters
	Capacity int           // must be equal in all requests for one lock
	Weight   int           // from 1 to Capacity
	Lease    time.Duration // measured from the grant; 0 holds until the owner ends
}

// A Claim is a request that is granted (a holder), reserved, or queued (a waiter).
type Claim struct {
	Request
	Ticket   uint64        // identifies the claim while it waits
	Token    uint64        // fencing token, which increases with each grant; 0 while it waits
	Since    time.Duration // arrival time of a waiter, or grant time of a holder
	Deadline time.Duration // expiry of a holder's lease, if it has one
	Revoked  bool          // it keeps its weight, but is no longer a valid holder; see [Table.Revoke]
	Reserved bool          // it has its token, but uses no weight until it becomes a holder
	Released bool          // it was released while reserved, and is also Revoked
}

func (c *Claim) isHolder() bool { return c.Token != 0 && !c.Reserved }

func (c *Claim) isExpired(now time.Duration) bool { return c.Lease > 0 && c.Deadline <= now }

// endsWithOwner reports whether the claim is a waiter, or a holder without a lease.
func (c *Claim) endsWithOwner() bool { return c.Token == 0 || c.Lease == 0 }

// ClaimBytes is the accounted memory of a claim, excluding the lock's name and the label.
const ClaimBytes = 176 + table.Overhead

// A lockState is a named lock with its holders and waiters. One with no holder is idle: it is not
// part of the logical state, and is cached only to speed up the next Acquire.
type lockState struct {
	name       string
	usedWeight int // total weight of the holders
	holders    claimList
	reserved   *claimList // nil until the first one
	waiters    *claimList // nil until the first one
}

func (l *lockState) Key() string { return l.name }

func (l lockState) Clone() lockState {
	if l.holders = l.holders.clone(); l.waiters != nil {
		l.waiters = new(l.waiters.clone())
	}
	if l.reserved != nil {
		l.reserved = new(l.reserved.clone())
	}
	return l
}

func (l *lockState) holderCount() int { return int(l.holders.len) }

// waiterCount includes the reserved claims.
func (l *lockState) waiterCount() int { return l.reserved.getLen() + l.waiters.getLen() }

func (l *lockState) hasCapacityFor(r *Request) bool { return r.Weight <= r.Capacity-l.usedWeight }

// getNextExpiry returns the earliest lease expiry of the holders.
func (l *lockState) getNextExpiry() time.Duration {
	expiry, _ := l.holders.getNextExpiry()
	return expiry
}

func (l *lockState) hasExpiredLease(now time.Duration) bool {
	return l.holderCount() > 0 && l.getNextExpiry() <= now
}

// claims yields the holders, the reserved claims and then the waiters, each in order.
func (l *lockState) claims(yield func(Claim) bool) {
	for _, list := range [...]*claimList{&l.holders, l.reserved, l.waiters} {
		for c := range list.all {
			if !yield(*c) {
				return
			}
		}
	}
}
