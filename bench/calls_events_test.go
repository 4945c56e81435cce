package bench

import (
	"context"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// A subscriberFunc subscribes until the benchmark ends, and calls onEvent for each event.
type subscriberFunc func(env callEnv, onEvent func())

// sendAndWaitForEvents returns a call that sends an event and then waits for subscriberCount
// deliveries. This backpressure keeps events from being dropped or queued without bound.
func sendAndWaitForEvents(subscriberCount int64, subscribe subscriberFunc, send callFactory) callFactory {
	return func(env callEnv) callFunc {
		var count atomic.Int64
		received := make(chan struct{}, env.callers)
		for range subscriberCount {
			subscribe(env, func() {
				if count.Add(1)%subscriberCount == 0 {
					received <- struct{}{}
				}
			})
		}
		do := send(env)
		return func(ctx context.Context, c *caller) error {
			err := do(ctx, c)
			if err == nil {
				<-received
			}
			return err
		}
	}
}

func newSubscriberFunc[T any](subscribe func(context.Context, callEnv) (*engine.Subscription[T], error)) subscriberFunc {
	return func(env callEnv, onEvent func()) {
		subscription, err := subscribe(env.b.Context(), env)
		require.NoError(env.b, err)
		receiveInBackground(env.b, subscription, func(T) { onEvent() })
	}
}

func (env callEnv) newChannel() engine.Channel[string] {
	return engine.NewChannel(env.getEngine(), env.name, engine.String())
}

func listEventCalls() []callSpec {
	type (
		publications = *engine.Subscription[engine.Publication[string]]
		changes      = *engine.Subscription[engine.Event[string]]
	)
	publish := withHandle(callEnv.newChannel, func(ctx context.Context, channel engine.Channel[string], _ *caller, value string) error {
		return discardResult(channel.Publish(ctx, value))
	})
	subscribe := newSubscriberFunc(func(ctx context.Context, env callEnv) (publications, error) { return env.newChannel().Subscribe(ctx) })
	redisPublish := readCommands("PUBLISH $name $value")
	redisSubscribe := func(env callEnv, onEvent func()) {
		env.redis.subscribe(env.b, env.redis.B().Subscribe().Channel(env.name).Build(), func(string) { onEvent() })
	}
	return []callSpec{
		{name: "Publish-unheard", tenon: publish, redis: redisPublish},
		{name: "Publish,Receive", flags: usesValue, tenon: sendAndWaitForEvents(1, subscribe, publish), redis: sendAndWaitForEvents(1, redisSubscribe, redisPublish)},
		{name: "Publish,Receive-16", tenon: sendAndWaitForEvents(16, subscribe, publish), redis: sendAndWaitForEvents(16, redisSubscribe, redisPublish)},
		{name: "Publish,Receive-pattern",
			tenon: sendAndWaitForEvents(1, newSubscriberFunc(func(ctx context.Context, env callEnv) (publications, error) {
				return engine.SubscribePattern(ctx, env.getEngine(), "*", engine.String())
			}), publish),
			redis: sendAndWaitForEvents(1, func(env callEnv, onEvent func()) {
				env.redis.subscribe(env.b, env.redis.B().Psubscribe().Pattern("*").Build(), func(string) { onEvent() })
			}, redisPublish)},
		// Redis keyspace notifications do not include the value, so the script publishes it.
		{name: "Keys.Set,Listen", flags: usesValue,
			tenon: sendAndWaitForEvents(1, newSubscriberFunc(func(ctx context.Context, env callEnv) (changes, error) {
				return env.newKeys().Listen(ctx, "", engine.Changed)
			}), newKeysDataset().tenon),
			redis: sendAndWaitForEvents(1, redisSubscribe, evalScript(`redis.call('SET', KEYS[1], ARGV[2]) return redis.call('PUBLISH', ARGV[1], ARGV[2])`, "1 $key $name $value"))},
		{name: "Hash.Set,Listen", flags: unsupportedOnRedisPort,
			tenon: sendAndWaitForEvents(1, newSubscriberFunc(func(ctx context.Context, env callEnv) (changes, error) {
				return env.newHash().Listen(ctx, engine.Changed)
			}), newHashFieldsDataset().tenon),
			redis: sendAndWaitForEvents(1, redisSubscribe, evalScript(`redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) return redis.call('PUBLISH', KEYS[1], ARGV[2])`, "1 $name $key $value"))},
	}
}
