package bench

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// A sortedSetQueue is a delayed queue on Redis: a sorted set of IDs scored by due time, and a hash
// of payloads. Taking a message makes it due again after visibilityTimeout. To minimize server
// work, it uses the callers' clock and checks no receipts. It is safe for concurrent use.
type sortedSetQueue struct {
	redisClient
	dueKey, payloadKey                 string
	offerScript, takeScript, ackScript scriptFunc
}

func newSortedSetQueue(b *testing.B, r redisClient, prefix string) sortedSetQueue {
	// Disable the listpack encoding, which parses the scores of a small set on every call.
	configSetCommand := r.B().ConfigSet().ParameterValue().
		ParameterValue("zset-max-listpack-entries", "0").
		ParameterValue("hash-max-listpack-entries", "0")
	require.NoError(b, r.Do(b.Context(), configSetCommand.Build()).Error())
	return sortedSetQueue{
		redisClient: r, dueKey: prefix + "due", payloadKey: prefix + "payloads",
		offerScript: r.loadScript(b, 2, `
			local added = 0
			for i = 1, #ARGV, 3 do
				if redis.call('ZADD', KEYS[1], 'NX', ARGV[i], ARGV[i+1]) == 1 then
					added = added + redis.call('HSET', KEYS[2], ARGV[i+1], ARGV[i+2])
				end
			end
			return added`),
		takeScript: r.loadScript(b, 2, `
			local reply = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', '0', ARGV[3])
			local n = #reply
			for i = 1, n do
				redis.call('ZADD', KEYS[1], ARGV[2], reply[i])
				reply[n+i] = redis.call('HGET', KEYS[2], reply[i])
			end
			return reply`),
		ackScript: r.loadScript(b, 2, `
			redis.call('HDEL', KEYS[2], unpack(ARGV))
			return redis.call('ZREM', KEYS[1], unpack(ARGV))`),
	}
}

func (s sortedSetQueue) offer(ctx context.Context, offers ...engine.Offer[string]) error {
	args := append(make([]string, 0, 2+3*len(offers)), s.dueKey, s.payloadKey)
	for _, o := range offers {
		args = append(args, formatScore(o.At), o.ID, o.Payload)
	}
	added, err := s.offerScript(ctx, args...).AsInt64()
	return checkResult(int(added) == len(offers), err, "duplicate message ID")
}

// take returns up to limit messages that are due, without waiting.
func (s sortedSetQueue) take(ctx context.Context, limit int) (ids, payloads []string, err error) {
	now := time.Now()
	reply, err := s.takeScript(ctx, s.dueKey, s.payloadKey, formatScore(now), formatScore(now.Add(visibilityTimeout)), strconv.Itoa(limit)).AsStrSlice()
	return reply[:len(reply)/2], reply[len(reply)/2:], err
}

func (s sortedSetQueue) ack(ctx context.Context, ids []string) error {
	removed, err := s.ackScript(ctx, append([]string{s.dueKey, s.payloadKey}, ids...)...).AsInt64()
	return checkResult(int(removed) == len(ids), err, "an acknowledged message does not exist")
}

// consume takes between one and limit messages, and acknowledges them. The caller must ensure that
// a message is due.
func (s sortedSetQueue) consume(ctx context.Context, limit int) (ids, payloads []string, err error) {
	// take returns nothing if other callers took the due messages after it read the clock.
	for len(ids) == 0 {
		if ids, payloads, err = s.take(ctx, limit); err != nil {
			return nil, nil, err
		}
	}
	return ids, payloads, s.ack(ctx, ids)
}

func (s sortedSetQueue) getLength(b *testing.B) int64 {
	return s.queryInt(b, s.B().Zcard().Key(s.dueKey).Build())
}
