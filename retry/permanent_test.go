package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/retry"
)

func TestPermanentStopsOnlyTheInnermostPolicy(t *testing.T) {
	cause := &fs.PathError{Op: "read", Path: "file", Err: io.EOF}
	inner := retry.Policy{Backoff: retry.Fixed(0)}
	recovering := retry.Policy{Recover: func(_ context.Context, last error) error { return fmt.Errorf("recover: %w", last) }}
	for name, c := range map[string]struct {
		policy retry.Policy
		err    error
		cancel bool
	}{
		"outermost":             {inner, retry.Permanent(cause), false},
		"wrapped":               {inner, fmt.Errorf("load: %w", retry.Permanent(cause)), false},
		"joined":                {inner, errors.Join(io.ErrClosedPipe, retry.Permanent(cause)), false},
		"marked twice":          {inner, retry.Permanent(retry.Permanent(cause)), false},
		"returned by Recover":   {recovering, retry.Permanent(cause), false},
		"inner context expired": {inner, retry.Permanent(cause), true},
	} {
		t.Run(name, func(t *testing.T) {
			callCount := 0
			err := retry.Policy{Attempts: 3, Backoff: retry.Fixed(0)}.Do(t.Context(), func(ctx context.Context) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				return c.policy.Do(ctx, func(context.Context) error {
					if callCount++; c.cancel {
						cancel()
					}
					return c.err
				})
			})
			require.Equal(t, 3, callCount)
			require.ErrorIs(t, err, io.EOF)
			require.ErrorContains(t, err, c.err.Error())
			actual, _ := errors.AsType[*fs.PathError](err)
			require.Same(t, cause, actual)
			require.True(t, retry.IsPermanent(errors.Join(err, retry.Permanent(io.EOF))), "a new mark applies")
		})
	}
}

func TestDoReturnsTheErrorInsidePermanent(t *testing.T) {
	require.Same(t, io.EOF, retry.Policy{}.Do(t.Context(), func(context.Context) error { return retry.Permanent(io.EOF) }))
}

func TestTypedNilErrorIsAnOrdinaryFailure(t *testing.T) {
	var typedNil error = (*fs.PathError)(nil)
	for expectedCalls, result := range map[int]error{3: typedNil, 1: retry.Permanent(typedNil)} {
		callCount := 0
		err := retry.Policy{Attempts: 3, Backoff: retry.Fixed(0)}.Do(t.Context(), func(context.Context) error {
			callCount++
			return result
		})
		require.Equal(t, expectedCalls, callCount)
		require.ErrorContains(t, err, "*fs.PathError")
		require.NotErrorIs(t, err, io.EOF)
	}
}
