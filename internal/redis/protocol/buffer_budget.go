package protocol

import (
	"errors"
	"sync/atomic"
)

// UnreservedBytes is the size up to which a buffer needs no reservation, so that clients with small
// buffers keep working when the budget is exhausted.
const UnreservedBytes = 96 << 10

// ErrBufferLimit means that a buffer cannot grow within its [BufferBudget].
var ErrBufferLimit = errors.New("the connection's buffers are over their limit")

// A BufferBudget limits the total size of the large buffers of all connections. It is safe for
// concurrent use.
type BufferBudget struct {
	Limit int64
	used  atomic.Int64
}

// GetUsedBytes returns the sum of all reservations.
func (b *BufferBudget) GetUsedBytes() int64 { return b.used.Load() }

// A Reservation is one buffer's share of a BufferBudget.
type Reservation struct {
	Budget        *BufferBudget
	reservedBytes int64
}

// Reserve adjusts the reservation to bufferSize. It returns ErrBufferLimit if the buffer grew and
// now exceeds a quarter of the budget's limit, or the total exceeds the limit.
func (r *Reservation) Reserve(bufferSize int) error {
	growth := int64(max(bufferSize-UnreservedBytes, 0)) - r.reservedBytes
	if growth == 0 {
		return nil
	}
	r.reservedBytes += growth
	if used := r.Budget.used.Add(growth); growth > 0 && (used > r.Budget.Limit || r.reservedBytes > r.Budget.Limit/4) {
		return ErrBufferLimit
	}
	return nil
}

// Release returns the reserved bytes to the budget.
func (r *Reservation) Release() { _ = r.Reserve(0) } // shrinking cannot fail
