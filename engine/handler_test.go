package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/retry"
)

func TestMessageRecordsLastError(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		headers, reasons := engine.Headers{"trace": "1"}, make(chan string, 10)
		newResult(m.queueA.Offer(m.ctx, "a", "", 0, headers)).requireEqual(t, true)
		pool := startWorker(t, m.queueB, worker{
			Retry: retry.Policy{Attempts: 3, Backoff: retry.Fixed(time.Second)},
			Handler: func(_ context.Context, d delivery) error {
				reasons <- d.Reason
				return fmt.Errorf("failure %d", d.Attempt)
			},
		})
		time.Sleep(time.Second / 2)
		for i, state := range []delay.State{delay.Delayed, delay.Delayed, delay.Dead} {
			message := newOptional(m.queueA.Lookup(m.ctx, "a")).requireOK(t)
			require.Equal(t, state, message.State)
			require.Equal(t, fmt.Sprint("failure ", i+1), message.Reason)
			require.Equal(t, headers, message.Headers)
			time.Sleep(time.Second)
		}
		require.Equal(t, []string{"", "failure 1", "failure 2"}, []string{<-reasons, <-reasons, <-reasons})

		pool.stop()
		pool.waitForResult(t, maxLatency).requireOK(t)
		newResult(m.queueA.Requeue(m.ctx, "a")).requireEqual(t, true)
		require.Empty(t, m.takeMessage(t, time.Minute).Reason)
	})
}

func TestLastErrorSurvivesARestart(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		m.offerMessage(t, "a", 0)
		startWorker(t, m.queueB, worker{Retry: retry.Policy{Backoff: retry.Fixed(time.Hour)}, Handler: func(context.Context, delivery) error {
			return errors.New(strings.Repeat("x", 2*engine.MaxName))
		}})
		time.Sleep(time.Second)
		m = restart(0)
		message := newOptional(m.queueA.Lookup(m.ctx, "a")).requireOK(t)
		require.Equal(t, strings.Repeat("x", engine.MaxName), message.Reason)
		require.Nil(t, message.Headers)
	})
}

func TestOnlyFailuresCountAsAttempts(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		const postponements = 10
		for name, postpone := range map[string]func(context.Context, engine.Queue[string], delivery) error{
			"Reschedule": func(ctx context.Context, q engine.Queue[string], d delivery) error {
				return newResult(q.Reschedule(ctx, d.ID, maxLatency)).err
			},
			"RescheduleAt in a transaction": func(ctx context.Context, q engine.Queue[string], d delivery) error {
				return m.B.Update(ctx, func(tx *engine.Tx) error {
					q.In(tx).RescheduleAt(d.ID, time.Now().Add(maxLatency))
					return nil
				})
			},
			"Retry": func(ctx context.Context, _ engine.Queue[string], d delivery) error { return d.Retry(ctx, maxLatency) },
		} {
			var deliveryCount atomic.Int32
			queue := engine.NewQueue(m.B, name, engine.String())
			newResult(queue.Offer(m.ctx, "a", "", 0)).requireEqual(t, true)
			startWorker(t, queue, worker{Retry: retry.Policy{Attempts: 3, Backoff: retry.Fixed(0)}, Handler: func(ctx context.Context, d delivery) error {
				if deliveryCount.Add(1) <= postponements {
					return postpone(ctx, queue, d)
				}
				return errInjected
			}})
			time.Sleep(time.Second)
			require.EqualValues(t, postponements+3, deliveryCount.Load(), name)

			newResult(queue.Requeue(m.ctx, "a")).requireEqual(t, true)
			time.Sleep(time.Second)
			require.EqualValues(t, postponements+6, deliveryCount.Load(), name)
		}
	})
}

// A logRecorder receives one log record in each Write.
type logRecorder chan string

func (r logRecorder) Write(record []byte) (int, error) {
	if strings.Contains(string(record), "queue=") {
		r <- string(record)
	}
	return len(record), nil
}

func startEngineWithLogger(t *testing.T, modeName string, logger *slog.Logger) *engine.Engine {
	if modeName == "memory" {
		return testcluster.NewMemoryEngine(t, engine.Config{Logger: logger})
	}
	c := testcluster.Start(t, 1, func(config *raftstore.Config) {
		if config.Logger = logger; modeName == "disk" {
			*config = raftstore.Config{Dir: config.Dir, Logger: logger}
		}
	})
	if modeName == "remote" {
		return c.Dial("a", func(config *client.Config) { config.Logger = logger })
	}
	return c.Node("n1").Engine()
}

func TestFailuresAndDeadLettersAreLogged(t *testing.T) {
	runSynctestSubtests(t, []string{"memory", "disk", "member", "remote"}, func(t *testing.T, name string) {
		records := make(logRecorder, 100)
		e := startEngineWithLogger(t, name, slog.New(slog.NewTextHandler(records, nil)))
		m := newMode(t, testcluster.Mode{A: e, B: e})
		m.offerMessage(t, "crash", 0)
		m.takeMessage(t, time.Millisecond)
		m.offerMessages(t, []string{"error", "panic", "bury"}, 0)
		startWorker(t, m.queueA, worker{MaxCrashes: 1, Retry: retry.Policy{Attempts: 2, Backoff: retry.Fixed(0)}, Handler: func(ctx context.Context, d delivery) error {
			switch d.ID {
			case "panic":
				panic("ouch")
			case "bury":
				return d.Bury(ctx, "obsolete")
			}
			return errInjected
		}})
		time.Sleep(time.Second)
		synctest.Wait()
		var log strings.Builder
		for len(records) > 0 {
			log.WriteString(<-records)
		}
		expectedRecords := []string{
			`WARN msg="message handler failed" .*queue=jobs id=error attempt=1 error=boom`,
			`WARN msg="message handler failed" .*queue=jobs id=error attempt=2 error=boom`,
			`ERROR msg="message became a dead letter" .*queue=jobs id=error error=boom`,
			`WARN msg="message handler failed" .*queue=jobs id=panic attempt=1 error="panic: ouch.*handler_test.go`,
			`WARN msg="message handler failed" .*queue=jobs id=panic attempt=2 error="panic: ouch`,
			`ERROR msg="message became a dead letter" .*queue=jobs id=panic error="panic: ouch`,
			`ERROR msg="message became a dead letter" .*queue=jobs id=bury error=obsolete`,
			`ERROR msg="message became a dead letter" .*queue=jobs id=crash error="no answer to 1 deliveries"`,
		}
		for _, expected := range expectedRecords {
			require.Regexp(t, expected, log.String())
		}
		require.Equal(t, len(expectedRecords), strings.Count(log.String(), "\n"))
	})
}
