package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/adaptive"
)

const (
	// maxAdaptiveTimeout bounds the election timeout that measured delays can cause.
	maxAdaptiveTimeout = 6400 * time.Millisecond
	// maxNetworkDelay caps a sample from the network, and so the resulting timeout at
	// 3.2 s: a failover must still fit in a default session timeout.
	maxNetworkDelay = 800 * time.Millisecond
	// bulkLeaseTimeout is the minimum leader lease during a bulk transfer, which heartbeats may
	// queue behind.
	bulkLeaseTimeout = 3200 * time.Millisecond
)

// Timeouts derives a node's failure-detection timeouts from the delays that it
// measures: of its scheduler, of its RPCs, and of its leader's messages. They affect
// only availability, as no read or lease relies on them. It is safe for concurrent use.
//
// Only delays that ended in success count, and each is capped at the timeout that
// was in effect when it began. So a pause or a partition raises a timeout fourfold
// at most, and a crash does not raise it.
type Timeouts struct {
	minElectionTimeout time.Duration
	heartbeatInterval  time.Duration // the longest on an idle cluster
	election           *adaptive.Timeout
	bulkTransferCount  atomic.Int32 // outbound, in flight

	mu         sync.Mutex
	lastAppend DelayTimer // started when the last AppendEntries arrived
	lastTerm   uint64     // of that message
}

// NewTimeouts returns timeouts whose election timeout is at least minimum.
func NewTimeouts(minimum time.Duration) *Timeouts {
	return &Timeouts{minElectionTimeout: minimum, heartbeatInterval: minimum / 5, election: adaptive.NewTimeout(minimum, maxAdaptiveTimeout)}
}

// GetElectionTimeout returns how long a follower waits for its leader, and a candidate for votes.
func (t *Timeouts) GetElectionTimeout() time.Duration { return t.election.Get(time.Now()) }

// GetLeaseTimeout returns how long a leader may lack a quorum before it steps down.
func (t *Timeouts) GetLeaseTimeout() time.Duration {
	if t.bulkTransferCount.Load() > 0 {
		return max(t.GetElectionTimeout(), bulkLeaseTimeout)
	}
	return t.GetElectionTimeout()
}

// getRPCTimeout returns how long an RPC may go without progress.
func (t *Timeouts) getRPCTimeout() time.Duration { return max(rpcTimeout, 2*t.GetLeaseTimeout()) }

// GetHandshakeTimeout returns how long a dial with its handshake may take.
func (t *Timeouts) GetHandshakeTimeout() time.Duration { return 2 * t.GetLeaseTimeout() }

// A DelayTimer measures one delay.
type DelayTimer struct {
	start time.Time
	limit time.Duration // the election timeout at start
}

// StartTimer starts to measure a delay.
func (t *Timeouts) StartTimer() DelayTimer {
	now := time.Now()
	return DelayTimer{now, t.election.Get(now)}
}

// ObserveDelay records the time since timer started, minus expected.
func (t *Timeouts) ObserveDelay(timer DelayTimer, expected time.Duration) {
	now := time.Now()
	t.election.Observe(now, min(now.Sub(timer.start)-expected, timer.limit))
}

// observeNetworkDelay is ObserveDelay for a delay of another member or of the link to it.
func (t *Timeouts) observeNetworkDelay(timer DelayTimer, expected time.Duration) {
	timer.limit = min(timer.limit, maxNetworkDelay)
	t.ObserveDelay(timer, expected)
}

// observeAppend records the gap between two messages from the leader of term.
func (t *Timeouts) observeAppend(term uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term == t.lastTerm {
		t.observeNetworkDelay(t.lastAppend, t.heartbeatInterval)
	}
	if term >= t.lastTerm {
		t.lastAppend, t.lastTerm = t.StartTimer(), term
	}
}

// observeInboundProgress records the receipt of more bytes of a message that began at
// start. Its sender is alive, and its heartbeats may be queued behind the message.
func (t *Timeouts) observeInboundProgress(start time.Time) {
	t.observeNetworkDelay(DelayTimer{start, maxNetworkDelay}, 0)
}
