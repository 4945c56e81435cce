package bench

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

type textQueue = engine.Queue[string]

func (env callEnv) newQueue() textQueue {
	return engine.NewQueue(env.getEngine(), env.name, engine.String())
}
func (env callEnv) newRedisQueue() sortedSetQueue {
	return newSortedSetQueue(env.b, env.redis, env.name)
}

func newPendingMessagesDataset() *callSpec {
	return &callSpec{name: "pending", port: writeCommands("DELAY.OFFER $name $key 3600000 $value"),
		redis: withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, c *caller, value string) error {
			return s.offer(ctx, engine.Offer[string]{ID: c.nextKey(), Payload: value, At: time.Now().Add(time.Hour)})
		}),
		tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, c *caller, value string) error {
			return checkTrue(q.Offer(ctx, c.nextKey(), value, time.Hour))
		})}
}

func listQueueCalls() []callSpec {
	pending := newPendingMessagesDataset()
	return []callSpec{
		{name: "Queue.Offer,Take,Ack", flags: usesValue | dependsOnDataSize, dataset: pending, tenon: withHandle(callEnv.newQueue, offerTakeAck), redis: offerTakeAckOnRedis(1), port: offerTakeAckOnPort},
		{name: "Queue.Offer,Take,Ack-100", flags: dependsOnDataSize | unsupportedOnRedisPort, dataset: pending, tenon: withHandle(callEnv.newQueue, offerTakeAckBatch), redis: offerTakeAckOnRedis(batchSize)},
		{name: "Queue.Offer,Cancel", flags: dependsOnDataSize, dataset: pending, port: writeCommands("DELAY.OFFER $name $id 3600000 $value", "DELAY.CANCEL $name $id"),
			redis: withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, c *caller, value string) error {
				id := c.ids.next()
				if err := s.offer(ctx, engine.Offer[string]{ID: id, Payload: value, At: time.Now().Add(time.Hour)}); err != nil {
					return err
				}
				return s.ack(ctx, []string{id})
			}),
			tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, c *caller, value string) error {
				id := c.ids.next()
				if err := checkTrue(q.Offer(ctx, id, value, time.Hour)); err != nil {
					return err
				}
				return checkTrue(q.Cancel(ctx, id))
			})},
		{name: "Queue.Reschedule", flags: dependsOnDataSize | unsupportedOnRedisPort, dataset: pending,
			redis: withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, c *caller, _ string) error {
				return s.write(ctx, s.B().Arbitrary("ZADD", s.dueKey, "XX", formatScore(time.Now().Add(time.Hour)), c.nextKey()).Build()).Error()
			}),
			tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, c *caller, _ string) error {
				return checkTrue(q.Reschedule(ctx, c.nextKey(), time.Hour))
			})},
		{name: "Queue.Lookup", flags: dependsOnDataSize | unsupportedOnRedisPort | zeroAlloc, dataset: pending,
			redis: withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, c *caller, _ string) error {
				id := c.nextKey()
				return s.DoMulti(ctx, s.B().Zscore().Key(s.dueKey).Member(id).Build(), s.B().Hget().Key(s.payloadKey).Field(id).Build())[1].Error()
			}),
			tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, c *caller, _ string) error {
				return checkFound(q.Lookup(ctx, c.nextKey()))
			})},
		{name: "Queue.Counts", flags: dependsOnDataSize | singleCaller | unsupportedOnRedisPort, dataset: pending,
			redis: withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, _ *caller, _ string) error {
				return s.Do(ctx, s.B().Zcount().Key(s.dueKey).Min(formatScore(time.Now())).Max("+inf").Build()).Error()
			}),
			tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, _ *caller, _ string) error { return discardResult(q.Counts(ctx)) }),
			verify: func(env callEnv, _ *caller) {
				if env.redis.Client == nil {
					require.EqualValues(env.b, env.inputs.entries, getTenonQueueLength(env.b, env.newQueue()))
				}
			}},
		{name: "Queue.List-100", flags: dependsOnDataSize | singleCaller | unsupportedOnRedisPort, dataset: pending,
			redis: func(env callEnv) callFunc {
				return readCommands("HSCAN " + env.newRedisQueue().payloadKey + " 0 COUNT 100")(env)
			},
			tenon: withHandle(callEnv.newQueue, func(ctx context.Context, q textQueue, _ *caller, _ string) error { return readFirstBatch(q.List(ctx)) })},
		{name: "Queue.Extend,Retry,Bury,Requeue", tenon: withHandle(callEnv.newQueue, runFailurePaths)},
		{name: "Queue.Offer,Work", flags: unsupportedOnRedisPort, tenon: newOfferWorkCall, redis: offerTakeAckOnRedis(1)},
	}
}

func offerTakeAck(ctx context.Context, q textQueue, c *caller, value string) error {
	if err := checkTrue(q.Offer(ctx, c.ids.next(), value, 0)); err != nil {
		return err
	}
	return takeAndHandle(ctx, q, func(d engine.Delivery[string]) error { return d.Ack(ctx) })
}

// takeAndHandle takes a message, which may be another caller's, and passes it to handle.
func takeAndHandle(ctx context.Context, q textQueue, handle func(engine.Delivery[string]) error) error {
	d, err := q.Take(ctx, visibilityTimeout)
	if err != nil {
		return err
	}
	return handle(d)
}

// runFailurePaths extends, retries, buries, requeues and acknowledges a message, in nine calls.
func runFailurePaths(ctx context.Context, q textQueue, c *caller, value string) error {
	err := checkTrue(q.Offer(ctx, c.ids.next(), value, 0))
	for _, handle := range []func(engine.Delivery[string]) error{
		func(d engine.Delivery[string]) error { return errors.Join(d.Extend(ctx, time.Hour), d.Retry(ctx, 0)) },
		func(d engine.Delivery[string]) error {
			return errors.Join(d.Bury(ctx, "failed"), checkTrue(q.Requeue(ctx, d.ID)))
		},
		func(d engine.Delivery[string]) error { return d.Ack(ctx) },
	} {
		if err == nil {
			err = takeAndHandle(ctx, q, handle)
		}
	}
	return err
}

// makeOffers returns n new messages that are due at the time at, or immediately if at is zero.
func (c *caller) makeOffers(n int, payload string, at time.Time) []engine.Offer[string] {
	offers := make([]engine.Offer[string], n)
	for i := range offers {
		offers[i] = engine.Offer[string]{ID: c.ids.next(), Payload: payload, At: at}
	}
	return offers
}

func offerTakeAckBatch(ctx context.Context, q textQueue, c *caller, value string) error {
	_, err := q.OfferBatch(ctx, c.makeOffers(batchSize, value, time.Time{}))
	for remaining := batchSize; remaining > 0 && err == nil; {
		var deliveries []engine.Delivery[string]
		if deliveries, err = q.TakeBatch(ctx, remaining, visibilityTimeout); err == nil {
			_, err = q.AckBatch(ctx, deliveries)
		}
		remaining -= len(deliveries)
	}
	return err
}

func offerTakeAckOnRedis(n int) callFactory {
	return withHandle(callEnv.newRedisQueue, func(ctx context.Context, s sortedSetQueue, c *caller, value string) error {
		err := s.offer(ctx, c.makeOffers(n, value, time.Now())...)
		for remaining := n; remaining > 0 && err == nil; {
			var ids []string
			ids, _, err = s.consume(ctx, remaining)
			remaining -= len(ids)
		}
		return err
	})
}

func offerTakeAckOnPort(env callEnv) callFunc {
	offer := writeCommands("DELAY.OFFER $name $id 0 $value")(env)
	return func(ctx context.Context, c *caller) error {
		if err := offer(ctx, c); err != nil {
			return err
		}
		delivery, err := env.redis.Do(ctx, env.redis.B().Arbitrary("DELAY.TAKE", env.name, "300000").Build()).ToArray()
		if err != nil {
			return err
		}
		receipt, err := delivery[2].AsInt64()
		if err != nil {
			return err
		}
		return checkReplyIsOne(env.redis.Do(ctx, env.redis.B().Arbitrary("DELAY.ACK", env.name, strconv.FormatInt(receipt, 10)).Build()), "stale receipt")
	}
}

// newOfferWorkCall offers a message, and waits until the worker pool has handled one.
func newOfferWorkCall(env callEnv) callFunc {
	q, handled := env.newQueue(), make(chan struct{}, env.callers)
	var pool errgroup.Group
	pool.Go(func() error {
		return q.Work(env.b.Context(), engine.Worker[string]{Concurrency: env.callers, Handler: func(context.Context, engine.Delivery[string]) error {
			handled <- struct{}{}
			return nil
		}})
	})
	env.b.Cleanup(func() { waitForGroup(env.b, &pool) })
	return func(ctx context.Context, c *caller) error {
		err := checkTrue(q.Offer(ctx, c.ids.next(), c.value, 0))
		if err == nil {
			<-handled
		}
		return err
	}
}
