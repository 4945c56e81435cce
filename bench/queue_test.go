package bench

import (
	"context"
	"hash/maphash"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

const (
	payloadBytes      = 64
	visibilityTimeout = 5 * time.Minute
)

// A queue holds messages that are due immediately. It is safe for concurrent use.
type queue struct {
	offer func(ctx context.Context, id, payload string) error
	// consume takes a message and acknowledges it.
	consume func(ctx context.Context) (id, payload string, err error)
	// length counts the messages that have not been acknowledged.
	length func() int64
}

// BenchmarkQueue has each caller offer a message, then take one, which may be
// another caller's, and acknowledge it.
func BenchmarkQueue(b *testing.B) {
	payload := strings.Repeat("p", payloadBytes)
	seed := maphash.MakeSeed()
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, q queue) workload {
			// Per caller, the sum of offered ID hashes minus consumed ID hashes, padded to a cache
			// line.
			checksums := make([][8]uint64, callers)
			l := newLoadGenerator(b, callers, func(caller int) operation {
				ids := newIDGenerator(caller)
				return func(ctx context.Context) error {
					offered := ids.next()
					if err := q.offer(ctx, offered, payload); err != nil {
						return err
					}
					taken, actual, err := q.consume(ctx)
					checksums[caller][0] += maphash.String(seed, offered) - maphash.String(seed, taken)
					return checkResult(actual == payload, err, "the payload changed")
				}
			})
			return workload{l.runRound, func() {
				var checksum uint64
				for _, callerBalance := range checksums {
					checksum += callerBalance[0]
				}
				require.Zero(b, checksum, "a message was lost or delivered twice")
				require.Zero(b, q.length())
			}}
		}, listTenonSystems(newTenonQueue), listRedisSystems(callers, newRedisQueue), []system[queue]{
			{rabbitQuorum, func(b *testing.B) queue { return newRabbitQueue(b, 3, "quorum") }},
			{rabbitClassic, func(b *testing.B) queue { return newRabbitQueue(b, 1, "classic") }},
		})
	})
}

func newTenonQueue(b *testing.B, t tenonInstance) queue {
	q := engine.NewQueue(t.Engine, "queue", engine.String())
	return queue{
		offer: func(ctx context.Context, id, payload string) error {
			added, err := q.Offer(ctx, id, payload, 0)
			return checkResult(added, err, "duplicate message ID")
		},
		consume: func(ctx context.Context) (string, string, error) {
			d, err := q.Take(ctx, visibilityTimeout)
			if err != nil {
				return "", "", err
			}
			return d.ID, d.Payload, d.Ack(ctx)
		},
		length: func() int64 { return getTenonQueueLength(b, q) },
	}
}

func getTenonQueueLength(b *testing.B, q engine.Queue[string]) int64 {
	counts, err := q.Counts(b.Context())
	require.NoError(b, err)
	return int64(counts.Delayed + counts.Ready + counts.Taken + counts.Dead)
}

func newRedisQueue(b *testing.B, r redisClient) queue {
	q := newSortedSetQueue(b, r, "")
	return queue{
		offer: func(ctx context.Context, id, payload string) error {
			return q.offer(ctx, engine.Offer[string]{ID: id, Payload: payload, At: time.Now()})
		},
		consume: func(ctx context.Context) (string, string, error) {
			ids, payloads, err := q.consume(ctx, 1)
			if err != nil {
				return "", "", err
			}
			return ids[0], payloads[0], nil
		},
		length: func() int64 { return q.getLength(b) },
	}
}
