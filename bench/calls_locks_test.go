package bench

import (
	"context"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// acquireAndRelease returns a callFactory that acquires a lock and releases it.
func acquireAndRelease(lock func(callEnv, *caller) engine.Lock) callFactory {
	return func(env callEnv) callFunc {
		return func(ctx context.Context, c *caller) error {
			lease, err := lock(env, c).Acquire(ctx)
			if err != nil {
				return err
			}
			return lease.Release()
		}
	}
}

func newRedisLockPairCall(env callEnv) callFunc {
	acquire, release := newRedisLockCommands(env.b, env.redis)
	return func(ctx context.Context, c *caller) error {
		owner := c.ids.next()
		if err := acquire(ctx, c.uniqueName, owner); err != nil {
			return err
		}
		return release(ctx, c.uniqueName, owner)
	}
}

func newPortLockPairCall(env callEnv) callFunc {
	return func(ctx context.Context, c *caller) error {
		token, err := env.redis.Do(ctx, env.redis.B().Arbitrary("LOCK.ACQUIRE", c.uniqueName, "30000").Build()).AsInt64()
		if err != nil {
			return err
		}
		return checkReplyIsOne(env.redis.Do(ctx, env.redis.B().Arbitrary("LOCK.RELEASE", c.uniqueName, strconv.FormatInt(token, 10)).Build()), "the lock was lost")
	}
}

// newRedisSharedLockPairCall stores the holders of a shared lock in a sorted set, scored by lease
// expiry.
func newRedisSharedLockPairCall(env callEnv) callFunc {
	return writeCommands(env.loadScript(`
		local now = redis.call('TIME')[1]
		redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
		return redis.call('ZCARD', KEYS[1]) < 1000 and redis.call('ZADD', KEYS[1], now + 30, ARGV[1])`)+"1 $name $id",
		"ZREM $name $id")(env)
}

func newHeldLocksDataset() *callSpec {
	return &callSpec{name: "held", redis: writeCommands("SET $key 0123456789abcdef NX PX 3600000"), port: writeCommands("LOCK.ACQUIRE $key 3600000"),
		tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
			return discardResult(e.Lock(c.nextKey()).WithLease(time.Hour).Acquire(ctx))
		})}
}

func listLockCalls() []callSpec {
	held := newHeldLocksDataset()
	return []callSpec{
		{name: "Lock.Acquire,Release", flags: dependsOnDataSize, dataset: held, redis: newRedisLockPairCall, port: newPortLockPairCall,
			tenon: acquireAndRelease(func(env callEnv, c *caller) engine.Lock { return env.tenon.Lock(c.uniqueName) })},
		{name: "Lock.WithLease,Release", flags: dependsOnDataSize | unsupportedOnRedisPort, dataset: held, redis: newRedisLockPairCall,
			tenon: acquireAndRelease(func(env callEnv, c *caller) engine.Lock { return env.tenon.Lock(c.uniqueName).WithLease(redisLease) })},
		{name: "Lock.Do", flags: unsupportedOnRedisPort, redis: newRedisLockPairCall,
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return e.Lock(c.uniqueName).Do(ctx, func(context.Context, *engine.Lease) error { return nil })
			})},
		{name: "Lock.TryAcquire-held", flags: dependsOnDataSize | usesKeys, dataset: held,
			redis: func(env callEnv) callFunc {
				return func(ctx context.Context, c *caller) error {
					return checkNilReply(env.redis.Do(ctx, env.redis.B().Set().Key(c.nextKey()).Value(c.uniqueName).Nx().Px(redisLease).Build()))
				}
			},
			port: func(env callEnv) callFunc {
				return func(ctx context.Context, c *caller) error {
					return checkNilReply(env.redis.Do(ctx, env.redis.B().Arbitrary("LOCK.ACQUIRE", c.nextKey(), "30000").Build()))
				}
			},
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				_, acquired, err := e.Lock(c.nextKey()).TryAcquire(ctx)
				return checkResult(!acquired, err, "a held lock was granted")
			})},
		{name: "Lock.Inspect", flags: unsupportedOnRedisPort, dataset: held, redis: readCommands("GET $key"),
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return discardResult(e.Lock(c.nextKey()).Inspect(ctx))
			})},
		{name: "Lease.Extend", flags: unsupportedOnRedisPort,
			redis: func(env callEnv) callFunc {
				require.NoError(env.b, env.redis.Do(env.b.Context(), env.redis.B().Set().Key(env.name).Value("owner").Build()).Error())
				return evalScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2])`, "1 $name owner 3600000")(env)
			},
			tenon: func(env callEnv) callFunc {
				lease, err := env.tenon.Lock(env.name).WithLease(time.Hour).Acquire(env.b.Context())
				require.NoError(env.b, err)
				env.b.Cleanup(func() { require.NoError(env.b, lease.Release()) })
				return func(ctx context.Context, _ *caller) error { return lease.Extend(ctx, time.Hour) }
			}},
		{name: "RWLock.Read,Release", flags: unsupportedOnRedisPort, redis: newRedisSharedLockPairCall,
			tenon: acquireAndRelease(func(env callEnv, _ *caller) engine.Lock { return env.tenon.RWLock(env.name).Read() })},
		{name: "Semaphore.Permits,Release", flags: unsupportedOnRedisPort, redis: newRedisSharedLockPairCall,
			tenon: acquireAndRelease(func(env callEnv, _ *caller) engine.Lock { return env.tenon.Semaphore(env.name, 1000).Permits(1) })},
		{name: "AcquireAll-2,Release", flags: unsupportedOnRedisPort,
			redis: func(env callEnv) callFunc {
				return writeCommands(
					env.loadScript(`return redis.call('EXISTS', KEYS[1], KEYS[2]) == 0 and
						redis.call('SET', KEYS[1], ARGV[1], 'PX', 30000) and redis.call('SET', KEYS[2], ARGV[1], 'PX', 30000)`)+"2 $own $id $id",
					env.loadScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1], KEYS[2])`)+"2 $own $id $id")(env)
			},
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				leases, err := engine.AcquireAll(ctx, e.Lock(c.uniqueName), e.Lock(c.ids.next()))
				if err != nil {
					return err
				}
				return leases.Release()
			})},
		{name: "Election.Leader", flags: unsupportedOnRedisPort, dataset: held, redis: readCommands("GET $key"),
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return checkFound(e.Election(c.nextKey()).Leader(ctx))
			})},
	}
}
