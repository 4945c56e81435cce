package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// maxCalls is the limit on an engine's pending calls. The remaining slots are reserved for
// high-priority calls, such as keep-alives and releases.
const maxCalls = validate.MaxSlots / 2

// A slot holds one pending request. It is guarded by Client.mu.
type slot struct {
	request          machine.Request
	pending          bool // the request is waiting for a reply
	sendCount        int
	windowCost       int64 // bytes acquired from Client.window
	holdsRetryPermit bool  // the request holds a permit of Client.readRetries
	// callState belongs to the goroutine that waits for the reply, and is nil for an asynchronous
	// request. onDone, if set, is called when the slot is freed.
	callState *callState
	onDone    func()
	// storedSeq is the sequence number of the request whose result the state machine still stores
	// for this slot.
	storedSeq uint64
}

// A callState is the pooled state of a goroutine during one call.
type callState struct {
	done notify.Signal // notified once, after callResult is set
	callResult
	coder wire.Coder
	next  *callState // links the wakeup list of deliverResults
}

type callResult struct {
	result  []byte
	err     error
	resent  bool
	batched bool // woken with a batch of results, and counted in Client.pendingWakeups
}

// roundTrip sends call, in session s unless that is nil, and waits for its result.
func (c *Client) roundTrip(ctx context.Context, s *Session, call machine.Call) error {
	if ctx.Err() != nil {
		return NewNotAppliedError(ContextError(ctx))
	}
	waiter := c.callStatePool.Get().(*callState)
	op := machine.Encode(&waiter.coder, call)

	c.mu.Lock()
	cost := c.getRequestCost(call, op)
	if cost > 0 {
		c.mu.Unlock()
		if err := c.acquireWindow(ctx, cost); err != nil {
			return NewNotAppliedError(err)
		}
		c.mu.Lock()
	}
	if err := c.checkAdmission(s, call); err != nil {
		c.mu.Unlock()
		c.window.Release(cost)
		return NewNotAppliedError(err)
	}
	sl := c.allocateSlot()
	sl.callState, sl.windowCost = waiter, cost
	c.sendAndUnlock(sl, s.ID(), op, call)

	if done, unreachable := ctx.Done(), c.getUnreachableChan(ctx); done == nil && unreachable == nil {
		<-waiter.done
	} else if cause := waitForResult(ctx, waiter, unreachable); cause != nil {
		if err := c.cancelCall(sl, waiter, call, cause); err != nil {
			return err
		}
		<-waiter.done
	}
	out := waiter.callResult
	waiter.callResult = callResult{}
	if out.batched {
		c.finishWakeup()
	}
	if out.err != nil {
		return out.err
	}

	err := machine.DecodeResult(&waiter.coder, call, out.result)
	c.callStatePool.Put(waiter)
	switch {
	case s == nil || err == nil:
	case errors.Is(err, validate.ErrSessionEnded):
		s.markLost(err)
		if out.resent { // an earlier transmission may have been applied
			return NewUnknownError(err)
		}
	case errors.Is(err, validate.ErrResultEvicted):
		if call.HasCompensation() { // safe to retry: messages that it took are redelivered after their visibility timeout
			return c.roundTrip(ctx, s, call)
		}
		return NewUnknownError(err)
	}
	return err
}

// waitForResult blocks until waiter has a result, or returns the cause that ended the wait.
func waitForResult(ctx context.Context, waiter *callState, unreachable <-chan struct{}) error {
	select {
	case <-waiter.done:
		return nil
	case <-ctx.Done():
		return ContextError(ctx)
	case <-unreachable:
		return ErrUnreachable
	}
}

func (c *Client) checkAdmission(s *Session, call machine.Call) error {
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case s != nil && s.lost.Load():
		return validate.ErrSessionEnded
	case c.countPendingCalls() >= maxCalls && !machine.IsHighPriority(call):
		return fmt.Errorf("%w: the engine has reached its limit of %d pending calls", validate.ErrTooLarge, maxCalls)
	}
	return nil
}

func (c *Client) countPendingCalls() int { return len(c.slots) - len(c.freeSlots) }

func (c *Client) allocateSlot() *slot {
	if last := len(c.freeSlots) - 1; last >= 0 {
		sl := c.freeSlots[last]
		c.freeSlots = c.freeSlots[:last]
		return sl
	}
	sl := &slot{request: machine.Request{Slot: uint32(len(c.slots))}}
	c.slots = append(c.slots, sl)
	return sl
}

// sendAsync sends call without waiting for its result, in session s unless that is nil. onDone may
// be nil.
func (c *Client) sendAsync(s *Session, call machine.Call, onDone func()) {
	c.mu.Lock()
	sl := c.allocateSlot()
	sl.onDone = onDone
	c.sendAndUnlock(sl, s.ID(), machine.Encode(nil, call), nil)
}

// cancelCall cancels the request in sl and returns the caller's error, or nil if the result has
// already arrived. A write that was sent is followed by OpCancelRequest. The slot stays allocated
// until that completes, or for a read until its reply, so callers that time out and retry cannot
// accumulate requests without bound.
func (c *Client) cancelCall(sl *slot, waiter *callState, call machine.Call, cause error) error {
	c.mu.Lock()
	if sl.callState != waiter {
		c.mu.Unlock()
		return nil
	}
	cause = c.annotateCause(cause)
	err := sl.newNoReplyError(cause)
	if !errors.Is(err, ErrUnknown) {
		if sl.sendCount > 0 && call.Kind().IsRead() {
			sl.callState, sl.request.ValidatedCall = nil, nil
		} else {
			c.freeSlot(sl)
		}
		c.mu.Unlock()
		return err
	}
	sl.callState = nil
	c.trackCancellation(sl)
	c.sendAndUnlock(sl, sl.request.Session, machine.Encode(nil, machine.OpCancelRequest.Bind(machine.CancelRequest{Seq: sl.request.Seq})), nil)
	if call.HasCompensation() {
		return NewNotAppliedError(cause)
	}
	return err
}

// annotateCause adds a hint to cause if there is no leader connection. The caller must hold c.mu.
func (c *Client) annotateCause(cause error) error {
	if c.conn == nil && !errors.Is(cause, ErrUnreachable) {
		return fmt.Errorf("%w: no leader is reachable; a quorum of members must be running", cause)
	}
	return cause
}

// newNoReplyError returns the error of a request that will get no reply: ErrUnknown for a write
// that was sent, and otherwise ErrNotApplied.
func (sl *slot) newNoReplyError(cause error) error {
	if sl.request.Session != 0 && sl.sendCount > 0 {
		return NewUnknownError(cause)
	}
	return NewNotAppliedError(cause)
}

// freeSlot frees sl, and returns its callState or nil.
func (c *Client) freeSlot(sl *slot) *callState {
	state := sl.callState
	if sl.onDone != nil {
		sl.onDone()
	}
	c.releaseWindow(sl)
	sl.pending, sl.request.Op, sl.request.ValidatedCall, sl.callState, sl.onDone = false, nil, nil, nil, nil
	c.freeSlots = append(c.freeSlots, sl)
	return state
}

// failCalls fails the pending requests that match. The caller must hold c.mu.
func (c *Client) failCalls(cause error, match func(*slot) bool) {
	for _, sl := range c.slots {
		if !sl.pending || !match(sl) {
			continue
		}
		if state := c.freeSlot(sl); state != nil {
			state.err = sl.newNoReplyError(cause)
			state.done.Notify()
		}
	}
}

// setConn switches to conn, which may be nil, and returns the requests to send on it first.
func (c *Client) setConn(conn machine.Conn) []machine.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outgoingRequests = new([]machine.Request) // discard requests buffered for the previous connection
	if c.conn = conn; conn == nil {
		return nil
	}
	var open []machine.Request
	for _, sl := range c.slots {
		if sl.pending {
			sl.sendCount++
			open = append(open, sl.request)
		}
	}
	slices.SortFunc(open, func(a, b machine.Request) int { return cmp.Compare(a.Seq, b.Seq) })
	return append(open, c.newStartRequest())
}

// collectAcks returns the results that the client has received and the state machine still stores,
// for the next keep-alive to acknowledge.
func (c *Client) collectAcks() []machine.ResultAck {
	c.mu.Lock()
	defer c.mu.Unlock()
	var list []machine.ResultAck
	for _, sl := range c.slots {
		if sl.storedSeq != 0 && len(list) < validate.MaxBatch {
			list = append(list, machine.ResultAck{Slot: sl.request.Slot, Seq: sl.storedSeq})
			sl.storedSeq = 0
		}
	}
	return list
}
