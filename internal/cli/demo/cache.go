package demo

import (
	"context"
	"time"

	"github.com/tenon/tenon/engine"
)

// longTTL is longer than any scenario.
const longTTL = time.Hour

// newCaches returns one handle per node for the cache called name.
func (env *environment) newCaches(name string, config engine.CacheConfig) (handles nodeHandles[*engine.Cache[int]], err error) {
	for _, e := range env.engines {
		c, err := engine.NewCache(e, name, engine.JSON[int](), config)
		if err != nil {
			return nil, err
		}
		handles = append(handles, c)
	}
	return handles, nil
}

// warmCache stores value under all keys in one transaction.
func warmCache(ctx context.Context, e *engine.Engine, c *engine.Cache[int], keys []string, value int) error {
	return e.Update(ctx, func(tx *engine.Tx) error {
		for _, key := range keys {
			c.In(tx).Set(key, value)
		}
		return nil
	})
}

// getPlainKeys returns keys for use as a cache with none of the protections of an [engine.Cache].
func getPlainKeys(e *engine.Engine) engine.Keys[int] { return engine.NewKeys(e, engine.JSON[int]()) }

// getCacheAside reads prefix+key. On a miss it calls load, and stores the value if one is found.
func getCacheAside(ctx context.Context, e *engine.Engine, prefix, key string, load engine.Loader[int]) (int, bool, error) {
	value, found, err := getPlainKeys(e).Get(ctx, prefix+key)
	if found || err != nil {
		return value, found, err
	}
	if value, found, err = load(ctx, key); found {
		err = getPlainKeys(e).Set(ctx, prefix+key, value, longTTL)
	}
	return value, found, err
}
