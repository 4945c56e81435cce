package engine_test

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
)

// offerMessage offers a message on engine A with id as its payload.
func (m mode) offerMessage(t *testing.T, id string, offerDelay time.Duration) {
	t.Helper()
	newResult(m.queueA.Offer(m.ctx, id, id, offerDelay)).requireEqual(t, true)
}

// offerMessages is like offerMessage for any number of IDs, sent in batches.
func (m mode) offerMessages(t *testing.T, ids []string, offerDelay time.Duration) {
	t.Helper()
	for chunk := range slices.Chunk(ids, engine.MaxBatch) {
		offers := make([]engine.Offer[string], len(chunk))
		for i, id := range chunk {
			offers[i] = engine.Offer[string]{ID: id, Payload: id, Delay: offerDelay}
		}
		newResult(m.queueA.OfferBatch(m.ctx, offers)).requireOK(t)
	}
}

// takeMessage takes a message on engine B, with a timeout of one minute.
func (m mode) takeMessage(t *testing.T, visibility time.Duration) engine.Delivery[string] {
	t.Helper()
	return newResult(m.queueB.Take(contextWithTimeout(t, time.Minute), visibility)).requireOK(t)
}

func (m mode) requireCounts(t *testing.T, expected delay.Counts) {
	t.Helper()
	synctest.Wait()
	newResult(m.queueB.Counts(m.ctx)).requireEqual(t, expected)
}

func collectMessageIDs(t *testing.T, messages iter.Seq2[engine.Message[string], error]) (ids []string) {
	t.Helper()
	for message, err := range messages {
		ids = append(ids, newResult(message, err).requireOK(t).ID)
	}
	return ids
}

func TestMessagesArriveOnTimeInDueOrderWithTiesInOfferOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		m.offerMessage(t, "last", 3*time.Second)
		m.offerMessage(t, "tie z", 2*time.Second)
		newResult(m.queueA.OfferAt(m.ctx, "tie a", "", startTime.Add(2*time.Second))).requireEqual(t, true)
		m.offerMessage(t, "first", time.Second)
		newResult(m.queueA.OfferAt(m.ctx, "past", "", startTime.Add(-time.Hour))).requireEqual(t, true)
		newResult(m.queueA.OfferAt(m.ctx, "far", "", time.Date(2261, 12, 31, 0, 0, 0, 0, time.UTC))).requireEqual(t, true)

		for _, expected := range []struct {
			id      string
			seconds int
		}{{"past", 0}, {"first", 1}, {"tie z", 2}, {"tie a", 2}, {"last", 3}} {
			d := m.takeMessage(t, time.Minute)
			require.Equal(t, expected.id, d.ID)
			requireElapsed(t, startTime, time.Duration(expected.seconds)*time.Second)
			require.NoError(t, d.Ack(m.ctx))
		}
		m.requireCounts(t, delay.Counts{Delayed: 1})
	})
}

func TestMessageIsNotDeliveredBeforeDueTime(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", time.Second)
		time.Sleep(time.Second - 1)
		newOptional(m.queueB.TryTake(m.ctx, time.Minute)).requireAbsent(t)
		time.Sleep(time.Nanosecond)
		newOptional(m.queueB.TryTake(m.ctx, time.Minute)).requireOK(t)
	})
}

func TestBlockedConsumersAreServedInOrderAndWokenByEarlierDueTime(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "tomorrow", 24*time.Hour)
		var consumers []asyncCall[engine.Delivery[string]]
		for _, q := range []engine.Queue[string]{m.queueB, m.queueA, m.queueB} {
			consumers = append(consumers, startCall(func() (engine.Delivery[string], error) { return q.Take(m.ctx, time.Hour) }))
		}
		ids := generateNames("m", 3)
		m.offerMessages(t, ids, time.Second)
		consumers[0].requireBlocked(t, time.Second-1)
		for i, consumer := range consumers {
			require.Equal(t, ids[i], consumer.waitForResult(t, maxLatency).requireOK(t).ID)
		}
	})
}

func TestTakeCancelledAtDueTimeLosesNoMessageAndCountsNoAttempt(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, id := range generateNames("m", 20) {
			m.offerMessage(t, id, time.Millisecond)
			d, err := m.queueB.Take(contextWithTimeout(t, time.Millisecond), time.Hour)
			if err != nil {
				newResult(d, err).requireErrorIs(t, context.DeadlineExceeded, engine.ErrNotApplied)
				d = m.takeMessage(t, time.Hour)
			}
			require.Equal(t, id, d.ID)
			require.Equal(t, 1, d.Attempt)
			require.NoError(t, d.Ack(m.ctx))
		}
	})
}

func TestTypedPayloadAndHeadersArriveAsOffered(t *testing.T) {
	type order struct{ Items []string }
	forEachMode(t, func(t *testing.T, m mode) {
		payload, headers := order{[]string{"tea"}}, engine.Headers{"trace": "1", "": "\x00\xff"}
		newResult(engine.NewQueue(m.A, "orders", engine.JSON[order]()).Offer(m.ctx, "o", payload, 0, headers, engine.Headers{"trace": "2"})).requireEqual(t, true)
		newOptional(m.queueB.TryTake(m.ctx, time.Minute)).requireAbsent(t)

		message := newResult(engine.NewQueue(m.B, "orders", engine.JSON[order]()).Take(m.ctx, time.Minute)).requireOK(t).Message
		require.Equal(t, engine.Message[order]{
			ID: "o", Payload: payload, Headers: engine.Headers{"trace": "2", "": "\x00\xff"},
			State: delay.Taken, Due: time.Now().Add(time.Minute).Round(0), Attempt: 1,
		}, message)
		require.Equal(t, "1", headers["trace"])
	})
}

func TestDuplicateIDIsRejectedInEveryStateUntilMessageIsRemoved(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		requireState := func(state delay.State, counts delay.Counts) {
			t.Helper()
			newResult(m.queueB.Offer(m.ctx, "a", "other", 0)).requireEqual(t, false)
			message := newOptional(m.queueB.Lookup(m.ctx, "a")).requireOK(t)
			require.Equal(t, state, message.State)
			require.Equal(t, "a", message.Payload)
			m.requireCounts(t, counts)
		}
		m.offerMessage(t, "a", time.Second)
		requireState(delay.Delayed, delay.Counts{Delayed: 1})
		time.Sleep(time.Second)
		requireState(delay.Ready, delay.Counts{Ready: 1})
		d := m.takeMessage(t, time.Second)
		requireState(delay.Taken, delay.Counts{Taken: 1})
		time.Sleep(time.Second)
		requireState(delay.Ready, delay.Counts{Ready: 1})
		require.NoError(t, d.Bury(m.ctx, ""))
		requireState(delay.Dead, delay.Counts{Dead: 1})

		newResult(m.queueA.Cancel(m.ctx, "a")).requireEqual(t, true)
		newResult(m.queueA.Cancel(m.ctx, "a")).requireEqual(t, false)
		newOptional(m.queueB.Lookup(m.ctx, "a")).requireAbsent(t)
		m.offerMessage(t, "a", 0)
	})
}

func TestRescheduleMovesDueTimeEarlierOrLater(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startTime := time.Now()
		m.offerMessage(t, "sooner", time.Hour)
		m.offerMessage(t, "later", time.Second)
		consumer := startCall(func() (engine.Delivery[string], error) { return m.queueB.Take(m.ctx, time.Hour) })
		newResult(m.queueA.Reschedule(m.ctx, "sooner", 2*time.Second)).requireEqual(t, true)
		newResult(m.queueA.RescheduleAt(m.ctx, "later", startTime.Add(3*time.Second))).requireEqual(t, true)
		newResult(m.queueA.Reschedule(m.ctx, "missing", 0)).requireEqual(t, false)

		require.Equal(t, "sooner", consumer.waitForResult(t, time.Minute).requireOK(t).ID)
		requireElapsed(t, startTime, 2*time.Second)
		require.Equal(t, "later", m.takeMessage(t, time.Hour).ID)
		requireElapsed(t, startTime, 3*time.Second)
	})
}

func TestBatchesReturnResultPerMessage(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.Empty(t, newResult(m.queueA.OfferBatch(m.ctx, nil)).requireOK(t))
		require.Empty(t, newResult(m.queueA.AckBatch(m.ctx, nil)).requireOK(t))
		newResult(m.queueA.OfferBatch(m.ctx, []engine.Offer[string]{
			{ID: "a", Headers: engine.Headers{"k": "v"}}, {ID: "b"}, {ID: "a"}, {ID: "c"},
			{ID: "delayed", Delay: time.Hour}, {ID: "dated", At: time.Now().Add(time.Hour)},
		})).requireEqual(t, []bool{true, true, false, true, true, true})

		taken := newResult(m.queueB.TakeBatch(m.ctx, 2, time.Minute)).requireOK(t)
		require.Len(t, taken, 2)
		require.Equal(t, engine.Headers{"k": "v"}, taken[0].Headers)
		require.Len(t, newResult(m.queueB.TakeBatch(m.ctx, 10, time.Minute)).requireOK(t), 1)
		newResult(m.queueA.Cancel(m.ctx, "b")).requireEqual(t, true)
		newResult(m.queueB.AckBatch(m.ctx, append(taken, taken[0]))).requireEqual(t, []bool{true, false, false})
		m.requireCounts(t, delay.Counts{Delayed: 2, Taken: 1})
	})
}

func TestMaximumSizeMessagesAreListedAndTakenInSmallBatches(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		payload, ids := strings.Repeat("x", engine.MaxValue), generateNames(strings.Repeat("i", engine.MaxName-8), 3)
		for _, id := range ids {
			newResult(m.queueA.Offer(m.ctx, id, payload, 0, engine.Headers{"k": payload[:engine.MaxHeaders-16]})).requireEqual(t, true)
		}
		require.Equal(t, ids, collectMessageIDs(t, m.queueB.List(m.ctx)))
		taken := newResult(m.queueB.TakeBatch(m.ctx, 3, time.Minute)).requireOK(t)
		require.Less(t, len(taken), 3)
		require.True(t, taken[0].Payload == payload)
	})
}

func TestListRequeueAndPurgeCoverEveryPage(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ids := generateNames("m", scaleSize(engine.MaxBatch)+10)
		m.offerMessages(t, ids[5:], time.Hour)
		m.offerMessages(t, ids[:5], 0)
		require.Equal(t, ids, collectMessageIDs(t, m.queueB.List(m.ctx)))
		for first, err := range m.queueB.List(m.ctx) {
			require.Equal(t, ids[0], newResult(first, err).requireOK(t).ID)
			break
		}

		// Dead letters of this size also span several pages.
		bury := func() {
			for range 3 {
				require.NoError(t, newResult(m.queueB.Take(m.ctx, time.Minute)).requireOK(t).Bury(m.ctx, "large"))
			}
		}
		m.queueB = engine.NewQueue(m.B, "large", engine.String())
		for _, id := range ids[:3] {
			newResult(m.queueB.Offer(m.ctx, id, strings.Repeat("x", 3<<20), 0)).requireEqual(t, true)
		}
		bury()
		newResult(m.queueB.RequeueAll(m.ctx)).requireEqual(t, 3)
		bury()
		newResult(m.queueB.PurgeDead(m.ctx)).requireEqual(t, 3)
		m.requireCounts(t, delay.Counts{})
	})
}

func TestMessageIsDeliveredOnTimeDespiteLargeDelayedBacklog(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessages(t, generateNames("", scaleSize(1_000_000)), 24*time.Hour)
		offerTime := time.Now()
		m.offerMessage(t, "soon", 200*time.Millisecond)
		require.Equal(t, "soon", m.takeMessage(t, time.Minute).ID)
		requireElapsed(t, offerTime, 200*time.Millisecond)
	})
}

func TestBurstOfDueMessagesOmitsCancelledOnesAndDoesNotStarveLocks(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ids := generateNames("m", scaleSize(100_000))
		m.offerMessages(t, ids, time.Second)
		time.Sleep(time.Second)
		var expected, actual []string
		var wg sync.WaitGroup
		for chunk := range slices.Chunk(ids, 500) {
			for group := range slices.Chunk(chunk, 10) {
				expected = append(expected, group[1:]...)
			}
			wg.Go(func() {
				for group := range slices.Chunk(chunk, 10) {
					cancelled, err := m.queueA.Cancel(m.ctx, group[0])
					assert.True(t, cancelled, err)
				}
			})
		}
		require.NoError(t, newResult(m.lockB.Acquire(m.ctx)).requireOK(t).Release())
		wg.Wait()

		for len(actual) < len(expected) {
			taken := newResult(m.queueB.TakeBatch(contextWithTimeout(t, maxLatency), engine.MaxBatch, time.Minute)).requireOK(t)
			for _, d := range taken {
				actual = append(actual, d.ID)
			}
			require.NoError(t, newResult(m.lockA.Acquire(contextWithTimeout(t, maxLatency))).requireOK(t).Release())
			newResult(m.queueB.AckBatch(m.ctx, taken)).requireOK(t)
		}
		require.True(t, slices.Equal(expected, actual))
		m.requireCounts(t, delay.Counts{})
	})
}

func TestDelayedMessageIsDeliveredAfterFullClusterRestart(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		offerTime := time.Now()
		m.offerMessage(t, "a", 15*time.Second)
		m = restart(5 * time.Second)
		require.Equal(t, "a", m.takeMessage(t, time.Minute).Payload)
		requireElapsed(t, offerTime, 15*time.Second)
	})
}
