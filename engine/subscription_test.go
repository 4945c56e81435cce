package engine_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

type (
	publication = engine.Publication[string]
	subscriber  = *engine.Subscription[publication]
)

func newsChannel(e *engine.Engine) engine.Channel[string] {
	return engine.NewChannel(e, "news", engine.String())
}

// receiveEvent returns the next event of s, with a timeout of maxLatency.
func receiveEvent[T any](t *testing.T, s *engine.Subscription[T]) callResult[T] {
	ctx, cancel := context.WithTimeout(t.Context(), maxLatency)
	defer cancel()
	return newResult(s.Receive(ctx))
}

// requireEvents requires that s receives exactly the given events, in order.
func requireEvents[T any](t *testing.T, s *engine.Subscription[T], events ...T) {
	t.Helper()
	for _, event := range events {
		receiveEvent(t, s).requireEqual(t, event)
	}
	receiveEvent(t, s).requireErrorIs(t, context.DeadlineExceeded)
}

func requirePayloads(t *testing.T, s subscriber, payloads ...string) {
	t.Helper()
	for _, payload := range payloads {
		receiveEvent(t, s).requireEqual(t, publication{Channel: "news", Payload: payload})
	}
}

func requireGap(t *testing.T, err error, missed int) {
	t.Helper()
	require.ErrorIs(t, err, engine.ErrGap)
	require.Equal(t, &engine.GapError{Missed: missed}, err)
}

func publishAll(t *testing.T, e *engine.Engine, payloads ...string) {
	for _, payload := range payloads {
		_, err := newsChannel(e).Publish(t.Context(), payload)
		assert.NoError(t, err)
	}
}

func TestPublicationReachesChannelAndPatternSubscribers(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(newsChannel(m.A).Publish(m.ctx, "too early")).requireEqual(t, 0)
		ctx, cancel := context.WithCancel(m.ctx)
		byName := newResult(newsChannel(m.B).Subscribe(ctx)).requireOK(t)
		byPattern := newResult(engine.SubscribePattern(ctx, m.B, "n[a-e]?s*", engine.String())).requireOK(t)
		cancel()
		newResult(newsChannel(m.A).Publish(m.ctx, "a")).requireEqual(t, 2)
		newResult(engine.NewChannel(m.A, "news.sport", engine.String()).Publish(m.ctx, "")).requireEqual(t, 1)
		newResult(engine.NewChannel(m.A, "nows", engine.String()).Publish(m.ctx, "c")).requireEqual(t, 0)
		requireEvents(t, byName, publication{Channel: "news", Payload: "a"})
		requireEvents(t, byPattern, publication{Channel: "news", Payload: "a"}, publication{Channel: "news.sport"})

		newResult(newsChannel(m.A).Publish(m.ctx, "unread")).requireEqual(t, 2)
		time.Sleep(maxLatency)
		for range 2 {
			require.NoError(t, byName.Close())
			receiveEvent(t, byName).requireErrorIs(t, engine.ErrClosed)
		}
		newResult(newsChannel(m.A).Publish(m.ctx, "d")).requireEqual(t, 1)
		require.NoError(t, m.B.Close())
		receiveEvent(t, byPattern).requireErrorIs(t, engine.ErrClosed)
		require.NoError(t, byPattern.Close())
	})
}

func TestAllSubscribersSeeTheSameOrder(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := newResult(newsChannel(m.A).Subscribe(m.ctx)).requireOK(t), newResult(engine.SubscribePattern(m.ctx, m.B, "*", engine.String())).requireOK(t)
		all := generateNames("m", 100)
		var wg sync.WaitGroup
		for i, e := range []*engine.Engine{m.A, m.B, m.A, m.B} {
			wg.Go(func() { publishAll(t, e, all[25*i:][:25]...) })
		}
		var order []string
		for range all {
			order = append(order, newResult(a.Receive(contextWithTimeout(t, time.Second))).requireOK(t).Payload)
		}
		wg.Wait()
		require.ElementsMatch(t, all, order)
		requirePayloads(t, b, order...)
	})
}

func TestEachEventGoesToOneCallerOfReceive(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		s, sent := newResult(newsChannel(m.B).Subscribe(m.ctx)).requireOK(t), generateNames("m", 5)
		var callers []asyncCall[publication]
		for range sent {
			callers = append(callers, startCall(func() (publication, error) { return s.Receive(m.ctx) }))
		}
		require.NoError(t, m.commitTx(func(tx *engine.Tx) {
			for _, payload := range sent {
				newsChannel(m.A).In(tx).Publish(payload)
			}
		}))
		var received []string
		for _, caller := range callers {
			received = append(received, caller.waitForResult(t, maxLatency).requireOK(t).Payload)
		}
		require.ElementsMatch(t, sent, received)
	})
}

func TestClosingSubscriptionOrEngineUnblocksEveryReceive(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, closeFunc := range []func(subscriber) error{subscriber.Close, func(subscriber) error { return m.B.Close() }} {
			s := newResult(newsChannel(m.B).Subscribe(m.ctx)).requireOK(t)
			var callers []asyncCall[publication]
			for _, ctx := range []context.Context{m.ctx, context.Background(), m.ctx, context.Background()} {
				callers = append(callers, startCall(func() (publication, error) { return s.Receive(ctx) }))
			}
			requireEvents(t, s) // its timeout gives every caller time to block
			require.NoError(t, closeFunc(s))
			for _, caller := range callers {
				caller.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrClosed)
			}
		}
	})
}

func TestChannelDeliversAgainAfterLastSubscriberCloses(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, payload := range generateNames("m", 2) {
			newResult(newsChannel(m.A).Publish(m.ctx, "undelivered")).requireEqual(t, 0)
			s := newResult(newsChannel(m.B).Subscribe(m.ctx)).requireOK(t)
			newResult(newsChannel(m.A).Publish(m.ctx, "first")).requireEqual(t, 1)
			newResult(engine.NewChannel(m.A, "other", engine.String()).Publish(m.ctx, "undelivered")).requireEqual(t, 0)
			newResult(newsChannel(m.A).Publish(m.ctx, payload)).requireEqual(t, 1)
			requirePayloads(t, s, "first", payload)
			require.NoError(t, s.Close())
			require.EqualError(t, receiveEvent(t, s).err, "tenon: the subscription is closed")
		}
	})
}

func TestReceiveKeepsEventOnExpiredContextAndContinuesAfterCodecError(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		s := newResult(engine.NewChannel(m.B, "news", engine.JSON[int]()).Subscribe(m.ctx)).requireOK(t)
		publishAll(t, m.A, "text", "7")
		expiredCtx := contextWithTimeout(t, maxLatency)
		<-expiredCtx.Done()
		newResult(s.Receive(expiredCtx)).requireErrorIs(t, context.DeadlineExceeded)
		receiveEvent(t, s).requireErrorIs(t, engine.ErrCodec)
		require.Equal(t, 7, receiveEvent(t, s).requireOK(t).Payload)
	})
}

func TestSlowSubscriberBlocksNoOthersAndReceivesExactGap(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		sent := generateNames("m", 20)
		buffer := engine.Buffer(3 * (64 + len("news") + len(sent[0])))
		slow, fast := newResult(newsChannel(m.B).Subscribe(m.ctx, buffer)).requireOK(t), newResult(newsChannel(m.B).Subscribe(m.ctx)).requireOK(t)
		publishAll(t, m.A, sent[:10]...)
		requirePayloads(t, fast, sent[:10]...)
		requirePayloads(t, slow, sent[0])
		publishAll(t, m.A, sent[10:]...)
		requirePayloads(t, fast, sent[10:]...)
		requirePayloads(t, slow, sent[1:3]...)
		requireGap(t, receiveEvent(t, slow).err, 7)
		requirePayloads(t, slow, sent[10])
		requireGap(t, receiveEvent(t, slow).err, 9)

		oversized := strings.Repeat("x", 1000)
		publishAll(t, m.A, oversized)
		requirePayloads(t, slow, oversized)
	})
}

func TestPublicationsAndEventsAreDeliveredOnlyOnCommit(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		s, changes := newResult(newsChannel(m.B).Subscribe(m.ctx)).requireOK(t), newResult(m.keysB.Listen(m.ctx, "", engine.AnyChange)).requireOK(t)
		var receivers engine.Result[int64]
		steps := func(tx *engine.Tx) {
			receivers = newsChannel(m.A).In(tx).Publish("sold")
			m.keysA.In(tx).Set("k", "v", engine.Forever)
			newOptional(m.keysA.In(tx).Get(m.ctx, "k")).requireEqual(t, "v")
		}
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
			steps(tx)
			m.keysA.In(tx).RequireAbsent("k")
		}), engine.ErrRefused)
		require.NoError(t, m.commitTx(steps))
		require.EqualValues(t, 1, receivers.Value())
		requireEvents(t, s, publication{Channel: "news", Payload: "sold"})
		requireEvents(t, changes, event{Change: engine.Changed, Key: "k", Value: "v"})
	})
}

func TestSubscriptionsKeepOrderAcrossLeaderFailure(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		subscribers, sent := make([]subscriber, scaleSize(1000)), generateNames("m", 15)
		var wg sync.WaitGroup
		for i := range subscribers {
			wg.Go(func() {
				var err error
				subscribers[i], err = newsChannel(m.A).Subscribe(m.ctx)
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		publishAll(t, m.B, sent[:5]...)
		callWithLostReply(t, m, func() (int64, error) { return newsChannel(m.A).Publish(m.ctx, sent[5]) }, func() {
			publishAll(t, m.B, sent[6:10]...)
		}).requireEqual(t, int64(len(subscribers)))
		publishAll(t, m.B, sent[10:]...)
		for _, s := range subscribers {
			requirePayloads(t, s, sent...)
		}
		requireEvents(t, subscribers[0])
	})
}

func TestReconnectedSubscriberReceivesGapWithoutLaterEvent(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		s := newResult(newsChannel(m.A).Subscribe(m.ctx)).requireOK(t)
		m.Cluster.Net.Isolate(m.hostA)
		m.Cluster.Net.Reset(m.hostA)
		publishAll(t, m.B, "a", "b", strings.Repeat("x", engine.MaxValue)) // exceeds a node's event history
		m.Cluster.Net.Heal()
		requireGap(t, newResult(s.Receive(contextWithTimeout(t, sessionTimeout))).err, 3)
		publishAll(t, m.B, "c")
		requirePayloads(t, s, "c")
	})
}

func TestSubscriptionSurvivesSessionExpiryAndReportsGap(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		s, closed := newResult(newsChannel(m.A).Subscribe(m.ctx)).requireOK(t), newResult(newsChannel(m.A).Subscribe(m.ctx)).requireOK(t)
		publishAll(t, m.B, "before")
		requirePayloads(t, s, "before")
		m.Cluster.Net.Isolate(m.hostA)
		time.Sleep(sessionTimeout + time.Second)
		newResult(newsChannel(m.B).Publish(m.ctx, "missed")).requireEqual(t, 0)
		startFunc(closed.Close).waitForResult(t, maxLatency).requireOK(t)
		m.Cluster.Net.Heal()
		requireGap(t, newResult(s.Receive(contextWithTimeout(t, sessionTimeout))).err, 0)
		time.Sleep(maxLatency)
		newResult(newsChannel(m.B).Publish(m.ctx, "after")).requireEqual(t, 1)
		requireEvents(t, s, publication{Channel: "news", Payload: "after"})
	})
}
