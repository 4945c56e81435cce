package bench

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

// Credit-based flow control: a publisher acquires a credit for messagesPerCredit messages, and the
// subscriber releases it. No system can gain throughput by dropping messages or queueing them
// without bound.
const (
	messagesPerCredit = 256
	maxCredits        = 4 * defaultCallers
)

// A channel is a pub/sub channel with one subscriber. publish is safe for concurrent use.
type channel struct {
	subscribe func(onEvent func(payload string)) // until the benchmark ends
	publish   func(ctx context.Context, payload string) (receivers int64, err error)
}

// BenchmarkPublish sends 64-byte messages to one subscriber, which must receive all of them.
func BenchmarkPublish(b *testing.B) {
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, newPublishWorkload, listSingleNodeTenonSystems(newTenonChannel), listSingleNodeRedisSystems(callers, newRedisChannel))
	})
}

func newPublishWorkload(b *testing.B, c channel) workload {
	message := strings.Repeat("m", 64)
	creditsInUse := make(chan struct{}, maxCredits)
	// The subscriber increments this for each message, so it is padded against false sharing.
	received := new(struct {
		atomic.Int64
		_ [120]byte
	})
	c.subscribe(func(payload string) {
		if payload == message && received.Add(1)%messagesPerCredit == 0 {
			<-creditsInUse
		}
	})
	l := newLoadGenerator(b, defaultCallers, func(int) operation {
		credit := 0
		return func(ctx context.Context) error {
			if credit == 0 {
				creditsInUse <- struct{}{}
				credit = messagesPerCredit
			}
			credit--
			receivers, err := c.publish(ctx, message)
			return checkResult(receivers == 1, err, "the receiver count is not 1")
		}
	})
	return workload{runRound: func() roundMetrics {
		metrics := l.runRound()
		waitUntil(b, "the subscriber", func() error {
			return checkResult(received.Load() == l.totalOps, nil, "the received count differs from the published count")
		})
		return metrics
	}}
}

func newTenonChannel(b *testing.B, t tenonInstance) channel {
	c := engine.NewChannel(t.Engine, "channel", engine.String())
	return channel{
		subscribe: func(onEvent func(string)) {
			subscription, err := c.Subscribe(b.Context())
			require.NoError(b, err)
			receiveInBackground(b, subscription, func(p engine.Publication[string]) { onEvent(p.Payload) })
		},
		publish: c.Publish,
	}
}

// receiveInBackground calls onEvent for each event of subscription, and closes subscription when b
// ends.
func receiveInBackground[T any](b *testing.B, subscription *engine.Subscription[T], onEvent func(T)) {
	var group errgroup.Group
	group.Go(func() error {
		for {
			event, err := subscription.Receive(context.Background())
			if err != nil {
				return checkResult(errors.Is(err, engine.ErrClosed), nil, err.Error())
			}
			onEvent(event)
		}
	})
	b.Cleanup(func() {
		require.NoError(b, subscription.Close())
		waitForGroup(b, &group)
	})
}

// subscribe sends command on a dedicated connection, and calls onEvent for each message until b
// ends.
func (r redisClient) subscribe(b *testing.B, command rueidis.Completed, onEvent func(payload string)) {
	subscriber, _ := r.Dedicate()
	b.Cleanup(subscriber.Close)
	subscriber.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { onEvent(m.Message) }})
	require.NoError(b, subscriber.Do(b.Context(), command).Error())
}

func newRedisChannel(b *testing.B, r redisClient) channel {
	return channel{
		subscribe: func(onEvent func(string)) { r.subscribe(b, r.B().Subscribe().Channel("channel").Build(), onEvent) },
		publish: func(ctx context.Context, payload string) (int64, error) {
			return r.Do(ctx, r.B().Publish().Channel("channel").Message(payload).Build()).AsInt64()
		},
	}
}
