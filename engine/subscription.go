package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
	"github.com/tenon/tenon/internal/validate"
)

// DefaultBuffer is the default size of a subscription's event buffer, in bytes; see [Buffer]. Each
// event counts as the size of its contents plus 64 bytes.
const DefaultBuffer = 16 << 20

// ErrGap means that a subscriber missed events, because it was too slow or was disconnected for too
// long. The subscription remains usable. The error's type is [*GapError].
var ErrGap = errors.New("tenon: events were missed")

// A GapError is returned by [Subscription.Receive] at the position of missed events.
type GapError struct {
	Missed int // the number of missed events, or 0 if unknown
}

func (e *GapError) Error() string {
	if e.Missed == 0 {
		return "tenon: events may have been missed"
	}
	return fmt.Sprintf("tenon: %d events were missed", e.Missed)
}

// Unwrap returns [ErrGap].
func (e *GapError) Unwrap() error { return ErrGap }

// A Buffer is a subscription option that sets the size of its event buffer, in bytes. It must be
// positive. An empty buffer accepts one event of any size.
type Buffer int

// A Subscription is a stream of events. All subscribers see events in the same order. It survives
// leader changes and outages. Every event after its creation is either delivered or reported by
// [ErrGap]. A slow subscriber does not block publishers or other subscribers: events that overflow
// its buffer are dropped and reported as a gap.
//
// It is safe for concurrent use. Each event is returned by one call of Receive.
type Subscription[T any] struct {
	buffer         *eventBuffer
	engine         *Engine
	stream         *session.Stream
	stopCloseWatch func() bool // unregisters the callback that runs when the engine closes
	decode         func(machine.Event) (T, error)
}

func (e *Engine) subscribe[T, V any](ctx context.Context, source machine.Source, codec Codec[V], buffer []Buffer, decode func(machine.Event) (T, error)) (*Subscription[T], error) {
	s := &Subscription[T]{engine: e, decode: decode}
	s.buffer = newEventBuffer(DefaultBuffer, &e.pagePool)
	for _, b := range buffer {
		if s.buffer.capacity = int64(b); b < 1 {
			return nil, validate.NewInvalidError("the subscription's Buffer must be positive, not %d", b)
		}
	}
	err := cmp.Or(source.Check(), codec.check())
	if err == nil {
		s.stream, err = e.dispatcher.Subscribe(ctx, source, s.buffer)
	}
	if err != nil {
		return nil, err
	}
	s.stopCloseWatch = context.AfterFunc(e.client.Context(), s.buffer.ready.Notify)
	return s, nil
}

// Receive blocks until the next event. After [ErrGap], [ErrCodec] or the end of ctx, it can be
// called again for the following events. It fails with [ErrClosed] once the subscription or its
// engine is closed.
func (s *Subscription[T]) Receive(ctx context.Context) (event T, _ error) {
	for wasSignaled := false; ; wasSignaled = true {
		var next bufferEntry
		err := s.checkOpen(ctx) // before pop, so that a caller with a permanent backlog still stops
		ok := err == nil && s.buffer.pop(&next)
		if wasSignaled && (ok || err != nil) { // signals coalesce, so forward this one to any other caller
			s.buffer.ready.Notify()
		}
		switch {
		case err != nil:
			return event, err
		case next.isGap():
			return event, &GapError{max(next.missed, 0)}
		case ok:
			return s.decode(next.event)
		}
		if !s.buffer.ready.Wait(ctx) {
			return event, ctx.Err()
		}
	}
}

// checkOpen returns an error if ctx has ended, or the subscription or the engine is closed. Both
// kinds of close notify buffer.ready, because each extra channel in a select slows the subscriber's
// wakeup.
func (s *Subscription[T]) checkOpen(ctx context.Context) error {
	if clientCtx := s.engine.client.Context(); ctx.Err() != nil || clientCtx.Err() != nil {
		return cmp.Or(ctx.Err(), context.Cause(clientCtx))
	}
	if s.buffer.closed.Load() {
		return unsubscribedError{}
	}
	return nil
}

// unsubscribedError wraps [ErrClosed] but replaces its message, which refers to the engine.
type unsubscribedError struct{}

func (unsubscribedError) Error() string { return "tenon: the subscription is closed" }
func (unsubscribedError) Unwrap() error { return ErrClosed }

// Close ends the subscription, and discards its buffered events. If the cluster is unreachable, it
// blocks for at most the session timeout.
func (s *Subscription[T]) Close() error {
	s.stopCloseWatch()
	s.buffer.close()
	return s.stream.Close()
}
