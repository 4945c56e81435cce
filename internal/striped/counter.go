// Package striped has a counter that is striped across processors, so that concurrent
// updates do not contend for one cache line.
package striped

import (
	"sync"
	"sync/atomic"
)

const stripeCount = 16

// A Stripe is the index of a stripe of a [Counter].
type Stripe uint8

var (
	nextStripe atomic.Uint32
	// stripes caches one index for each processor: a sync.Pool is the standard
	// library's only per-processor storage.
	stripes = sync.Pool{New: func() any { return Stripe(nextStripe.Add(1) % stripeCount) }}
)

// GetStripe returns the stripe that the calling goroutine's processor used last.
func GetStripe() Stripe {
	stripe := stripes.Get()
	stripes.Put(stripe)
	return stripe.(Stripe)
}

// A Counter is a sum of stripes, each on a cache line of its own. The zero value is 0.
// It is safe for concurrent use.
type Counter struct {
	stripes [stripeCount]struct {
		_ [120]byte
		atomic.Int64
	}
	_ [120]byte
}

// Add adds delta to the given stripe.
func (c *Counter) Add(stripe Stripe, delta int64) { c.stripes[stripe%stripeCount].Add(delta) }

// Load returns the sum, which includes every Add that returned before the call.
func (c *Counter) Load() (sum int64) {
	for i := range c.stripes {
		sum += c.stripes[i].Load()
	}
	return sum
}
