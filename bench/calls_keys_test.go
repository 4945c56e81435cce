package bench

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/tenon/tenon/engine"
)

// withHandle returns a callFactory that creates a handle once and passes it to do on every call.
func withHandle[H any](handle func(callEnv) H, do func(ctx context.Context, h H, c *caller, value string) error) callFactory {
	return func(env callEnv) callFunc {
		h := handle(env)
		return func(ctx context.Context, c *caller) error { return do(ctx, h, c, c.value) }
	}
}

// readFirstBatch reads the first batchSize items of listing.
func readFirstBatch[T any](listing iter.Seq2[T, error]) error {
	n := 0
	for _, err := range listing {
		if n++; err != nil || n == batchSize {
			return err
		}
	}
	return checkResult(false, nil, "the listing has fewer than batchSize items")
}

type (
	textKeys = engine.Keys[string]
	textHash = engine.Hash[string]
)

func (env callEnv) getEngine() *engine.Engine { return env.tenon.Engine }
func (env callEnv) newKeys() textKeys         { return engine.NewKeys(env.getEngine(), engine.String()) }
func (env callEnv) newHash() textHash {
	return engine.NewHash(env.getEngine(), env.name, engine.String())
}

func newKeysDataset() *callSpec {
	return &callSpec{name: "keys", redis: writeCommands("SET $key $value"),
		tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, value string) error {
			return k.Set(ctx, c.nextKey(), value, engine.Forever)
		})}
}

func newCountersDataset() *callSpec {
	return &callSpec{name: "counters", redis: writeCommands("SET $key 1000000000000"),
		tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
			return e.Counter(c.nextKey()).Set(ctx, 1e12)
		})}
}

func listKeyCalls() []callSpec {
	keys, counters := newKeysDataset(), newCountersDataset()
	get := func(ctx context.Context, k textKeys, c *caller, _ string) error {
		return checkFound(k.Get(ctx, c.nextKey()))
	}
	return []callSpec{
		{name: "Keys.Get", flags: usesValue | usesKeys | dependsOnDataSize | zeroAlloc, dataset: keys, redis: readCommands("GET $key"), tenon: withHandle(callEnv.newKeys, get)},
		{name: "Keys.Local.Get", flags: unsupportedOnRedisPort | zeroAlloc, dataset: keys, redis: readCommands("GET $key"),
			tenon: withHandle(func(env callEnv) textKeys { return env.newKeys().Local() }, func(ctx context.Context, k textKeys, c *caller, _ string) error {
				_, _, err := k.Get(ctx, c.nextKey()) // A stale read on a follower may miss the key.
				return err
			})},
		{name: "Keys.Set", flags: usesValue | usesKeys | dependsOnDataSize, dataset: keys, redis: keys.redis, tenon: keys.tenon},
		{name: "Keys.SetIfAbsent,Delete", flags: dependsOnDataSize, dataset: keys, redis: writeCommands("SET $id $value NX", "DEL $id"),
			tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, value string) error {
				id := c.ids.next()
				if err := checkTrue(k.SetIfAbsent(ctx, id, value, engine.Forever)); err != nil {
					return err
				}
				return checkTrue(k.Delete(ctx, id))
			})},
		{name: "Keys.CompareAndSet", flags: usesValue, dataset: keys,
			redis: func(env callEnv) callFunc {
				if !env.isRedisPort && !env.redis.hasCommand(env.b, "DELEX") { // SET IFEQ was added in the same Redis release as DELEX.
					return nil
				}
				return writeCommands("SET $key $value IFEQ $value")(env)
			},
			tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, value string) error {
				return checkTrue(k.CompareAndSet(ctx, c.nextKey(), value, value, engine.Forever))
			})},
		{name: "Keys.Expire", flags: dependsOnDataSize, dataset: keys, redis: writeCommands("EXPIRE $key 3600"),
			tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, _ string) error {
				return checkTrue(k.Expire(ctx, c.nextKey(), time.Hour))
			})},
		{name: "Keys.TTL", flags: zeroAlloc, dataset: keys, redis: readCommands("PTTL $key"),
			tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, _ string) error {
				return checkFound(k.TTL(ctx, c.nextKey()))
			})},
		{name: "Keys.List-100", flags: dependsOnDataSize, dataset: keys,
			tenon: withHandle(callEnv.newKeys, func(ctx context.Context, k textKeys, c *caller, _ string) error {
				return readFirstBatch(k.List(ctx, c.nextKey()[:keyPrefixBytes]))
			})},
		{name: "SCAN-100", flags: dependsOnDataSize | singleCaller, dataset: keys, redis: readCommands("SCAN 0 COUNT 100")},
		{name: "MGET-100", flags: dependsOnDataSize, dataset: keys, redis: readCommands("MGET $keys")},
		{name: "Counter.Add", flags: usesKeys, dataset: counters, redis: writeCommands("INCR $key"),
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return discardResult(e.Counter(c.nextKey()).Add(ctx, 1))
			})},
		{name: "Counter.Get", flags: zeroAlloc, dataset: counters, redis: readCommands("GET $key"),
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return discardResult(e.Counter(c.nextKey()).Get(ctx))
			})},
		{name: "Counter.Subtract", flags: usesKeys, dataset: counters,
			redis: evalScript(`return tonumber(redis.call('GET', KEYS[1])) >= 1 and redis.call('DECR', KEYS[1])`, "1 $key"),
			tenon: withHandle(callEnv.getEngine, func(ctx context.Context, e *engine.Engine, c *caller, _ string) error {
				return checkFound(e.Counter(c.nextKey()).Subtract(ctx, 1))
			})},
	}
}

func newHashFieldsDataset() *callSpec {
	return &callSpec{name: "fields", redis: writeCommands("HSET $name $key $value"),
		tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, c *caller, value string) error {
			return h.Set(ctx, c.nextKey(), value, engine.Forever)
		})}
}

func listHashCalls() []callSpec {
	fields := newHashFieldsDataset()
	return []callSpec{
		{name: "Hash.Get", flags: usesValue | dependsOnDataSize | zeroAlloc, dataset: fields, redis: readCommands("HGET $name $key"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, c *caller, _ string) error {
				return checkFound(h.Get(ctx, c.nextKey()))
			})},
		{name: "Hash.Set", flags: usesValue | dependsOnDataSize, dataset: fields, redis: fields.redis, tenon: fields.tenon},
		{name: "Hash.SetIfAbsent,Delete", flags: dependsOnDataSize, dataset: fields, redis: writeCommands("HSETNX $name $id $value", "HDEL $name $id"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, c *caller, value string) error {
				id := c.ids.next()
				if err := checkTrue(h.SetIfAbsent(ctx, id, value, engine.Forever)); err != nil {
					return err
				}
				return checkTrue(h.Delete(ctx, id))
			})},
		{name: "Hash.Add", flags: usesKeys, redis: writeCommands("HINCRBY $name $key 1"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, c *caller, _ string) error {
				return discardResult(h.Add(ctx, c.nextKey(), 1))
			})},
		{name: "Hash.All-1000", flags: singleCaller, dataset: fields, redis: readCommands("HGETALL $name"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, _ *caller, _ string) error { return discardResult(h.All(ctx)) })},
		{name: "Hash.Fields-100", flags: dependsOnDataSize | singleCaller, dataset: fields, redis: readCommands("HSCAN $name 0 COUNT 100"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, _ *caller, _ string) error { return readFirstBatch(h.Fields(ctx)) })},
		{name: "Hash.Expire", flags: dependsOnDataSize, dataset: fields, redis: writeCommands("HEXPIRE $name 3600 FIELDS 1 $key"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, c *caller, _ string) error {
				return checkTrue(h.Expire(ctx, c.nextKey(), time.Hour))
			})},
		{name: "Hash.Len", flags: dependsOnDataSize | zeroAlloc, dataset: fields, redis: readCommands("HLEN $name"),
			tenon: withHandle(callEnv.newHash, func(ctx context.Context, h textHash, _ *caller, _ string) error { return discardResult(h.Len(ctx)) })},
	}
}

// listTransactionCalls use Lua scripts on Redis, which avoids WATCH retries.
func listTransactionCalls() []callSpec {
	return []callSpec{
		{name: "Commit-3", flags: usesValue | usesKeys | dependsOnDataSize, dataset: newKeysDataset(),
			redis: evalScript(`redis.call('SET', KEYS[1], ARGV[1]) redis.call('HSET', KEYS[2], KEYS[3], ARGV[1]) return redis.call('INCR', KEYS[3])`,
				"3 $key $name $own $value"),
			tenon: func(env callEnv) callFunc {
				keys, hash := env.newKeys(), env.newHash()
				return func(ctx context.Context, c *caller) error {
					tx := env.tenon.Begin()
					keys.In(tx).Set(c.nextKey(), c.value, engine.Forever)
					hash.In(tx).Set(c.uniqueName, c.value, engine.Forever)
					env.tenon.Counter(c.uniqueName).In(tx).Add(1)
					return tx.Commit(ctx)
				}
			}},
		{name: "Update", flags: usesKeys, redis: evalScript(incrementScript, "1 $key"),
			tenon: func(env callEnv) callFunc {
				keys := env.newKeys()
				return func(ctx context.Context, c *caller) error {
					key := c.nextKey()
					return env.tenon.Update(ctx, func(tx *engine.Tx) error {
						text, _, err := keys.In(tx).Get(ctx, key)
						n, _ := strconv.Atoi(text) // A missing key counts as zero.
						keys.In(tx).Set(key, strconv.Itoa(n+1), engine.Forever)
						return err
					})
				}
			}},
		{name: "MULTI-2", redis: func(env callEnv) callFunc {
			if env.redis.replicated { // redisClient.write accepts only one command.
				return nil
			}
			return func(ctx context.Context, c *caller) error {
				b := env.redis.B()
				return env.redis.DoMulti(ctx, b.Multi().Build(), b.Set().Key(c.nextKey()).Value(c.value).Build(), b.Incr().Key(c.uniqueName).Build(), b.Exec().Build())[3].Error()
			}
		}},
	}
}
