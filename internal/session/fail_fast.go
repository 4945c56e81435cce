package session

import (
	"context"
	"errors"
	"time"
)

// ErrUnreachable is the cause with which a call with a [WithFailFast] context fails.
var ErrUnreachable = errors.New("the cluster is unreachable")

// unreachableTimeout is how long the client may have no leader connection before the cluster counts
// as unreachable. It is longer than an election.
const unreachableTimeout = 2 * time.Second

type failFastKey struct{}

// WithFailFast returns a context whose calls fail with [ErrUnreachable], instead of blocking, while
// the cluster is unreachable.
func WithFailFast(ctx context.Context) context.Context {
	return context.WithValue(ctx, failFastKey{}, true)
}

// An outage is the current or next period without a leader connection.
type outage struct {
	timedOut chan struct{} // closed when the outage exceeds unreachableTimeout
	timer    *time.Timer
}

func newOutage() *outage {
	o := &outage{timedOut: make(chan struct{})}
	o.timer = time.AfterFunc(unreachableTimeout, func() { close(o.timedOut) })
	return o
}

// setConnected starts or stops the outage timer. Only runConnectLoop calls it.
func (c *Client) setConnected(connected bool) {
	o := c.outage.Load()
	switch {
	case !connected:
		o.timer.Reset(unreachableTimeout)
	case !o.timer.Stop():
		o = newOutage()
		o.timer.Stop()
		c.outage.Store(o)
	}
}

// getUnreachableChan returns a channel that is closed when the cluster is unreachable, or nil if ctx
// is not a [WithFailFast] context.
func (c *Client) getUnreachableChan(ctx context.Context) <-chan struct{} {
	if ctx.Value(failFastKey{}) == nil {
		return nil
	}
	return c.outage.Load().timedOut
}
