package bench

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncpool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/v3/concurrency"
)

const (
	redlock           = "redlock"
	redsyncDefault    = "redsync"
	redsyncShortRetry = "redsync-eager"
	etcdCluster       = "etcd"

	redisLease = 30 * time.Second
)

// A lockCommand acquires or releases a lock on one Redis server. It does not wait for a held lock,
// so each caller must use a distinct name.
type lockCommand func(ctx context.Context, name, owner string) error

// newRedisLockCommands acquires with SET NX, and releases with DELEX, or with a script before Redis
// 8.4.
func newRedisLockCommands(b *testing.B, r redisClient) (acquire, release lockCommand) {
	acquire = func(ctx context.Context, name, owner string) error {
		return r.write(ctx, r.B().Set().Key(name).Value(owner).Nx().Px(redisLease).Build()).Error()
	}
	if r.hasCommand(b, "DELEX") {
		return acquire, func(ctx context.Context, name, owner string) error {
			return checkReplyIsOne(r.write(ctx, r.B().Delex().Key(name).Ifeq(owner).Build()), "the lock was lost")
		}
	}
	remove := r.loadScript(b, 1, `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
	return acquire, func(ctx context.Context, name, owner string) error {
		return checkReplyIsOne(remove(ctx, name, owner), "the lock was lost")
	}
}

// A redisMutex uses a new owner ID for each acquisition.
type redisMutex struct {
	acquire, release lockCommand
	name, owner      string
	owners           idGenerator
}

func (m *redisMutex) Lock(ctx context.Context) error {
	m.owner = m.owners.next()
	return m.acquire(ctx, m.name, m.owner)
}

func (m *redisMutex) Unlock(ctx context.Context) error { return m.release(ctx, m.name, m.owner) }

func newRedisMutexFactory(b *testing.B, r redisClient) mutexFactory {
	acquire, release := newRedisLockCommands(b, r)
	return func(name string) mutex { return &redisMutex{acquire: acquire, release: release, name: name} }
}

// A redlockMutex sends each request to three servers in parallel, and returns after a quorum of two
// replies. One goroutine per server keeps the requests to a slow server in order.
type redlockMutex [3]chan redlockRequest

type redlockRequest struct {
	run   func(mutex, context.Context) error
	votes chan error
}

func newRedlockMutexFactory(b *testing.B, callers int) mutexFactory {
	var servers [3]mutexFactory
	for i := range servers {
		// Three servers share the CPUs, so a longer flush delay gives higher throughput.
		servers[i] = newRedisMutexFactory(b, dialRedis(b, redisServer.startSynced(b), getFlushDelay(callers)*5/2))
	}
	ctx := context.WithoutCancel(b.Context())
	return func(name string) mutex {
		var m redlockMutex
		var voters sync.WaitGroup
		for i, newMutex := range servers {
			m[i] = make(chan redlockRequest, 2)
			single := newMutex(name)
			voters.Go(func() {
				for request := range m[i] {
					request.votes <- request.run(single, ctx)
				}
			})
		}
		b.Cleanup(func() {
			for _, requests := range m {
				close(requests)
			}
			voters.Wait()
		})
		return m
	}
}

func (m redlockMutex) Lock(context.Context) error   { return m.runOnQuorum(mutex.Lock) }
func (m redlockMutex) Unlock(context.Context) error { return m.runOnQuorum(mutex.Unlock) }

func (m redlockMutex) runOnQuorum(run func(mutex, context.Context) error) error {
	votes := make(chan error, len(m))
	for _, requests := range m {
		requests <- redlockRequest{run, votes}
	}
	return errors.Join(<-votes, <-votes)
}

type redsyncMutex struct{ *redsync.Mutex }

func newRedsyncMutexFactory(b *testing.B, callers int, options ...redsync.Option) mutexFactory {
	pools := make([]redsyncredis.Pool, 3)
	for i := range pools {
		c := goredis.NewClient(&goredis.Options{Addr: redisServer.startSynced(b), PoolSize: callers, MinIdleConns: callers})
		b.Cleanup(func() { c.Close() })
		pools[i] = redsyncpool.NewPool(c)
	}
	locks := redsync.New(pools...)
	options = append(options, redsync.WithExpiry(redisLease), redsync.WithTries(math.MaxInt))
	return func(name string) mutex { return redsyncMutex{locks.NewMutex(name, options...)} }
}

// withShortRetryDelay retries within 50 ms instead of redsync's default of 50 to 250 ms, which
// reduces its tail latency. With shorter delays, the retries contend with each other.
func withShortRetryDelay() redsync.Option {
	return redsync.WithRetryDelayFunc(func(int) time.Duration { return rand.N(50 * time.Millisecond) })
}

func (m redsyncMutex) Lock(ctx context.Context) error { return m.LockContext(ctx) }

func (m redsyncMutex) Unlock(ctx context.Context) error {
	released, err := m.UnlockContext(ctx)
	return checkResult(released, err, "the lock was lost")
}

// newEtcdMutexFactory creates a session per mutex, because mutexes that share a session do not
// exclude each other.
func newEtcdMutexFactory(b *testing.B) mutexFactory {
	c := startEtcd(b)
	return func(name string) mutex {
		session, err := concurrency.NewSession(c)
		require.NoError(b, err)
		b.Cleanup(session.Orphan)
		return concurrency.NewMutex(session, name)
	}
}
