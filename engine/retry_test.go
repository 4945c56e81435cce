package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

func failingHandler(context.Context, delivery) error { return errInjected }

func (m mode) requireDeadLetter(t *testing.T, id string, attempts int, reason string) {
	t.Helper()
	synctest.Wait()
	deadLetter := newOptional(m.queueA.Lookup(m.ctx, id)).requireOK(t)
	require.Equal(t, delay.Dead, deadLetter.State)
	require.Equal(t, attempts, deadLetter.Attempt)
	require.Contains(t, deadLetter.Reason, reason)
}

func TestFailingJobBacksOffAndEndsAsADeadLetter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime, failures := time.Now(), make(chan retry.Failure, 10)
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueB, worker{Handler: failingHandler, Retry: retry.Policy{
			Attempts: 4,
			Backoff:  retry.Exponential{First: time.Second, Max: 3 * time.Second, NoJitter: true},
			OnFailure: func(ctx context.Context, f retry.Failure) {
				message, _ := engine.MessageFrom[string](ctx)
				assert.Equal(t, "a", message.ID)
				failures <- f
			},
		}})
		var elapsed time.Duration
		for i, wait := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 0} {
			require.Equal(t, retry.Failure{Attempt: i + 1, Err: errInjected, Final: i == 3, Wait: wait}, receiveWithTimeout(t, failures, time.Minute))
			requireElapsed(t, startTime, elapsed)
			elapsed += wait
		}
		m.requireDeadLetter(t, "a", 4, "boom")
		_, ok := engine.MessageFrom[string](m.ctx)
		require.False(t, ok)
	})
}

func TestDeadLetterRecordsReasonForEachKindOfFailure(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessages(t, []string{"permanent", "panic", "slow", "silent"}, 0)
		startWorker(t, m.queueB, worker{
			Timeout: time.Second,
			Retry:   retry.Policy{Attempts: 2, Backoff: retry.Fixed(0)},
			Handler: func(ctx context.Context, d delivery) error {
				switch d.ID {
				case "permanent":
					return retry.Permanent(errInjected)
				case "panic":
					panic("ouch")
				case "silent":
					return errors.New("")
				}
				<-ctx.Done()
				return ctx.Err()
			},
		})
		time.Sleep(2 * time.Second)
		m.requireDeadLetter(t, "permanent", 1, "boom")
		m.requireDeadLetter(t, "panic", 2, "panic: ouch")
		m.requireDeadLetter(t, "slow", 2, "deadline exceeded")
		m.requireDeadLetter(t, "silent", 2, "no reason")
	})
}

func TestRecoverDeterminesResultAfterLastAttempt(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessages(t, []string{"recovered", "unrecoverable", "panic"}, 0)
		startWorker(t, m.queueB, worker{Handler: failingHandler, Visibility: time.Second, Retry: retry.Policy{
			Attempts: 1,
			Recover: func(ctx context.Context, last error) error {
				time.Sleep(2 * time.Second) // the worker extends the visibility timeout meanwhile
				switch message, _ := engine.MessageFrom[string](ctx); message.ID {
				case "recovered":
					return nil
				case "panic":
					panic("ouch")
				}
				return fmt.Errorf("cannot recover from %w", last)
			},
		}})
		time.Sleep(2 * time.Second)
		m.requireDeadLetter(t, "unrecoverable", 1, "cannot recover from boom")
		m.requireDeadLetter(t, "panic", 1, "ouch")
		m.requireCounts(t, delay.Counts{Dead: 2})
	})
}

func TestRecoverDoesNotRunForStaleDelivery(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var recovered atomic.Bool
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueB, worker{
			Handler: func(ctx context.Context, d delivery) error {
				time.Sleep(time.Second)
				return m.B.Update(ctx, func(tx *engine.Tx) error {
					m.queueB.In(tx).Ack(d)
					return nil
				})
			},
			Retry: retry.Policy{Attempts: 1, Recover: func(context.Context, error) error {
				recovered.Store(true)
				return nil
			}},
		})
		newResult(m.queueA.Reschedule(m.ctx, "a", time.Millisecond)).requireEqual(t, true)
		time.Sleep(2 * time.Second)
		m.requireCounts(t, delay.Counts{})
		require.False(t, recovered.Load())
	})
}

func TestMaxCrashesIsCountedSeparatelyFromAttempts(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		// A delivery whose visibility timeout expires counts as a crash.
		simulateCrashes := func(id string, crashCount int) {
			m.offerMessage(t, id, 0)
			for range crashCount {
				require.Equal(t, id, m.takeMessage(t, time.Second).ID)
			}
		}
		w := worker{Handler: failingHandler, MaxCrashes: 3, Retry: retry.Policy{Attempts: 2, Backoff: retry.Fixed(0)}}

		simulateCrashes("twice", 2)
		pool := startWorker(t, m.queueB, w)
		time.Sleep(time.Second)
		m.requireDeadLetter(t, "twice", 4, "boom")
		pool.stop()
		pool.waitForResult(t, maxLatency).requireOK(t)

		simulateCrashes("thrice", 3)
		startWorker(t, m.queueB, w)
		time.Sleep(time.Second)
		m.requireDeadLetter(t, "thrice", 3, "no answer to 3 deliveries")
	})
}
