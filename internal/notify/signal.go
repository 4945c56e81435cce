// Package notify provides a non-blocking wakeup signal between goroutines.
package notify

import "context"

// A Signal is a channel of capacity 1; receive from it to wait. It buffers one notification, so
// none is lost while the receiver is busy, and further ones are coalesced. It is safe for
// concurrent use.
type Signal chan struct{}

// New returns a Signal with no pending notification.
func New() Signal { return make(Signal, 1) }

// Notify wakes one current or future receiver. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait blocks until s is notified or ctx ends, and reports whether s was notified.
func (s Signal) Wait(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil { // a plain receive is cheaper than a select
		<-s
		return true
	}
	select {
	case <-s:
		return true
	case <-done:
		return false
	}
}
