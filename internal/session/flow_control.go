package session

import (
	"context"
	"errors"

	"github.com/tenon/tenon/internal/machine"
)

// Requests acquire bytes from a flow-control window, which applies backpressure to an engine's
// callers. It also protects the session, whose keep-alives queue behind everything already sent.
// Requests under largeRequestBytes are counted only if at least flowControlThreshold calls are
// pending.
const (
	windowBytes          = 2 << 20
	largeRequestBytes    = 1 << 10
	flowControlThreshold = 1 << 10 // pending calls
	requestOverheadBytes = 32      // in addition to the encoded operation
)

// maxReadRetries limits the concurrent retries of reads whose results the leader dropped for lack
// of buffer space. The leader recomputes each result, so retrying all at once would take quadratic
// work.
const maxReadRetries = 16

// getRequestCost returns the bytes of the window that call needs. A blocking call needs none, because
// it could hold them indefinitely. The caller must hold c.mu.
func (c *Client) getRequestCost(call machine.Call, op []byte) int64 {
	if len(op) < largeRequestBytes && c.countPendingCalls() < flowControlThreshold || machine.MayWait(call) || machine.IsHighPriority(call) {
		return 0
	}
	return int64(min(requestOverheadBytes+len(op), windowBytes))
}

// acquireWindow acquires cost bytes of the window, or returns the cause that ended the wait.
func (c *Client) acquireWindow(ctx context.Context, cost int64) error {
	if c.window.TryAcquire(cost) {
		return nil
	}
	waitCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if unreachable := c.getUnreachableChan(ctx); unreachable != nil {
		go func() {
			select {
			case <-unreachable:
				stop(ErrUnreachable)
			case <-waitCtx.Done():
			}
		}()
	}
	switch {
	case c.window.Acquire(waitCtx, cost) == nil:
		return nil
	case errors.Is(context.Cause(waitCtx), ErrUnreachable):
		return ErrUnreachable
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.annotateCause(ContextError(ctx))
}

// retryAndUnlock resends a request whose result the leader dropped, and unlocks c.mu.
func (c *Client) retryAndUnlock(sl *slot) {
	if sl.request.Session != 0 || sl.holdsRetryPermit {
		c.resendAndUnlock(sl)
		return
	}
	seq := sl.request.Seq
	c.mu.Unlock()
	c.Go(func(ctx context.Context) {
		if c.readRetries.Acquire(ctx, 1) != nil {
			return
		}
		c.mu.Lock()
		if sl.pending && sl.request.Seq == seq && !sl.holdsRetryPermit {
			sl.holdsRetryPermit = true
			c.resendAndUnlock(sl)
			return
		}
		c.mu.Unlock()
		c.readRetries.Release(1)
	})
}

// releaseWindow releases sl's window bytes and its read-retry permit.
func (c *Client) releaseWindow(sl *slot) {
	if sl.windowCost > 0 {
		c.window.Release(sl.windowCost)
	}
	if sl.holdsRetryPermit {
		c.readRetries.Release(1)
	}
	sl.windowCost, sl.holdsRetryPermit = 0, false
}
