package engine

import (
	"context"
	"time"

	"github.com/tenon/tenon/internal/machine"
)

// call validates args and applies op, in any session.
func (e *Engine) call[A, R any](ctx context.Context, op *machine.Op[A, R], args A) (R, error) {
	return e.dispatcher.Call(ctx, nil, op, &args)
}

// callBool is call for an operation with a boolean result.
func (e *Engine) callBool[A any](ctx context.Context, op *machine.Op[A, machine.Bool], args A) (bool, error) {
	result, err := e.dispatcher.Call(ctx, nil, op, &args)
	return bool(result), err
}

// callNoResult is call with the result discarded.
func (e *Engine) callNoResult[A, R any](ctx context.Context, op *machine.Op[A, R], args A) error {
	_, err := e.dispatcher.Call(ctx, nil, op, &args)
	return err
}

// A reader performs reads on an engine. allowStale permits stale reads.
type reader struct {
	engine     *Engine
	allowStale bool
}

// read is call for an operation of kind Read.
func (r reader) read[A, R any](ctx context.Context, op *machine.Op[A, R], args A) (R, error) {
	return r.engine.dispatcher.Read(ctx, op, &args, r.allowStale)
}

// readLeased is read for a caller that uses no TTL or version of the result, so that a read lease can
// serve it.
func (r reader) readLeased[A, R any](ctx context.Context, op *machine.Op[A, R], args A) (R, error) {
	return r.engine.dispatcher.ReadLeased(ctx, op, &args, r.allowStale, false)
}

// sleep blocks for d, or until ctx ends or the engine closes. In those two cases it returns an
// ErrNotApplied error.
func (e *Engine) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-e.client.Context().Done():
	}
	return e.dispatcher.CheckOpen(ctx)
}
