package readlease

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/notify"
)

// idleTimeout is how long after its lease an engine keeps its copies. They make every write a little
// slower.
const idleTimeout = 10 * time.Second

// TrackerConfig connects a [Tracker] to its leader loop. All fields are required.
type TrackerConfig struct {
	// ReadClock returns a monotonic time that includes system suspend.
	ReadClock func() time.Duration
	// GetMaxExpiry returns the time before which no other leader loop can log a write, or any time
	// up to now if there is no such guarantee.
	GetMaxExpiry func(now time.Duration) time.Duration
	// LoopWakeup is notified when a held write may be ready, or a grant is requested.
	LoopWakeup notify.Signal
	Metrics    *Metrics
}

// Metrics counts the work of a node's trackers.
type Metrics struct {
	Grants      atomic.Int64
	Revocations atomic.Int64 // for a write
	HeldWrites  atomic.Int64
}

// A Tracker records the copies that one leader loop has granted. The methods of its holders, and
// [Tracker.RevokeAllAndWait], are safe for concurrent use. Only the leader loop may call the others.
type Tracker struct {
	config       TrackerConfig
	grantCount   atomic.Int64 // in grants; only the leader loop raises it
	hasRequests  atomic.Bool
	acknowledged notify.Signal

	mu          sync.Mutex
	isStopped   bool
	holders     map[*Holder]struct{} // those that have a lease or a grant
	grants      scopeIndex[*grant]
	recordBytes int            // of the grants that are not revoked
	requests    []grantRequest // for the next call of Grant
	lastSweep   time.Duration
	// hasPendingDeliveries is set while the leader loop needs a wakeup at the next acknowledgment.
	hasPendingDeliveries bool

	admittedAdditions []machine.Hashes // of the next entry; see FinishAdditions
	// agingBudgets has, for each cache with a size limit and leased values, the number of writes
	// after which those values are revoked. Hits under a lease do not mark a value as recently used,
	// so its readers must return to the leader before it is evicted.
	agingBudgets map[string]int
}

// NewTracker returns a tracker with no holders.
func NewTracker(config TrackerConfig) *Tracker {
	return &Tracker{config: config, acknowledged: notify.New(), holders: map[*Holder]struct{}{}, agingBudgets: map[string]int{}}
}

// HasGrants reports whether any engine may have a copy. If not, no write needs admission.
func (t *Tracker) HasGrants() bool { return t.grantCount.Load() > 0 }

// NeedsState reports whether [Tracker.FinishAdditions] or [Tracker.Grant] has work to do.
func (t *Tracker) NeedsState() bool { return len(t.admittedAdditions) > 0 || t.hasRequests.Load() }

// A grant records that an engine has a copy of scope. It stays in the tracker's index until its
// revocation has taken effect.
type grant struct {
	holder      *Holder
	scope       machine.Scope
	seq         uint64 // of the message that granted it
	copyBytes   int
	valueExpiry time.Duration // on the engine's clock
	revocation  delivery      // zero until it is revoked

	announced map[bloom.Hash]delivery // of a filter
}

func (g *grant) isRevoked() bool { return g.revocation.holder != nil }

// A delivery is a message that must take effect before a write. It does when the engine acknowledges
// it, or when the lease that preceded it expires.
type delivery struct {
	holder   *Holder
	seq      uint64
	deadline time.Duration
}

func (d delivery) isComplete(now time.Duration) bool {
	return d.holder.ackedSeq >= d.seq || now >= d.deadline
}

// sweep frees, about once a second, the records of engines that are gone or idle.
func (t *Tracker) sweep(now time.Duration) {
	if now-t.lastSweep < time.Second {
		return
	}
	t.lastSweep = now
	for h := range t.holders {
		if h.isClosed && now >= h.expiry || now >= h.expiry+idleTimeout {
			h.revokeAll()
			delete(t.holders, h)
		}
		h.removeRevokedGrants(now)
	}
}

// RevokeAllAndWait stops granting, and returns when no engine can use a copy, or when ctx is done.
// It has one caller at a time.
func (t *Tracker) RevokeAllAndWait(ctx context.Context) {
	t.mu.Lock()
	t.isStopped = true
	var pending deliveries
	for h := range t.holders {
		h.revokeAll()
		for _, g := range h.revokedGrants {
			pending.add(g.revocation)
		}
	}
	for ctx.Err() == nil {
		timeout := pending.removeComplete(t.config.ReadClock())
		if len(pending) == 0 {
			break
		}
		t.mu.Unlock()
		select {
		case <-t.acknowledged:
		case <-time.After(timeout):
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	t.mu.Unlock()
}

// deliveries has the latest of some deliveries to each holder.
type deliveries []delivery

func (list *deliveries) add(d delivery) {
	index := slices.IndexFunc(*list, func(other delivery) bool { return other.holder == d.holder })
	if index < 0 {
		*list = append(*list, d)
	} else if d.seq > (*list)[index].seq {
		(*list)[index] = d
	}
}

// removeComplete removes the complete deliveries, and returns the time until the next deadline.
func (list *deliveries) removeComplete(now time.Duration) time.Duration {
	*list = slices.DeleteFunc(*list, func(d delivery) bool { return d.isComplete(now) })
	timeout := machine.Never
	for _, d := range *list {
		timeout = min(timeout, d.deadline-now)
	}
	return timeout
}
