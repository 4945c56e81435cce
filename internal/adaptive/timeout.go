// Package adaptive provides a timeout that adapts to measured delays.
package adaptive

import (
	"sync"
	"time"
)

// safetyFactor is the minimum ratio of a timeout to an observed delay.
const safetyFactor = 4

// A Timeout is its minimum, doubled as often as recent delays require, up to its
// maximum. Each raised value expires after its own duration unless another delay
// requires it, so failure detection is fast again soon after the delays end. It is
// safe for concurrent use.
type Timeout struct {
	minimum time.Duration

	mu     sync.Mutex
	levels []level // above the minimum, in ascending order
}

type level struct {
	timeout time.Duration
	expiry  time.Time
}

// NewTimeout returns a timeout between minimum, which must be positive, and maximum.
// If maximum is not greater, the timeout is always minimum.
func NewTimeout(minimum, maximum time.Duration) *Timeout {
	t := &Timeout{minimum: minimum}
	for timeout := minimum; timeout < maximum; {
		timeout = min(2*timeout, maximum)
		t.levels = append(t.levels, level{timeout: timeout})
	}
	return t
}

// Observe records that a live peer or the local scheduler took delay, up to now.
func (t *Timeout) Observe(now time.Time, delay time.Duration) {
	if safetyFactor*delay <= t.minimum {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.levels {
		l := &t.levels[i]
		if l.expiry = now.Add(l.timeout); l.timeout >= safetyFactor*delay {
			return
		}
	}
}

// Get returns the timeout at the time now.
func (t *Timeout) Get(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	timeout := t.minimum
	for _, l := range t.levels {
		if now.Before(l.expiry) {
			timeout = l.timeout
		}
	}
	return timeout
}
