package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

const (
	productCount    = 10
	unitsPerProduct = 10
	purchaseCount   = 1000
	databaseLatency = time.Millisecond // the minimum sleep duration of an idle Go program
)

// A lockRunner runs work while holding the lock for productID, and passes it the fencing token. It
// is safe for concurrent use.
type lockRunner func(ctx context.Context, productID int, work func(token uint64) error) error

// BenchmarkInventory runs 1,000 concurrent purchases of ten products with ten units each. The stock
// is in a simulated database that only the lock protects. One round is the whole sale.
func BenchmarkInventory(b *testing.B) {
	compareSystems(b, newInventoryWorkload, listTenonSystems(newTenonLockRunner), listRedisSystems(productCount, newRedisLockRunner))
}

func newInventoryWorkload(b *testing.B, runLocked lockRunner) workload {
	ctx := context.WithoutCancel(b.Context())
	return workload{runRound: func() roundMetrics {
		start := time.Now()
		db := database{stock: slices.Repeat([]int{unitsPerProduct}, productCount)}
		var soldOut atomic.Int64
		var group errgroup.Group
		for buyer := range purchaseCount {
			productID := buyer % productCount
			group.Go(func() error {
				return runLocked(ctx, productID, func(token uint64) error {
					if stock := db.readStock(productID); stock > 0 {
						return db.recordSale(productID, stock-1, token)
					}
					soldOut.Add(1)
					return nil
				})
			})
		}
		waitForGroup(b, &group)
		elapsed := time.Since(start)
		require.Equal(b, productCount*unitsPerProduct, db.saleCount)
		require.Equal(b, make([]int, productCount), db.stock)
		require.EqualValues(b, purchaseCount-productCount*unitsPerProduct, soldOut.Load())
		return roundMetrics{"ms": toMilliseconds(elapsed)}
	}}
}

// A database adds databaseLatency to each access, and rejects a write with a stale fencing token. It is
// safe for concurrent use.
type database struct {
	mu            sync.Mutex
	stock         []int
	fencingTokens [productCount]uint64
	saleCount     int
}

func (db *database) readStock(productID int) int {
	time.Sleep(databaseLatency)
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.stock[productID]
}

func (db *database) recordSale(productID, remaining int, token uint64) error {
	time.Sleep(databaseLatency)
	db.mu.Lock()
	defer db.mu.Unlock()
	if token <= db.fencingTokens[productID] {
		return fmt.Errorf("fencing token %d is not greater than %d", token, db.fencingTokens[productID])
	}
	db.stock[productID], db.fencingTokens[productID] = remaining, token
	db.saleCount++
	return nil
}

func newTenonLockRunner(_ *testing.B, t tenonInstance) lockRunner {
	return func(ctx context.Context, productID int, work func(uint64) error) error {
		return t.Lock(strconv.Itoa(productID)).Do(ctx, func(_ context.Context, lease *engine.Lease) error {
			return work(lease.Token())
		})
	}
}

// newRedisLockRunner implements a lock without polling. Waiters queue in a list, and a release
// grants the lock to the first waiter and publishes its token. With replicas, the releasing client
// publishes the grant, because a PUBLISH in the script would arrive before the grant is durable.
func newRedisLockRunner(b *testing.B, r redisClient) lockRunner {
	acquire := r.loadScript(b, 3, `
		if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return redis.call('INCR', KEYS[3]) end
		redis.call('RPUSH', KEYS[2], ARGV[1])
		return 0`)
	release := r.loadScript(b, 3, `
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('the lock was lost') end
		local waiter = redis.call('LPOP', KEYS[2])
		if not waiter then
			redis.call('DEL', KEYS[1])
			return ''
		end
		redis.call('SET', KEYS[1], waiter, 'PX', ARGV[2])
		local grant = waiter .. ' ' .. redis.call('INCR', KEYS[3])
		if ARGV[3] == 'true' then return grant end
		redis.call('PUBLISH', 'grants', grant)
		return ''`)

	var waiters sync.Map // maps each owner to the channel that receives its token
	r.subscribe(b, r.B().Subscribe().Channel("grants").Build(), func(grant string) {
		owner, token, _ := strings.Cut(grant, " ")
		if granted, ok := waiters.Load(owner); ok {
			granted.(chan string) <- token
		}
	})

	var owners atomic.Int64
	lease := strconv.FormatInt(redisLease.Milliseconds(), 10)
	return func(ctx context.Context, productID int, work func(uint64) error) error {
		name, owner, granted := strconv.Itoa(productID), strconv.FormatInt(owners.Add(1), 10), make(chan string, 1)
		waitersKey := name + ":waiters"
		waiters.Store(owner, granted)
		defer waiters.Delete(owner)
		token, err := acquire(ctx, name, waitersKey, "token", owner, lease).AsUint64()
		if err == nil && token == 0 {
			token, err = strconv.ParseUint(<-granted, 10, 64)
		}
		if err != nil {
			return err
		}
		workErr := work(token)
		pendingGrant, err := release(ctx, name, waitersKey, "token", owner, lease, strconv.FormatBool(r.replicated)).ToString()
		if err == nil && pendingGrant != "" {
			err = r.Do(ctx, r.B().Publish().Channel("grants").Message(pendingGrant).Build()).Error()
		}
		return errors.Join(workErr, err)
	}
}
