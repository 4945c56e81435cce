// Package retry provides a retry policy with backoff, for both plain functions and queue workers.
package retry

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenon/tenon/internal/callback"
)

// DefaultAttempts is the maximum number of attempts if Policy.Attempts is zero.
const DefaultAttempts = 10

// A Policy sets the maximum number of attempts, the backoff between them, and the fallback after
// the last one. The zero value makes up to DefaultAttempts attempts with the default [Exponential]
// backoff. A Policy is safe for concurrent use if its callbacks are.
type Policy struct {
	// Attempts is the maximum number of attempts including the first, so 1 means no retries.
	Attempts int
	// Backoff computes the delay before each retry.
	Backoff Backoff
	// OnFailure, if set, is called after each failed attempt.
	OnFailure func(context.Context, Failure)
	// Recover, if set, is called after the last attempt has failed. Its result replaces that
	// attempt's error, so nil means success.
	Recover func(ctx context.Context, last error) error
}

// A Failure describes a failed attempt and whether it will be retried.
type Failure struct {
	Attempt int // starts at 1
	Err     error
	Final   bool          // no retry follows
	Wait    time.Duration // delay before the next attempt
}

// Validate returns an error if Attempts or the first backoff delay is negative.
func (p Policy) Validate() error {
	if p.Attempts < 0 {
		return fmt.Errorf("retry: the number of attempts, %d, is negative", p.Attempts)
	}
	if p.Backoff != nil {
		if wait := p.Backoff.Wait(1); wait < 0 {
			return fmt.Errorf("retry: the backoff delay %v is negative", wait)
		}
	}
	return nil
}

// Do calls fn until it succeeds, it returns a [Permanent] error, the attempts are exhausted or ctx
// is done. In the last case the error wraps both ctx.Err() and the last attempt's error.
//
// The result is never marked [Permanent], so an enclosing policy may retry it.
func (p Policy) Do(ctx context.Context, fn func(context.Context) error) error {
	if err := cmp.Or(p.Validate(), ctx.Err()); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		err := fn(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			f := p.Failed(ctx, attempt, err)
			if f.Final {
				return f.Err
			}
			select {
			case <-time.After(f.Wait):
				continue
			case <-ctx.Done():
			}
		}
		return fmt.Errorf("%w, after attempt %d: %w", ctx.Err(), attempt, clearPermanent(callback.Sanitize(err)))
	}
}

// Failed applies the policy to one failed attempt, for callers that schedule the retry themselves.
// It calls OnFailure and, if the attempt was the final one, Recover, whose result becomes
// Failure.Err. Failure.Err is never marked [Permanent].
func (p Policy) Failed(ctx context.Context, attempt int, err error) Failure {
	err = callback.Sanitize(err)
	f := Failure{Attempt: attempt, Err: err, Final: attempt >= cmp.Or(p.Attempts, DefaultAttempts) || IsPermanent(err)}
	if !f.Final {
		var backoff Backoff = Exponential{}
		if p.Backoff != nil {
			backoff = p.Backoff
		}
		f.Wait = max(0, backoff.Wait(attempt))
	}
	if p.OnFailure != nil {
		p.OnFailure(ctx, f)
	}
	if f.Final && p.Recover != nil {
		f.Err = callback.Sanitize(p.Recover(ctx, err))
	}
	f.Err = clearPermanent(f.Err)
	return f
}

// A Backoff computes the delay after a failed attempt. Attempts are numbered from 1.
type Backoff interface {
	Wait(attempt int) time.Duration
}

// Fixed is a constant backoff delay.
type Fixed time.Duration

// Wait implements [Backoff].
func (f Fixed) Wait(int) time.Duration { return time.Duration(f) }

// Exponential doubles the delay after each attempt. Unless NoJitter is set, it subtracts a random
// jitter of up to half the delay, so that callers that failed together do not retry together.
type Exponential struct {
	First    time.Duration // one second by default
	Max      time.Duration // by default an hour, or First if that is longer
	NoJitter bool
}

// Wait implements [Backoff].
func (e Exponential) Wait(attempt int) time.Duration {
	first := cmp.Or(e.First, time.Second)
	wait := cmp.Or(e.Max, max(first, time.Hour))
	if doublings := max(attempt-1, 0); first <= wait>>doublings {
		wait = first << doublings
	}
	if e.NoJitter || wait < 2 {
		return wait
	}
	return wait - rand.N(wait/2)
}
