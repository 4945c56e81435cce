// Package histogram records distributions without locks or allocations.
package histogram

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// BucketCount is the number of buckets, which covers every uint64.
const BucketCount = 65

// A Recorder records values in power-of-two buckets. It is safe for concurrent use, and the zero
// value is empty.
type Recorder struct {
	counts [BucketCount]atomic.Uint64 // indexed by ceil(log2(value))
	sum    atomic.Uint64
}

// Observe records value count times.
func (h *Recorder) Observe(value uint64, count int) {
	h.counts[bits.Len64(max(value, 1)-1)].Add(uint64(count))
	h.sum.Add(value * uint64(count))
}

// ObserveSince records the microseconds since start, count times.
func (h *Recorder) ObserveSince(start time.Time, count int) {
	h.Observe(uint64(time.Since(start).Microseconds()), count)
}

// GetCount returns the number of values above 2^(power-1) and at most 2^power.
func (h *Recorder) GetCount(power int) uint64 { return h.counts[power].Load() }

// GetSum returns the sum of all values.
func (h *Recorder) GetSum() uint64 { return h.sum.Load() }
