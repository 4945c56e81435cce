package demo

import (
	"context"

	"github.com/tenon/tenon/engine"
)

// A strategyFactory creates instances of one cache strategy. start returns an instance that stores
// its data under name, with cachedKeys already cached.
type strategyFactory struct {
	name  string
	start func(ctx context.Context, env *environment, name string, cachedKeys []string) (cacheStrategy, error)
}

// A cacheStrategy serves queries in front of a database. It is safe for concurrent use.
type cacheStrategy struct {
	get  func(ctx context.Context, caller int, key string, load engine.Loader[int]) (int, bool, error)
	size func(ctx context.Context) (int, error)
}

// newReadThroughFactory returns the factory of an [engine.Cache]. guard is the name of its Bloom
// filter, or "" for none.
func newReadThroughFactory(name, guard string) strategyFactory {
	return strategyFactory{name, func(ctx context.Context, env *environment, name string, cachedKeys []string) (cacheStrategy, error) {
		caches, err := env.newCaches(name, engine.CacheConfig{Guard: guard, TTL: longTTL, MissTTL: longTTL})
		if err != nil {
			return cacheStrategy{}, err
		}
		return cacheStrategy{
			get: func(ctx context.Context, caller int, key string, load engine.Loader[int]) (int, bool, error) {
				return caches.forCaller(caller).Get(ctx, key, load)
			},
			size: func(ctx context.Context) (int, error) {
				values, misses, err := caches.forCaller(1).Len(ctx)
				return values + misses, err
			},
		}, warmCache(ctx, env.getEngine(0), caches.forCaller(0), cachedKeys, rowValue)
	}}
}

// startCacheAside returns a cache-aside strategy that stores loaded rows in plain keys.
func startCacheAside(ctx context.Context, env *environment, name string, cachedKeys []string) (cacheStrategy, error) {
	prefix := name + "/"
	err := env.getEngine(0).Update(ctx, func(tx *engine.Tx) error {
		for _, key := range cachedKeys {
			getPlainKeys(env.getEngine(0)).In(tx).Set(prefix+key, rowValue, longTTL)
		}
		return nil
	})
	return cacheStrategy{
		get: func(ctx context.Context, caller int, key string, load engine.Loader[int]) (int, bool, error) {
			return getCacheAside(ctx, env.getEngine(caller), prefix, key, load)
		},
		size: func(ctx context.Context) (size int, err error) {
			for _, err = range getPlainKeys(env.getEngine(1)).List(ctx, prefix) {
				size++
			}
			return size, err
		},
	}, err
}

// startFilteredCache returns a strategy that checks idFilter first, and caches no loaded rows. It cannot
// use an [engine.Cache], which always stores what it loads.
func startFilteredCache(ctx context.Context, env *environment, name string, cachedKeys []string) (cacheStrategy, error) {
	filtered, err := startCacheAside(ctx, env, name, cachedKeys)
	filtered.get = func(ctx context.Context, caller int, key string, load engine.Loader[int]) (int, bool, error) {
		e := env.getEngine(caller)
		if mayContain, err := e.Filter(idFilter).Contains(ctx, key); !mayContain || err != nil {
			return 0, false, err
		}
		if value, found, err := getPlainKeys(e).Get(ctx, name+"/"+key); found || err != nil {
			return value, found, err
		}
		return load(ctx, key)
	}
	return filtered, err
}
