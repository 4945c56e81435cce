package engine_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

// A faultyError calls fault from its method whose name is in the method field.
type faultyError struct {
	method string
	fault  func()
}

func (e faultyError) injectFault(method string) {
	if method == e.method {
		e.fault()
	}
}

func (e faultyError) Error() string { e.injectFault("Error"); return "faulty" }
func (e faultyError) Unwrap() error { e.injectFault("Unwrap"); return nil }
func (e faultyError) Is(error) bool { e.injectFault("Is"); return false }
func (e faultyError) As(any) bool   { e.injectFault("As"); return false }

func panicWithUnprintableValue() { panic(faultyError{"Error", panicWithUnprintableValue}) }

// newCallbackFaults returns one function per callback failure mode, keyed by name.
func newCallbackFaults(withGoexit bool) map[string]func() error {
	faults := map[string]func() error{
		"typed nil":         func() error { return (*fs.PathError)(nil) },
		"wrapped typed nil": func() error { return fmt.Errorf("open: %w", (*fs.PathError)(nil)) },
		"panic":             func() error { panic("ouch") },
		"unprintable panic": func() error { panicWithUnprintableValue(); return nil },
	}
	for _, method := range []string{"Error", "Unwrap", "Is", "As"} {
		faults["panic in "+method] = func() error { return faultyError{method, panicWithUnprintableValue} }
	}
	if withGoexit {
		faults["Goexit"] = func() error { runtime.Goexit(); return nil }
		faults["Goexit in Error"] = func() error { return faultyError{"Error", runtime.Goexit} }
	}
	return faults
}

// requireInspectable requires that err is non-nil and that its methods do not panic.
func requireInspectable(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotEmpty(t, err.Error())
	require.NotErrorIs(t, err, io.EOF)
	require.NotErrorAs(t, err, new(*engine.GapError))
}

func TestEveryHandlerFaultIsRetriedAsAFailure(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		faults := newCallbackFaults(true)
		m.offerMessages(t, slices.Collect(maps.Keys(faults)), 0)
		startWorker(t, m.queueB, worker{
			Handler: func(_ context.Context, d delivery) error { return faults[d.ID]() },
			Retry:   retry.Policy{Attempts: 3, Backoff: retry.Fixed(0)},
		})
		time.Sleep(time.Second)
		for name := range faults {
			m.requireDeadLetter(t, name, 3, "")
		}
		m.requireDeadLetter(t, "typed nil", 3, "*fs.PathError")
		m.requireDeadLetter(t, "Goexit", 3, "runtime.Goexit")
	})
}

type backoffFunc func(attempt int) time.Duration

func (f backoffFunc) Wait(attempt int) time.Duration { return f(attempt) }

func TestEveryRetryPolicyFaultMakesADeadLetter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for name, fault := range newCallbackFaults(true) {
			for callbackName, policy := range map[string]retry.Policy{
				"Recover":   {Attempts: 2, Recover: func(context.Context, error) error { return fault() }},
				"OnFailure": {Attempts: 2, OnFailure: func(context.Context, retry.Failure) { _ = fault() }},
				"Backoff": {Attempts: 3, Backoff: backoffFunc(func(attempt int) time.Duration {
					if attempt > 1 { // Work validates the first delay in its caller's goroutine
						_ = fault()
					}
					return 0
				})},
			} {
				if policy.Backoff == nil {
					policy.Backoff = retry.Fixed(0)
				}
				queue := engine.NewQueue(m.B, name+" in "+callbackName, engine.String())
				newResult(queue.Offer(m.ctx, "a", "", 0)).requireEqual(t, true)
				startWorker(t, queue, worker{Handler: failingHandler, Retry: policy})
				time.Sleep(5 * maxLatency)
				require.Equal(t, delay.Dead, newOptional(queue.Lookup(m.ctx, "a")).requireOK(t).State, "%s in %s", name, callbackName)
			}
		}
	})
}

func TestEveryLoaderFaultIsAnInspectableError(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := newCache(t, m.B, cacheConfig{})
		for name, fault := range newCallbackFaults(true) {
			_, _, err := c.Get(m.ctx, name, func(context.Context, string) (string, bool, error) { return "", false, fault() })
			requireInspectable(t, err)
			_, err = c.GetBatch(m.ctx, []string{name, "other"}, func(context.Context, []string) (map[string]string, error) { return nil, fault() })
			requireInspectable(t, err)
		}
	})
}

// A faultyValue fails to marshal and unmarshal. Its value is the name of the fault in
// newCallbackFaults.
type faultyValue string

func (v faultyValue) MarshalText() ([]byte, error) { return nil, newCallbackFaults(false)[string(v)]() }
func (v *faultyValue) UnmarshalText(text []byte) error {
	return newCallbackFaults(false)[string(text)]()
}

func TestEveryCodecFaultIsErrCodec(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for name, fault := range newCallbackFaults(false) {
			custom := engine.NewCodec(func(faultyValue) ([]byte, error) { return nil, fault() }, func([]byte) (faultyValue, error) { return "", fault() })
			for _, codec := range []engine.Codec[faultyValue]{custom, engine.JSON[faultyValue]()} {
				keys, queue := engine.NewKeys(m.B, codec), engine.NewQueue(m.B, "jobs", codec)
				listener := newResult(keys.Listen(m.ctx, "", engine.Changed)).requireOK(t)
				require.NoError(t, m.keysA.Set(m.ctx, "k", `"`+name+`"`, engine.Forever))
				for _, err := range []error{
					keys.Set(m.ctx, "k", faultyValue(name), engine.Forever),
					newOptional(keys.Get(m.ctx, "k")).err,
					newResult(listener.Receive(m.ctx)).err,
					queue.Schedule(m.ctx, engine.Periodic[faultyValue]{Name: "job", Every: time.Hour, Payload: faultyValue(name)}),
				} {
					requireInspectable(t, err)
					require.ErrorIs(t, err, engine.ErrCodec, name)
				}
				require.NoError(t, listener.Close())

				newResult(m.queueA.Offer(m.ctx, "a", `"`+name+`"`, 0)).requireEqual(t, true)
				newOptional(queue.TryTake(m.ctx, time.Minute)).requireAbsent(t)
				newResult(queue.PurgeDead(m.ctx)).requireEqual(t, 1)
			}
		}
	})
}

// These callbacks run in the caller's goroutine, so a panic propagates to the caller.
func TestCallbackMayReturnATypedNilError(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var typedNil error = (*fs.PathError)(nil)
		body := func(context.Context, *engine.Lease) error { return typedNil }
		require.Equal(t, typedNil, m.lockA.Do(m.ctx, body))
		require.Equal(t, typedNil, m.A.Election("role").Do(m.ctx, "a", body))
		require.Equal(t, typedNil, m.A.Update(m.ctx, func(*engine.Tx) error { return typedNil }))
		requireUnlocked(t, m.lockB)
	})
}
