package engine_test

import (
	"context"
	"runtime"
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

type (
	worker   = engine.Worker[string]
	delivery = engine.Delivery[string]
)

// A backgroundTask runs a call until stop is called or the test ends.
type backgroundTask struct {
	asyncCall[struct{}]
	stop context.CancelFunc
}

func startBackgroundTask(t *testing.T, call func(context.Context) error) backgroundTask {
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	return backgroundTask{startFunc(func() error {
		defer close(done)
		return call(ctx)
	}), stop}
}

func startWorker(t *testing.T, q engine.Queue[string], w worker) backgroundTask {
	if w.Grace == 0 {
		w.Grace = time.Millisecond // so that cleanup does not wait for running handlers
	}
	return startBackgroundTask(t, func(ctx context.Context) error { return q.Work(ctx, w) })
}

// newSlowHandler returns a handler that sends its delivery to deliveries and then sleeps for d.
func newSlowHandler(d time.Duration, deliveries chan<- delivery) func(context.Context, delivery) error {
	return func(ctx context.Context, delivery delivery) error {
		select {
		case deliveries <- delivery:
		case <-ctx.Done():
		}
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func TestPoolsShareAQueueAndTakeNoMoreThanTheirConcurrency(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ids, deliveries := generateNames("m", 39), make(chan delivery, 100)
		m.offerMessages(t, ids, 0)
		startWorker(t, m.queueA, worker{Handler: newSlowHandler(time.Second, deliveries), Concurrency: 3})
		startWorker(t, m.queueB, worker{Handler: newSlowHandler(time.Second, deliveries)})
		for ready := 26; ready >= 0; ready -= 13 {
			m.requireCounts(t, delay.Counts{Ready: ready, Taken: 13})
			time.Sleep(time.Second)
		}
		m.requireCounts(t, delay.Counts{})
		var handled []string
		for len(deliveries) > 0 {
			handled = append(handled, (<-deliveries).ID)
		}
		require.ElementsMatch(t, ids, handled)
	})
}

func TestWorkerExtendsVisibilityWhileItsHandlerRuns(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		deliveries := make(chan delivery, 100)
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueB, worker{Handler: newSlowHandler(5*time.Second, deliveries), Visibility: time.Second})
		time.Sleep(5 * time.Second)
		m.requireCounts(t, delay.Counts{})
		require.Len(t, deliveries, 1)
	})
}

func TestWorkerCancelsHandlerContextWhenMessageIsCancelled(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		cause := make(chan error, 1)
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueB, worker{
			Visibility: time.Second,
			Handler: func(ctx context.Context, _ delivery) error {
				<-ctx.Done()
				cause <- context.Cause(ctx)
				return ctx.Err()
			},
			Retry: retry.Policy{OnFailure: func(context.Context, retry.Failure) { t.Error("unexpected OnFailure call for a cancelled message") }},
		})
		newResult(m.queueA.Cancel(m.ctx, "a")).requireEqual(t, true)
		require.ErrorIs(t, receiveWithTimeout(t, cause, time.Second), engine.ErrStaleReceipt)
		m.requireCounts(t, delay.Counts{})
	})
}

func TestMessageIsRedeliveredWhenHandlerExceedsTimeout(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueA, worker{Concurrency: 1, Timeout: time.Second, Visibility: time.Second, Handler: func(context.Context, delivery) error {
			time.Sleep(5 * time.Second)
			return nil
		}})
		d := newResult(m.queueB.Take(contextWithTimeout(t, 2*time.Second+maxLatency), time.Hour)).requireOK(t)
		time.Sleep(5 * time.Second)
		require.NoError(t, d.Ack(m.ctx), "the timed-out handler's success must not affect the redelivery")
	})
}

func TestStoppedWorkerTakesNoMoreAndWaitsForItsHandlers(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "running", 0)
		pool := startWorker(t, m.queueB, worker{Handler: newSlowHandler(3*time.Second, make(chan delivery, 2)), Visibility: time.Second, Grace: time.Minute})
		pool.stop()
		synctest.Wait()
		m.offerMessage(t, "next", 0)
		pool.requireBlocked(t, 2*time.Second)
		pool.waitForResult(t, time.Second+maxLatency).requireOK(t)
		m.requireCounts(t, delay.Counts{Ready: 1})
	})
}

func TestStoppedWorkerRequeuesAfterGraceWithoutCountingAttempt(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		pool := startWorker(t, m.queueA, worker{Handler: newSlowHandler(time.Hour, make(chan delivery, 1)), Grace: time.Second, Retry: retry.Policy{Attempts: 1}})
		stopTime := time.Now()
		pool.stop()
		pool.waitForResult(t, time.Minute).requireOK(t)
		require.Equal(t, 1, m.takeMessage(t, time.Minute).Attempt)
		requireElapsed(t, stopTime, time.Second)
	})
}

func TestWorkerSkipsMessageThatHandlerRetriedBuriedOrAcked(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessages(t, []string{"retry", "bury", "commit"}, 0)
		startWorker(t, m.queueB, worker{
			Visibility: time.Second,
			Handler: func(ctx context.Context, d delivery) error {
				switch d.ID {
				case "retry":
					return d.Retry(ctx, time.Hour)
				case "bury":
					return d.Bury(ctx, "mine")
				}
				assert.NoError(t, m.B.Update(ctx, func(tx *engine.Tx) error {
					m.queueB.In(tx).Ack(d)
					return nil
				}))
				time.Sleep(time.Second)
				assert.NoError(t, ctx.Err())
				return errInjected
			},
			Retry: retry.Policy{OnFailure: func(context.Context, retry.Failure) { t.Error("unexpected OnFailure call after Retry, Bury or Ack") }},
		})
		time.Sleep(2 * time.Second)
		m.requireCounts(t, delay.Counts{Delayed: 1, Dead: 1})
	})
}

func TestAckRacingWithExtensionDoesNotCancelHandlerContext(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var interrupted atomic.Int32
		m.offerMessages(t, generateNames("m", 500), 0)
		startWorker(t, m.queueB, worker{Concurrency: 500, Visibility: 3 * time.Second, Handler: func(ctx context.Context, d delivery) error {
			time.Sleep(time.Second)
			err := d.Ack(ctx)
			time.Sleep(time.Millisecond)
			if err != nil || ctx.Err() != nil {
				interrupted.Add(1)
			}
			return err
		}})
		time.Sleep(2 * time.Second)
		m.requireCounts(t, delay.Counts{})
		require.Zero(t, interrupted.Load())
	})
}

func TestWorkerDefaultsAreAsDocumented(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "crashing", 0)
		for range 5 {
			m.takeMessage(t, time.Millisecond)
		}
		time.Sleep(time.Millisecond)
		m.offerMessages(t, []string{"failing", "slow"}, 0)
		startTime := time.Now()
		pool := startBackgroundTask(t, func(ctx context.Context) error {
			return m.queueB.Work(ctx, worker{Retry: retry.Policy{Backoff: retry.Fixed(0)}, Handler: func(ctx context.Context, d delivery) error {
				deadline, _ := ctx.Deadline()
				assert.WithinDuration(t, startTime.Add(30*time.Minute), deadline, maxLatency)
				assert.WithinDuration(t, startTime.Add(30*time.Second), d.Due, maxLatency)
				if d.ID == "slow" {
					<-ctx.Done()
				}
				return errInjected
			}})
		})
		m.requireDeadLetter(t, "crashing", 5, "no answer")
		m.requireDeadLetter(t, "failing", retry.DefaultAttempts, "boom")
		pool.stop()
		pool.waitForResult(t, time.Minute).requireOK(t)
		requireElapsed(t, startTime, 30*time.Second)
	})
}

func TestWorkerSurvivesOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		deliveries := make(chan delivery, 10)
		pool := startWorker(t, m.queueA, worker{Handler: newSlowHandler(0, deliveries), Visibility: time.Second})
		m.Cluster.Net.Isolate(m.hostA)
		newResult(m.queueB.Offer(m.ctx, "a", "", 0)).requireEqual(t, true)
		pool.requireBlocked(t, 2*sessionTimeout)
		m.Cluster.Net.Heal()
		receiveWithTimeout(t, deliveries, sessionTimeout)
		m.requireCounts(t, delay.Counts{})
	})
}

func TestJobWithoutRetriesIsRedeliveredAfterWorkerCrash(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		deliveries := make(chan delivery, 10)
		w := worker{Handler: newSlowHandler(3*time.Second, deliveries), Visibility: time.Second, Retry: retry.Policy{Attempts: 1}}
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueA, w)
		receiveWithTimeout(t, deliveries, maxLatency)
		m.crashEngineA(t)
		startWorker(t, m.queueB, w)
		require.Positive(t, receiveWithTimeout(t, deliveries, 2*time.Second+maxLatency).Crashes)
		time.Sleep(3 * time.Second)
		m.requireCounts(t, delay.Counts{})
	})
}

func TestWorkerSurvivesGoexitInHandler(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		handled := make(chan string)
		startWorker(t, m.queueA, worker{Concurrency: 1, Handler: func(ctx context.Context, _ delivery) error {
			message, _ := engine.MessageFrom[string](ctx)
			if handled <- message.ID; message.ID == "exit" {
				runtime.Goexit()
			}
			return nil
		}})
		for _, id := range []string{"a", "b", "exit", "c"} {
			m.offerMessage(t, id, 0)
			require.Equal(t, id, <-handled)
		}
	})
}
