package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

const (
	backlogBatchSize = 1000 // maximum messages per offer or take
	pollInterval     = 10 * time.Millisecond

	tickInterval  = 100 * time.Millisecond
	probesPerTick = 200
	probeDelay    = 500 * time.Millisecond // delay from a probe's offer to its due time
)

// A backlogQueue is a delayed queue with one consumer.
type backlogQueue struct {
	offer func(context.Context, ...engine.Offer[string]) error
	// take blocks until messages are due, and returns their payloads and a function that
	// acknowledges them.
	take   func(context.Context) (payloads []string, ack func() error, err error)
	length func() int64
	// memoryBytes returns the memory usage of a process that holds one replica of the queue.
	memoryBytes func() int64
}

// BenchmarkBacklog offers a million messages that are due in one to two hours, and records the
// memory per message. It then offers 2,000 probe messages per second and records their delivery
// lateness.
func BenchmarkBacklog(b *testing.B) {
	pending := getLargeEntryCount()
	b.Run(fmt.Sprint("pending=", pending), func(b *testing.B) {
		compareSystems(b, func(b *testing.B, q backlogQueue) workload {
			before := q.memoryBytes()
			ids := newIDGenerator(0)
			for range pending / backlogBatchSize {
				offers := makeSpacedOffers(&ids, backlogBatchSize, time.Now().Add(time.Hour), time.Hour)
				runConcurrently(b, 1, func(int) error { return q.offer(b.Context(), offers...) })
			}
			after := waitForStableMemory(q.memoryBytes)

			return workload{
				runRound: func() roundMetrics {
					return roundMetrics{"p99-ms": toMilliseconds(computeP99(measureLateness(b, q))), "B/msg": float64(after-before) / float64(pending)}
				},
				verify: func() { require.EqualValues(b, pending, q.length()) },
			}
		}, listTenonSystems(newTenonBacklog), listRedisSystems(1, newRedisBacklog))
	})
}

// makeSpacedOffers returns n messages with due times evenly spaced in [from, from+span). Each
// payload encodes its message's due time.
func makeSpacedOffers(ids *idGenerator, n int, from time.Time, span time.Duration) []engine.Offer[string] {
	offers := make([]engine.Offer[string], n)
	for i := range offers {
		due := from.Add(span * time.Duration(i) / time.Duration(n))
		offers[i] = engine.Offer[string]{ID: ids.next(), At: due, Payload: fmt.Sprintf("%0*d", payloadBytes, due.UnixMicro())}
	}
	return offers
}

// waitForStableMemory polls memory until it stops decreasing, as it does after a snapshot
// completes, and returns the final value.
func waitForStableMemory(memory func() int64) int64 {
	for last := memory(); ; {
		time.Sleep(time.Duration(selectSize(5, 1)) * tickInterval)
		now := memory()
		if now > last-last/100 {
			return min(now, last)
		}
		last = now
	}
}

// measureLateness offers probe messages for one measurement window, and returns the time from each
// message's due time to its delivery.
func measureLateness(b *testing.B, q backlogQueue) (lateness []time.Duration) {
	ctx := context.WithoutCancel(b.Context())
	const last = "last" // payload of the sentinel message, which is due after all probes
	var group errgroup.Group
	group.Go(func() error {
		for {
			payloads, ack, err := q.take(ctx)
			if err != nil {
				return err
			}
			now := time.Now()
			group.Go(ack) // A synchronous ack would delay the next messages.
			for _, payload := range payloads {
				if payload == last {
					return nil
				}
				due, err := strconv.ParseInt(payload, 10, 64)
				if err != nil {
					return err
				}
				lateness = append(lateness, now.Sub(time.UnixMicro(due)))
			}
		}
	})

	ids := newIDGenerator(1)
	next := time.Now()
	ticks := int(max(settings.window/tickInterval, 1))
	for range ticks {
		require.NoError(b, q.offer(ctx, makeSpacedOffers(&ids, probesPerTick, next.Add(probeDelay), tickInterval)...))
		next = next.Add(tickInterval)
		time.Sleep(time.Until(next))
	}
	require.NoError(b, q.offer(ctx, engine.Offer[string]{ID: last, Payload: last, At: next.Add(probeDelay + tickInterval)}))
	waitForGroup(b, &group)
	require.Len(b, lateness, ticks*probesPerTick)
	return lateness
}

func newTenonBacklog(b *testing.B, t tenonInstance) backlogQueue {
	q := engine.NewQueue(t.Engine, "backlog", engine.String())
	return backlogQueue{
		offer: func(ctx context.Context, offers ...engine.Offer[string]) error {
			added, err := q.OfferBatch(ctx, offers)
			return checkResult(!slices.Contains(added, false), err, "duplicate message ID")
		},
		take: func(ctx context.Context) (payloads []string, ack func() error, err error) {
			deliveries, err := q.TakeBatch(ctx, backlogBatchSize, visibilityTimeout)
			for _, d := range deliveries {
				payloads = append(payloads, d.Payload)
			}
			return payloads, func() error {
				acked, err := q.AckBatch(ctx, deliveries)
				return checkResult(!slices.Contains(acked, false), err, "stale receipt")
			}, err
		},
		length:      func() int64 { return getTenonQueueLength(b, q) },
		memoryBytes: t.heapBytes,
	}
}

func newRedisBacklog(b *testing.B, r redisClient) backlogQueue {
	q := newSortedSetQueue(b, r, "")
	polls := time.Tick(pollInterval)
	return backlogQueue{
		offer: q.offer,
		take: func(ctx context.Context) ([]string, func() error, error) {
			for {
				<-polls
				if ids, payloads, err := q.take(ctx, backlogBatchSize); err != nil || len(ids) > 0 {
					return payloads, func() error { return q.ack(ctx, ids) }, err
				}
			}
		},
		length:      func() int64 { return q.getLength(b) },
		memoryBytes: func() int64 { return r.getUsedMemory(b) },
	}
}
