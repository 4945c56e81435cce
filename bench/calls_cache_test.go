package bench

import (
	"context"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

type textCache = *engine.Cache[string]

func (env callEnv) newCache() textCache { return env.newGuardedCache("") }

func (env callEnv) newGuardedCache(guard string) textCache {
	c, err := engine.NewCache(env.getEngine(), env.name, engine.String(), engine.CacheConfig{TTL: cacheTTL, Guard: guard})
	require.NoError(env.b, err)
	return c
}

func loadNotFound(context.Context, string) (string, bool, error) { return "", false, nil }

func listCacheCalls() []callSpec {
	cached := &callSpec{name: "cached", redis: writeCommands("SET $key $value EX 3600"),
		tenon: withHandle(callEnv.newCache, func(ctx context.Context, cache textCache, c *caller, value string) error {
			return cache.Set(ctx, c.nextKey(), value)
		})}
	return []callSpec{
		{name: "Cache.Get-hit", flags: usesValue | usesKeys | dependsOnDataSize | unsupportedOnRedisPort | zeroAlloc, dataset: cached, redis: readCommands("GET $key"),
			tenon: withHandle(callEnv.newCache, func(ctx context.Context, cache textCache, c *caller, _ string) error {
				return checkFound(cache.Get(ctx, c.nextKey(), loadNotFound))
			})},
		{name: "Cache.GetBatch-100", flags: dependsOnDataSize | unsupportedOnRedisPort, dataset: cached, redis: readCommands("MGET $keys"),
			tenon: withHandle(callEnv.newCache, func(ctx context.Context, cache textCache, c *caller, _ string) error {
				return discardResult(cache.GetBatch(ctx, c.nextBatch(c.nextKey), func(context.Context, []string) (map[string]string, error) { return nil, errCacheMiss }))
			})},
		{name: "Cache.Set", flags: usesValue | dependsOnDataSize, dataset: cached, redis: cached.redis, tenon: cached.tenon},
		{name: "Cache.Get-miss,Invalidate", flags: usesValue | dependsOnDataSize | unsupportedOnRedisPort, dataset: cached,
			// A miss acquires a load lease, which an invalidation revokes.
			redis: func(env callEnv) callFunc {
				return writeCommands(
					env.loadScript(`return redis.call('GET', KEYS[1]) or redis.call('SET', KEYS[2], ARGV[1], 'NX', 'PX', 30000)`)+"2 $id $own $id",
					env.loadScript(`return redis.call('GETDEL', KEYS[2]) == ARGV[1] and redis.call('SET', KEYS[1], ARGV[2], 'EX', 3600)`)+"2 $id $own $id $value",
					"DEL $id $own")(env)
			},
			tenon: func(env callEnv) callFunc {
				cache, value := env.newCache(), strings.Repeat("v", env.valueBytes)
				load := func(context.Context, string) (string, bool, error) { return value, true, nil }
				return func(ctx context.Context, c *caller) error {
					key := c.ids.next()
					if err := checkFound(cache.Get(ctx, key, load)); err != nil {
						return err
					}
					return cache.Invalidate(ctx, key)
				}
			}},
		{name: "Cache.Get-guarded", flags: unsupportedOnRedisPort,
			redis: withHandle(callEnv.newFilter, func(ctx context.Context, f filter, c *caller, _ string) error {
				return discardResult(f.contains(ctx, c.nextKey()))
			}),
			tenon: withHandle(func(env callEnv) textCache {
				env.newFilter()
				return env.newGuardedCache(env.name)
			}, func(ctx context.Context, cache textCache, c *caller, _ string) error {
				_, found, err := cache.Get(ctx, c.nextKey(), loadNotFound)
				return checkResult(!found, err, "an absent key was found")
			})},
	}
}

// newFilter returns a filter with capacity for the dataset and for the keys that a run adds.
func (env callEnv) newFilter() filter {
	const capacity = 4_000_000
	if env.redis.Client == nil {
		return newTenonFilterFactory(env.b, env.tenon)(env.name, capacity)
	}
	return newRedisFilterFactory(env.b, env.redis)(env.name, capacity)
}

func listFilterCalls() []callSpec {
	newCallSpec := func(name string, flags callFlag, dataset *callSpec, do func(context.Context, filter, *caller) error) callSpec {
		factory := withHandle(callEnv.newFilter, func(ctx context.Context, f filter, c *caller, _ string) error { return do(ctx, f, c) })
		return callSpec{name: name, flags: flags, dataset: dataset, tenon: factory, redis: factory}
	}
	added := new(newCallSpec("added", 0, nil, func(ctx context.Context, f filter, c *caller) error { return f.add(ctx, c.nextKey()) }))
	contains := newCallSpec("Filter.Contains", dependsOnDataSize|zeroAlloc, added, func(ctx context.Context, f filter, c *caller) error {
		return checkTrue(f.contains(ctx, c.nextKey()))
	})
	contains.verify = func(env callEnv, _ *caller) { env.newFilter().requireLowFalsePositiveRate(env.b) }
	return []callSpec{
		contains,
		newCallSpec("Filter.ContainsBatch-100", dependsOnDataSize, added, func(ctx context.Context, f filter, c *caller) error {
			return checkTrue(f.containsBatch(ctx, c.nextBatch(c.nextKey)))
		}),
		newCallSpec("Filter.Add", 0, nil, func(ctx context.Context, f filter, c *caller) error { return f.add(ctx, c.ids.next()) }),
		newCallSpec("Filter.AddBatch-100", 0, nil, func(ctx context.Context, f filter, c *caller) error {
			return f.addBatch(ctx, c.nextBatch(c.ids.next))
		}),
	}
}
