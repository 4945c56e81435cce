package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/singleflight"

	"github.com/tenon/tenon/engine"
)

const (
	storedIDCount = 1000 // the database has IDs in [0, storedIDCount); queries use twice that range
	cachedIDCount = 100
	queryCount    = 1000
	idFilterName  = "ids"
)

// A cacheLayer is a Bloom filter of all IDs and a cache in front of a database.
type cacheLayer struct {
	filter filter
	// newCache returns a read-through function for an empty cache, which loads each key once.
	newCache func(name string, load engine.Loader[string]) func(ctx context.Context, id string) (found bool, err error)
}

// BenchmarkPenetration sends 1,000 concurrent queries, half of them for IDs that do not exist. The
// cache initially holds a tenth of the existing IDs.
func BenchmarkPenetration(b *testing.B) {
	compareSystems(b, newPenetrationWorkload, listTenonSystems(newTenonCacheLayer), filterSystems(listRedisSystems(defaultCallers, newRedisCacheLayer), redisDefault, redisSynced, redisGroupCommit))
}

func newPenetrationWorkload(b *testing.B, f cacheLayer) workload {
	ctx, random := context.WithoutCancel(b.Context()), rand.New(rand.NewPCG(settings.seed, 0))
	runConcurrently(b, storedIDCount, func(i int) error { return f.filter.add(ctx, strconv.Itoa(i)) })
	return workload{runRound: func() roundMetrics {
		var reads [2 * storedIDCount]atomic.Int32
		get := f.newCache(fmt.Sprint("rows", rand.Uint32(), ":"), func(_ context.Context, key string) (string, bool, error) {
			id, err := strconv.Atoi(key)
			time.Sleep(databaseLatency)
			return makeTextValue(id), id < storedIDCount, checkResult(reads[id].Add(1) == 1, err, "a row was read twice")
		})
		query := func(id int) error {
			found, err := get(ctx, strconv.Itoa(id))
			return checkResult(found == (id < storedIDCount), err, "the result differs from the database")
		}
		runConcurrently(b, cachedIDCount, query)
		ids := make([]int, queryCount)
		for i := range ids {
			ids[i] = random.IntN(len(reads))
		}
		return roundMetrics{"ms": toMilliseconds(measureDuration(func() { runConcurrently(b, queryCount, func(i int) error { return query(ids[i]) }) }))}
	}}
}

func newTenonCacheLayer(b *testing.B, t tenonInstance) cacheLayer {
	return cacheLayer{newTenonFilterFactory(b, t)(idFilterName, 100_000), func(name string, load engine.Loader[string]) func(context.Context, string) (bool, error) {
		c, err := engine.NewCache(t.Engine, name, engine.String(), engine.CacheConfig{Guard: idFilterName})
		require.NoError(b, err)
		return func(ctx context.Context, id string) (bool, error) {
			_, found, err := c.Get(ctx, id, load)
			return found, err
		}
	}}
}

// newRedisCacheLayer deduplicates concurrent queries in the process with singleflight. One script
// reads the cache, checks the filter, and acquires a load lease that excludes other processes.
func newRedisCacheLayer(b *testing.B, r redisClient) cacheLayer {
	r = r.withCallerCount(b, defaultCallers)
	ids := newRedisFilterFactory(b, r)(idFilterName, 100_000)
	lookUp := r.loadScript(b, 2, `
		local row = redis.call('GET', KEYS[1])
		if row then return row end
		for _, bit in ipairs(redis.call(unpack(ARGV))) do
			if bit == 0 then return '' end
		end
		return redis.call('SET', KEYS[2], '1', 'NX', 'PX', 30000) and 'leased'`)
	store := r.loadScript(b, 2, `return redis.call('DEL', KEYS[2]) == 1 and redis.call('SET', KEYS[1], ARGV[1], 'EX', 600)`)
	return cacheLayer{ids, func(name string, load engine.Loader[string]) func(context.Context, string) (bool, error) {
		var inflightLoads singleflight.Group
		return func(ctx context.Context, id string) (bool, error) {
			row, err, _ := inflightLoads.Do(id, func() (any, error) {
				key, lease := name+id, name+id+":lease"
				if row, err := lookUp(ctx, append([]string{key, lease}, ids.lookupCommand(id)...)...).ToString(); row != "leased" {
					return row, err
				}
				row, found, err := load(ctx, id)
				if !found {
					row = ""
				}
				return row, errors.Join(err, store(ctx, key, lease, row).Error())
			})
			return row != "", err
		}
	}}
}
