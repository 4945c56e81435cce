package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/retry"
)

func TestDo(t *testing.T) {
	const always = math.MaxInt
	oneSecond := retry.Fixed(time.Second)
	newRecoverFunc := func(result error) func(context.Context, error) error {
		return func(context.Context, error) error { return result }
	}
	for name, c := range map[string]struct {
		policy   retry.Policy
		failures int
		failure  error
		attempts int
		expected error
	}{
		"first attempt succeeds": {retry.Policy{}, 0, nil, 1, nil},
		"last attempt succeeds":  {retry.Policy{Attempts: 3, Backoff: oneSecond}, 2, io.EOF, 3, nil},
		"no retries":             {retry.Policy{Attempts: 1}, always, io.EOF, 1, io.EOF},
		"default attempts":       {retry.Policy{Backoff: oneSecond}, always, io.EOF, retry.DefaultAttempts, io.EOF},
		"permanent error":        {retry.Policy{}, always, fmt.Errorf("wrapped: %w", retry.Permanent(io.EOF)), 1, io.EOF},
		"recovery":               {retry.Policy{Attempts: 2, Backoff: oneSecond, Recover: newRecoverFunc(nil)}, always, io.EOF, 2, nil},
		"failed recovery":        {retry.Policy{Attempts: 1, Recover: newRecoverFunc(io.ErrClosedPipe)}, always, io.EOF, 1, io.ErrClosedPipe},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, attempts, onFailureCalls := time.Now(), 0, 0
				c.policy.OnFailure = func(_ context.Context, f retry.Failure) {
					onFailureCalls++
					require.Equal(t, attempts, f.Attempt)
					require.Equal(t, attempts == c.attempts, f.Final)
				}
				err := c.policy.Do(t.Context(), func(context.Context) error {
					if attempts++; attempts > c.failures {
						return nil
					}
					return c.failure
				})
				require.ErrorIs(t, err, c.expected)
				require.Equal(t, c.attempts, attempts)
				require.Equal(t, min(c.failures, c.attempts), onFailureCalls)
				require.Equal(t, time.Duration(attempts-1)*time.Second, time.Since(start))
			})
		})
	}
}

func TestDoStopsWhenContextExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start, attempts := time.Now(), 0
		fn := func(context.Context) error { attempts++; return io.EOF }
		policy := retry.Policy{Backoff: retry.Fixed(time.Minute), Recover: func(context.Context, error) error { return nil }}

		err := policy.Do(ctx, fn)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, 90*time.Second, time.Since(start))

		require.ErrorIs(t, policy.Do(ctx, fn), context.DeadlineExceeded)
		require.Equal(t, 2, attempts, "Do must make no attempt with an expired context")
	})
}

func TestInvalidPolicyMakesNoAttempt(t *testing.T) {
	for _, p := range []retry.Policy{
		{Attempts: -1},
		{Backoff: retry.Fixed(-1)},
		{Backoff: retry.Exponential{First: -1}},
		{Backoff: retry.Exponential{Max: -1}},
	} {
		require.ErrorContains(t, p.Do(t.Context(), func(context.Context) error { return errors.New("tried") }), "negative")
	}
}

func TestExponential(t *testing.T) {
	for _, c := range []struct {
		backoff  retry.Exponential
		attempt  int
		expected time.Duration
	}{
		{retry.Exponential{}, 0, time.Second},
		{retry.Exponential{}, 1, time.Second},
		{retry.Exponential{}, 4, 8 * time.Second},
		{retry.Exponential{}, 13, time.Hour},
		{retry.Exponential{}, math.MaxInt, time.Hour},
		{retry.Exponential{First: 2 * time.Hour}, 5, 2 * time.Hour},
		{retry.Exponential{First: time.Minute, Max: time.Second}, 1, time.Second},
		{retry.Exponential{First: 1}, 1, 1},
		{retry.Exponential{Max: math.MaxInt64}, 40, math.MaxInt64},
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			wait := c.backoff.Wait(c.attempt)
			require.True(t, c.expected/2 <= wait && wait <= c.expected, "%+v gave %v", c, wait)
			seen[wait] = true
		}
		require.Equal(t, c.expected > 1, len(seen) > 1, "%+v: jitter", c)
		c.backoff.NoJitter = true
		require.Equal(t, c.expected, c.backoff.Wait(c.attempt), "%+v", c)
	}
}

func TestPermanentOfNilIsNil(t *testing.T) {
	require.NoError(t, retry.Permanent(nil))
	require.False(t, retry.IsPermanent(nil))
}
