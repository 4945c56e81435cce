package engine_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// A callResult holds the (value, error) results of a call, for chained assertions.
type callResult[T any] struct {
	value T
	err   error
}

func newResult[T any](value T, err error) callResult[T] { return callResult[T]{value, err} }

func (r callResult[T]) requireOK(t *testing.T) T {
	t.Helper()
	require.NoError(t, r.err)
	return r.value
}

func (r callResult[T]) requireEqual(t *testing.T, expected T) {
	t.Helper()
	require.Equal(t, expected, r.requireOK(t))
}

func (r callResult[T]) requireErrorIs(t *testing.T, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		require.ErrorIs(t, r.err, kind)
	}
}

// An optionalResult holds the (value, found, error) results of a call.
type optionalResult[T any] struct {
	callResult[T]
	found bool
}

func newOptional[T any](value T, found bool, err error) optionalResult[T] {
	return optionalResult[T]{newResult(value, err), found}
}

func (o optionalResult[T]) requireOK(t *testing.T) T {
	t.Helper()
	require.NoError(t, o.err)
	require.True(t, o.found, "expected found to be true")
	return o.value
}

func (o optionalResult[T]) requireEqual(t *testing.T, expected T) {
	t.Helper()
	require.Equal(t, expected, o.requireOK(t))
}

func (o optionalResult[T]) requireAbsent(t *testing.T) {
	t.Helper()
	require.NoError(t, o.err)
	require.False(t, o.found, "expected found to be false")
}

// An asyncCall is a call that runs in its own goroutine.
type asyncCall[T any] struct{ done chan callResult[T] }

// startCall runs call in a goroutine, and returns once it has finished or blocked.
func startCall[T any](call func() (T, error)) asyncCall[T] {
	c := asyncCall[T]{make(chan callResult[T], 1)}
	go func() { c.done <- newResult(call()) }()
	synctest.Wait()
	return c
}

func startFunc(call func() error) asyncCall[struct{}] {
	return startCall(func() (struct{}, error) { return struct{}{}, call() })
}

func startAcquire(ctx context.Context, l engine.Lock) asyncCall[*engine.Lease] {
	return startCall(func() (*engine.Lease, error) { return l.Acquire(ctx) })
}

// requireBlocked sleeps for d, and requires that the call has not returned.
func (c asyncCall[T]) requireBlocked(t *testing.T, d time.Duration) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if len(c.done) > 0 {
		require.FailNow(t, "expected the call to block", "it returned with error %v", (<-c.done).err)
	}
}

// waitForResult returns the result of the call, and fails the test if it takes longer than timeout.
func (c asyncCall[T]) waitForResult(t *testing.T, timeout time.Duration) callResult[T] {
	t.Helper()
	return receiveWithTimeout(t, c.done, timeout)
}

func receiveWithTimeout[T any](t *testing.T, ch <-chan T, timeout time.Duration) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(timeout):
		require.FailNow(t, "receive timed out", "timeout: %v", timeout)
	}
	return value
}

// requireElapsed requires that the time since startTime is between d and d+maxLatency.
func requireElapsed(t *testing.T, startTime time.Time, d time.Duration) {
	t.Helper()
	require.WithinRange(t, time.Now(), startTime.Add(d), startTime.Add(d+maxLatency))
}

func requireUnlocked(t *testing.T, l engine.Lock) {
	t.Helper()
	newResult(l.Inspect(t.Context())).requireEqual(t, engine.LockState{})
}

func requireLeaseLost(t *testing.T, lease *engine.Lease) {
	t.Helper()
	require.Error(t, lease.Context().Err())
	require.ErrorIs(t, context.Cause(lease.Context()), engine.ErrNotHeld)
}

// generateNames returns n names with the given prefix, in ascending order.
func generateNames(prefix string, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = prefix + strconv.Itoa(100_000_000 + i)[1:]
	}
	return list
}
