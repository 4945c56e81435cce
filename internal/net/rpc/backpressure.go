package rpc

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Backpressure counts the bytes in a queue, so that producers can block while the count is over a
// limit. It is safe for concurrent use.
type Backpressure struct {
	limit       int64
	queuedBytes atomic.Int64

	mu         sync.Mutex
	belowLimit chan struct{} // closed when queuedBytes falls to limit or below
}

// NewBackpressure returns a Backpressure with a count of 0 and the given limit in bytes.
func NewBackpressure(limit int64) *Backpressure {
	return &Backpressure{limit: limit, belowLimit: make(chan struct{})}
}

// Add adds bytes, which may be negative, to the count. It never blocks.
func (b *Backpressure) Add(bytes int) {
	if queuedBytes := b.queuedBytes.Add(int64(bytes)); queuedBytes <= b.limit && queuedBytes-int64(bytes) > b.limit {
		b.mu.Lock()
		defer b.mu.Unlock()
		close(b.belowLimit)
		b.belowLimit = make(chan struct{})
	}
}

// IsOverLimit reports whether the count is over the limit.
func (b *Backpressure) IsOverLimit() bool { return b.queuedBytes.Load() > b.limit }

// Throttle blocks while the count is over the limit, or until ctx ends.
func (b *Backpressure) Throttle(ctx context.Context) {
	for b.IsOverLimit() && ctx.Err() == nil {
		b.mu.Lock()
		belowLimit := b.belowLimit
		b.mu.Unlock()
		if b.IsOverLimit() {
			select {
			case <-belowLimit:
			case <-ctx.Done():
			}
		}
	}
}
