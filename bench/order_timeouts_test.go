package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

// An orderService accepts orders, and cancels those that are not paid before their timeout. Each
// operation is atomic. It is safe for concurrent use.
type orderService struct {
	// placeOrder decrements the stock, stores the order and schedules its timeout.
	placeOrder func(ctx context.Context, id string, timeout time.Duration) error
	// payOrder marks the order as paid and cancels its timeout, unless the order is already
	// cancelled.
	payOrder func(ctx context.Context, id string) (paid bool, err error)
	// cancelExpired cancels orders as they time out and restores their stock, until ctx is done.
	cancelExpired func(ctx context.Context) error
	readTotals    func() (stock, timeouts int64)
}

// BenchmarkOrders places 10,000 orders with timeouts of 10, 20 and 30 ms, and pays every second
// one. A round ends when the stock of all unpaid orders is restored.
func BenchmarkOrders(b *testing.B) {
	orders := selectSize(10_000, 500)
	compareSystems(b, func(b *testing.B, service orderService) workload {
		var paid, roundCount atomic.Int64
		return workload{runRound: func() roundMetrics {
			var buyers, canceller errgroup.Group
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			canceller.Go(func() error { return service.cancelExpired(ctx) })
			start, round := time.Now(), int(roundCount.Add(1))
			for buyer := range defaultCallers {
				buyers.Go(func() error {
					return service.runBuyer(newIDGenerator(round*defaultCallers+buyer), orders/defaultCallers, &paid)
				})
			}
			waitForGroup(b, &buyers)
			waitUntil(b, "the timeouts", func() error {
				stock, timeouts := service.readTotals()
				return checkResult(timeouts == 0 && stock == initialStock-paid.Load(), nil, "timeouts are pending, or the stock does not match the paid orders")
			})
			elapsed := time.Since(start)
			stop()
			waitForGroup(b, &canceller)
			return roundMetrics{"ms": toMilliseconds(elapsed)}
		}}
	}, listTenonSystems(newTenonOrderService), filterSystems(listRedisSystems(defaultCallers, newRedisOrderService), redisDefault, redisSynced, redisGroupCommit))
}

// runBuyer places one buyer's orders, and pays every second one.
func (service orderService) runBuyer(ids idGenerator, orders int, paid *atomic.Int64) error {
	ctx := context.Background()
	for i := range orders {
		id := ids.next()
		if err := service.placeOrder(ctx, id, time.Duration(1+i%3)*10*time.Millisecond); err != nil {
			return err
		}
		if i%2 == 1 {
			continue
		}
		if paidBeforeTimeout, err := service.payOrder(ctx, id); err != nil {
			return err
		} else if paidBeforeTimeout {
			paid.Add(1)
		}
	}
	return nil
}

func newTenonOrderService(b *testing.B, t tenonInstance) orderService {
	stock, orders := t.Counter("stock"), engine.NewKeys(t.Engine, engine.String())
	timeouts := engine.NewQueue(t.Engine, "timeouts", engine.String())
	return orderService{
		readTotals: newTenonFlashSaleService(b, t).readTotals,
		placeOrder: func(ctx context.Context, id string, timeout time.Duration) error {
			tx := t.Begin()
			stock.In(tx).Subtract(1)
			orders.In(tx).Set(id, "open", engine.Forever)
			timeouts.In(tx).Offer(id, "", timeout)
			return tx.Commit(ctx)
		},
		payOrder: func(ctx context.Context, id string) (bool, error) {
			tx := t.Begin()
			orders.In(tx).Require(id, "open")
			orders.In(tx).Set(id, "paid", engine.Forever)
			timeouts.In(tx).Cancel(id)
			err := tx.Commit(ctx)
			return err == nil, ignoreError(err, engine.ErrRefused)
		},
		cancelExpired: func(ctx context.Context) error {
			return timeouts.Work(ctx, engine.Worker[string]{Concurrency: defaultCallers, Handler: func(ctx context.Context, d engine.Delivery[string]) error {
				tx := t.Begin()
				timeouts.In(tx).Ack(d)
				orders.In(tx).Set(d.ID, "cancelled", engine.Forever)
				stock.In(tx).Add(1)
				return ignoreError(tx.Commit(ctx), engine.ErrStaleReceipt) // The order was paid concurrently.
			}})
		},
	}
}

// ignoreError returns nil if err matches expected, and err otherwise.
func ignoreError(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// newRedisOrderService cancels all due orders with one script call per poll.
func newRedisOrderService(b *testing.B, r redisClient) orderService {
	placeOrderScript := r.loadScript(b, 3, `
		if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
		redis.call('DECR', KEYS[1])
		redis.call('SET', KEYS[2], 'open')
		return redis.call('ZADD', KEYS[3], ARGV[1], KEYS[2])`)
	pay := r.loadScript(b, 2, `
		if redis.call('ZREM', KEYS[2], KEYS[1]) == 0 then return 0 end
		redis.call('SET', KEYS[1], 'paid')
		return 1`)
	sweep := r.loadScript(b, 2, `
		local due = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[1])
		if #due == 0 then return 0 end
		for _, id in ipairs(due) do redis.call('SET', id, 'cancelled') end
		redis.call('INCRBY', KEYS[1], #due)
		return redis.call('ZREMRANGEBYRANK', KEYS[2], 0, #due - 1)`)
	require.NoError(b, r.Do(b.Context(), r.B().ConfigSet().ParameterValue().ParameterValue("zset-max-listpack-entries", "0").Build()).Error())
	return orderService{
		readTotals: newRedisFlashSaleService(b, r).readTotals,
		placeOrder: func(ctx context.Context, id string, timeout time.Duration) error {
			return checkReplyIsOne(placeOrderScript(ctx, "stock", id, "timeouts", formatScore(time.Now().Add(timeout))), "sold out")
		},
		payOrder: func(ctx context.Context, id string) (bool, error) { return pay(ctx, id, "timeouts").AsBool() },
		cancelExpired: func(ctx context.Context) (err error) {
			for polls := time.Tick(pollInterval); err == nil && ctx.Err() == nil; <-polls {
				err = sweep(context.WithoutCancel(ctx), "stock", "timeouts", formatScore(time.Now())).Error()
			}
			return err
		},
	}
}
