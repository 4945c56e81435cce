package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
)

func TestUnacknowledgedMessageIsRedeliveredAfterVisibilityTimeout(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		newResult(m.queueA.Take(m.ctx, 5*time.Second)).requireOK(t)
		takeTime := time.Now()
		if m.Name == "remote" {
			require.NoError(t, m.A.Close())
		}
		d := m.takeMessage(t, time.Minute)
		requireElapsed(t, takeTime, 5*time.Second)
		require.Equal(t, 2, d.Attempt)
		require.Equal(t, 1, d.Crashes)
	})
}

func TestAckRacingVisibilityTimeoutSucceedsOrDoesNotAffectRedelivery(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for i, id := range generateNames("m", 12) {
			m.offerMessage(t, id, 0)
			first := newResult(m.queueA.Take(m.ctx, 10*time.Millisecond)).requireOK(t)
			secondTake := startCall(func() (engine.Delivery[string], error) {
				return m.queueB.Take(contextWithTimeout(t, time.Second), time.Hour)
			})
			time.Sleep(time.Duration(9+i%3) * time.Millisecond)
			err := first.Ack(m.ctx)
			if second := secondTake.waitForResult(t, 2*time.Second); err == nil {
				second.requireErrorIs(t, context.DeadlineExceeded)
			} else {
				require.ErrorIs(t, err, engine.ErrStaleReceipt)
				require.NoError(t, second.requireOK(t).Ack(m.ctx))
			}
			m.requireCounts(t, delay.Counts{})
		}
	})
}

func TestLateAckSucceedsBeforeRedelivery(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		d := m.takeMessage(t, time.Second)
		time.Sleep(2 * time.Second)
		require.NoError(t, d.Ack(m.ctx))
		m.requireCounts(t, delay.Counts{})
	})
}

func TestStaleReceiptDoesNotModifyMessage(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for id, invalidateReceipt := range map[string]func(engine.Delivery[string]){
			"taken again": func(engine.Delivery[string]) { m.takeMessage(t, time.Hour) },
			"rescheduled": func(d engine.Delivery[string]) {
				newResult(m.queueA.Reschedule(m.ctx, d.ID, time.Hour)).requireEqual(t, true)
			},
			"retried": func(d engine.Delivery[string]) { require.NoError(t, d.Retry(m.ctx, time.Hour)) },
			"buried":  func(d engine.Delivery[string]) { require.NoError(t, d.Bury(m.ctx, "no")) },
			"acknowledged and offered again": func(d engine.Delivery[string]) {
				require.NoError(t, d.Ack(m.ctx))
				m.offerMessage(t, d.ID, 0)
				m.takeMessage(t, time.Hour)
			},
		} {
			m.offerMessage(t, id, 0)
			d := m.takeMessage(t, time.Second)
			invalidateReceipt(d)
			before := newOptional(m.queueA.Lookup(m.ctx, id)).requireOK(t)
			for _, err := range []error{d.Ack(m.ctx), d.Retry(m.ctx, 0), d.Bury(m.ctx, "late"), d.Extend(m.ctx, 2*time.Hour)} {
				require.ErrorIs(t, err, engine.ErrStaleReceipt, id)
			}
			newOptional(m.queueA.Lookup(m.ctx, id)).requireEqual(t, before)
		}
	})
}

func TestExtendProlongsVisibilityTimeoutAndRetryRedelivers(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		m.offerMessage(t, "a", 0)
		d := m.takeMessage(t, time.Second)
		require.NoError(t, d.Extend(m.ctx, 3*time.Second))
		require.NoError(t, d.Extend(m.ctx, time.Second))
		d = m.takeMessage(t, time.Hour)
		requireElapsed(t, startTime, 3*time.Second)

		require.NoError(t, d.Retry(m.ctx, time.Second))
		d = m.takeMessage(t, time.Hour)
		requireElapsed(t, startTime, 4*time.Second)
		require.Equal(t, 3, d.Attempt)
		require.Equal(t, 1, d.Crashes)
	})
}

func TestDeadLettersAreListedRequeuedAndPurged(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "alive", time.Hour)
		for _, id := range []string{"c", "a", "b"} {
			m.offerMessage(t, id, 0)
			require.NoError(t, m.takeMessage(t, time.Second).Bury(m.ctx, "x"+strings.Repeat("é", engine.MaxName)))
		}
		require.Equal(t, []string{"a", "b", "c"}, collectMessageIDs(t, m.queueA.DeadLetters(m.ctx)))
		require.Equal(t, []string{"alive"}, collectMessageIDs(t, m.queueA.List(m.ctx)))
		require.Equal(t, "x"+strings.Repeat("é", engine.MaxName/2-1), newOptional(m.queueA.Lookup(m.ctx, "a")).requireOK(t).Reason)
		newResult(m.queueA.Reschedule(m.ctx, "a", 0)).requireEqual(t, false)
		newResult(m.queueA.Requeue(m.ctx, "alive")).requireEqual(t, false)

		consumer := startCall(func() (engine.Delivery[string], error) { return m.queueB.Take(m.ctx, time.Hour) })
		consumer.requireBlocked(t, 2*time.Second)
		newResult(m.queueA.Requeue(m.ctx, "b")).requireEqual(t, true)
		d := consumer.waitForResult(t, maxLatency).requireOK(t)
		require.Equal(t, "b", d.Payload)
		require.Equal(t, 1, d.Attempt)
		require.Empty(t, d.Reason)
		newResult(m.queueA.PurgeDead(m.ctx)).requireEqual(t, 2)
		m.requireCounts(t, delay.Counts{Delayed: 1, Taken: 1})
	})
}

func TestPayloadThatDoesNotDecodeBecomesADeadLetter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		numbers := engine.NewQueue(m.B, "jobs", engine.JSON[int]())
		m.offerMessage(t, "one", 0)
		newOptional(numbers.TryTake(m.ctx, time.Minute)).requireAbsent(t)
		m.offerMessage(t, "two", 0)
		m.offerMessage(t, "3", time.Second)
		require.Equal(t, 3, newResult(numbers.Take(m.ctx, time.Minute)).requireOK(t).Payload)

		m.requireCounts(t, delay.Counts{Taken: 1, Dead: 2})
		deadLetter := newOptional(numbers.Lookup(m.ctx, "two")).requireOK(t)
		require.Equal(t, []byte("two"), deadLetter.Undecoded)
		require.Contains(t, deadLetter.Reason, engine.ErrCodec.Error())
	})
}

func TestTakeWhoseReplyIsLostGetsTheOriginalDelivery(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		m.offerMessages(t, []string{"a", "b"}, 0)
		requireOneTaken := func() { m.requireCounts(t, delay.Counts{Ready: 1, Taken: 1}) }
		d := callWithLostReply(t, m, func() (engine.Delivery[string], error) { return m.queueA.Take(m.ctx, time.Hour) }, requireOneTaken).requireOK(t)
		requireOneTaken()
		require.Equal(t, "a", d.ID)
		require.NoError(t, d.Ack(m.ctx))
	})
}

func TestBlockedTakeSurvivesLeaderFailure(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		offerTime := time.Now()
		m.offerMessage(t, "a", 6*time.Second)
		consumer := startCall(func() (engine.Delivery[string], error) { return m.queueB.Take(m.ctx, time.Hour) })
		m.Cluster.Kill(m.Cluster.Leader())
		consumer.waitForResult(t, time.Minute).requireOK(t)
		requireElapsed(t, offerTime, 6*time.Second)
	})
}

func TestTakeAndAckInMemoryAllocateNothing(t *testing.T) {
	e, ctx := newMemoryEngine(), t.Context()
	defer e.Close()
	q := engine.NewQueue(e, "jobs", engine.String())
	var offerErr, takeErr, ackErr error
	allocations := testing.AllocsPerRun(100, func() {
		var d engine.Delivery[string]
		_, offerErr = q.Offer(ctx, "a", "payload", 0)
		d, takeErr = q.Take(ctx, time.Minute)
		ackErr = d.Ack(ctx)
	})
	require.NoError(t, errors.Join(offerErr, takeErr, ackErr))
	require.LessOrEqual(t, allocations, 1.0, "only Offer may allocate")
}
