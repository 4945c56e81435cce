package bench

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

const (
	initialStock = 1 << 40
	orderTimeout = time.Hour
)

// A flashSaleService sells one item. It is safe for concurrent use.
type flashSaleService struct {
	// buy atomically decrements the stock, stores the order and schedules its timeout.
	buy func(ctx context.Context, id, order string) error
	// readTotals returns the remaining stock and the number of scheduled timeouts.
	readTotals func() (stock, timeouts int64)
	// readOrder returns a stored order.
	readOrder func(id string) string
}

// BenchmarkOneItem has all callers buy the same item.
func BenchmarkOneItem(b *testing.B) {
	order := strings.Repeat("o", payloadBytes)
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, s flashSaleService) workload {
			l := newLoadGenerator(b, callers, func(caller int) operation {
				ids := newIDGenerator(caller)
				return func(ctx context.Context) error { return s.buy(ctx, ids.next(), order) }
			})
			return workload{l.runRound, func() {
				stock, timeouts := s.readTotals()
				require.Equal(b, initialStock-l.totalOps, stock)
				require.Equal(b, l.totalOps, timeouts)
				for caller := range callers {
					ids := newIDGenerator(caller)
					require.Equal(b, order, s.readOrder(ids.next()))
				}
			}}
		}, listTenonSystems(newTenonFlashSaleService), listRedisSystems(callers, newRedisFlashSaleService))
	})
}

func newTenonFlashSaleService(b *testing.B, t tenonInstance) flashSaleService {
	stock := t.Counter("stock")
	orders := engine.NewKeys(t.Engine, engine.String())
	timeouts := engine.NewQueue(t.Engine, "timeouts", engine.String())
	require.NoError(b, stock.Set(b.Context(), initialStock))
	return flashSaleService{
		buy: func(ctx context.Context, id, order string) error {
			tx := t.Begin()
			stock.In(tx).Subtract(1)
			orders.In(tx).Set(id, order, engine.Forever)
			timeouts.In(tx).Offer(id, "", orderTimeout)
			return tx.Commit(ctx)
		},
		readTotals: func() (int64, int64) {
			remaining, err := stock.Get(b.Context())
			require.NoError(b, err)
			return remaining, getTenonQueueLength(b, timeouts)
		},
		readOrder: func(id string) string {
			order, _, err := orders.Get(b.Context(), id)
			require.NoError(b, err)
			return order
		},
	}
}

func newRedisFlashSaleService(b *testing.B, r redisClient) flashSaleService {
	buy := r.loadScript(b, 3, `
		if redis.call('DECR', KEYS[1]) < 0 then
			redis.call('INCR', KEYS[1])
			return 0
		end
		redis.call('SET', KEYS[2], ARGV[1])
		return redis.call('ZADD', KEYS[3], ARGV[2], KEYS[2])`)
	r.queryInt(b, r.B().Incrby().Key("stock").Increment(initialStock).Build())
	return flashSaleService{
		buy: func(ctx context.Context, id, order string) error {
			return checkReplyIsOne(buy(ctx, "stock", id, "timeouts", order, formatScore(time.Now().Add(orderTimeout))), "sold out")
		},
		readTotals: func() (int64, int64) {
			return r.queryInt(b, r.B().Get().Key("stock").Build()), r.queryInt(b, r.B().Zcard().Key("timeouts").Build())
		},
		readOrder: func(id string) string {
			order, err := r.Do(b.Context(), r.B().Get().Key(id).Build()).ToString()
			require.NoError(b, err)
			return order
		},
	}
}

// formatScore formats t as a sorted set score, in microseconds.
func formatScore(t time.Time) string { return strconv.FormatInt(t.UnixMicro(), 10) }
