package bench

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// A storeKind is a data type that maps keys to values.
type storeKind struct {
	name       string // of its dataset
	openTenon  func(env callEnv) cache[string]
	buildRead  func(env *callEnv, key string) rueidis.Cacheable
	buildWrite func(env *callEnv, key, value string) rueidis.Completed
}

// A keyValueHandle is an engine.Keys or an engine.Hash.
type keyValueHandle interface {
	Get(ctx context.Context, key string) (string, bool, error)
	Set(ctx context.Context, key, value string, ttl time.Duration) error
}

func wrapKeyValueHandle(handle keyValueHandle) cache[string] {
	return cache[string]{
		get: func(ctx context.Context, key string) (string, error) {
			value, found, err := handle.Get(ctx, key)
			return value, checkTrue(found, err)
		},
		set: func(ctx context.Context, key, value string) error { return handle.Set(ctx, key, value, engine.Forever) },
	}
}

func buildGetCommand(env *callEnv, key string) rueidis.Cacheable {
	return env.redis.B().Get().Key(key).Cache()
}

func newKeyStoreKind() storeKind {
	return storeKind{
		name:      "mixed-keys",
		openTenon: func(env callEnv) cache[string] { return wrapKeyValueHandle(env.newKeys()) },
		buildRead: buildGetCommand,
		buildWrite: func(env *callEnv, key, value string) rueidis.Completed {
			return env.redis.B().Set().Key(key).Value(value).Build()
		},
	}
}

func newHashStoreKind() storeKind {
	return storeKind{
		name:      "mixed-fields",
		openTenon: func(env callEnv) cache[string] { return wrapKeyValueHandle(env.newHash()) },
		buildRead: func(env *callEnv, key string) rueidis.Cacheable {
			return env.redis.B().Hget().Key(env.name).Field(key).Cache()
		},
		buildWrite: func(env *callEnv, key, value string) rueidis.Completed {
			return env.redis.B().Hset().Key(env.name).FieldValue().FieldValue(key, value).Build()
		},
	}
}

func newCacheStoreKind() storeKind {
	return storeKind{
		name:      "mixed-cache",
		openTenon: func(env callEnv) cache[string] { return newTenonCache(engine.String())(env.b, env.tenon) },
		buildRead: buildGetCommand,
		buildWrite: func(env *callEnv, key, value string) rueidis.Completed {
			return env.redis.B().Set().Key(key).Value(value).Ex(cacheTTL).Build()
		},
	}
}

// open returns the store on env's system. Replicated Redis has separate connections for reads and
// for writes.
func (k storeKind) open(env callEnv) cache[string] {
	if env.redis.Client == nil {
		return k.openTenon(env)
	}
	store := cache[string]{
		get: func(ctx context.Context, key string) (string, error) {
			return env.redis.Do(ctx, rueidis.Completed(k.buildRead(&env, key))).ToString()
		},
		set: func(ctx context.Context, key, value string) error {
			return env.redis.write(ctx, k.buildWrite(&env, key, value)).Error()
		},
	}
	if env.usesClientCache {
		options := newRedisOptions(env.redis.addr, getFlushDelay(env.callers))
		options.DisableCache = false
		reader := dialRedisWithOptions(env.b, options)
		store.get = func(ctx context.Context, key string) (string, error) {
			return reader.DoCache(ctx, k.buildRead(&env, key), cacheTTL).ToString()
		}
	}
	return store
}

// openWithRemoteWriter is open, except that Tenon's writes come from a new remote client.
func (k storeKind) openWithRemoteWriter(env callEnv) cache[string] {
	store := k.open(env)
	if env.redis.Client == nil {
		env.tenon.Engine = dialEngine(env.b, env.tenon.peers, nil)
		store.set = k.openTenon(env).set
	}
	return store
}

// makeValue returns a value of the size of c.value that starts with key and version.
func (c *caller) makeValue(key, version string) string {
	return key + version + c.value[len(key)+len(version):]
}

// newMixedCall returns a call that reads a key of kind, or writes it once in writeInterval calls.
// A writeInterval of 0 means no writes.
func newMixedCall(kind storeKind, open func(storeKind, callEnv) cache[string], writeInterval int) callSpec {
	load := withHandle(kind.open, func(ctx context.Context, store cache[string], c *caller, _ string) error {
		key := c.nextKey()
		return store.set(ctx, key, c.makeValue(key, ""))
	})
	factory := func(env callEnv) callFunc {
		store := open(kind, env)
		return func(ctx context.Context, c *caller) error {
			key := c.nextKey()
			if c.callNumber++; writeInterval > 0 && c.callNumber%writeInterval == 0 {
				return store.set(ctx, key, c.makeValue(key, c.ids.next()))
			}
			value, err := store.get(ctx, key)
			return checkResult(strings.HasPrefix(value, key), err, "the value does not match its key")
		}
	}
	return callSpec{name: kind.name, dataset: &callSpec{name: kind.name, tenon: load, redis: load}, tenon: factory, redis: factory,
		verify: func(env callEnv, c *caller) { requireFreshReads(env, kind.openWithRemoteWriter(env), c) }}
}

// requireFreshReads reads keys repeatedly, overwrites them, and requires the next read to return the
// new value. A client-side cache only has to return it eventually.
func requireFreshReads(env callEnv, store cache[string], c *caller) {
	const keyCount, readsPerKey = 8, 16
	ctx := contextWithTimeout(env.b)
	for range keyCount {
		key := c.nextKey()
		for range readsPerKey {
			require.NoError(env.b, discardResult(store.get(ctx, key)))
		}
		expected := c.makeValue(key, rand.Text())
		require.NoError(env.b, store.set(ctx, key, expected))
		checkValue := func() error {
			actual, err := store.get(ctx, key)
			return checkResult(actual == expected, err, "a read after a write returned a stale value")
		}
		if env.usesClientCache {
			waitUntil(env.b, "the invalidation", checkValue)
		}
		require.NoError(env.b, checkValue())
	}
}

// newAbsentKeyCall looks up keys in a full Bloom filter, and never repeats a key. Redis runs a GET
// of the absent key, which is cheaper than any filter lookup.
func newAbsentKeyCall() callSpec {
	capacity := getLargeEntryCount()
	open := func(env callEnv) filter { return newTenonFilterFactory(env.b, env.tenon)(env.name, capacity) }
	formatPresentKey := func(i int) string { return "present" + strconv.Itoa(i) }
	return callSpec{name: "Filter.Contains-absent",
		redis: func(env callEnv) callFunc {
			return func(ctx context.Context, c *caller) error {
				return checkNilReply(env.redis.Do(ctx, env.redis.B().Get().Key(c.ids.next()).Build()))
			}
		},
		tenon: func(env callEnv) callFunc {
			f := open(env)
			runConcurrently(env.b, capacity/batchSize, func(batch int) error {
				keys := make([]string, batchSize)
				for i := range keys {
					keys[i] = formatPresentKey(batch*batchSize + i)
				}
				return f.addBatch(env.b.Context(), keys)
			})
			return func(ctx context.Context, c *caller) error { return discardResult(f.contains(ctx, c.ids.next())) }
		},
		verify: func(env callEnv, _ *caller) {
			if env.redis.Client != nil {
				return
			}
			f, ctx, newKey := open(env), contextWithTimeout(env.b), rand.Text()
			f.requireLowFalsePositiveRate(env.b)
			require.NoError(env.b, discardResult(dialEngine(env.b, env.tenon.peers, nil).Filter(env.name).Add(ctx, newKey)))
			for _, key := range []string{newKey, formatPresentKey(0), formatPresentKey(capacity - 1)} {
				require.NoError(env.b, checkTrue(f.contains(ctx, key)), "false negative for key %s", key)
			}
		}}
}

// newCheckedUpdateCall is the matrix's Update, with a check that no increment is lost or repeated.
func newCheckedUpdateCall() callSpec {
	withCheck := func(factory callFactory) callFactory {
		return func(env callEnv) callFunc {
			var expected atomic.Int64
			expected.Store(sumCounters(env))
			env.b.Cleanup(func() { require.Equal(env.b, expected.Load(), sumCounters(env), "sum of the counters") })
			update := factory(env)
			return func(ctx context.Context, c *caller) error {
				expected.Add(1)
				return update(ctx, c)
			}
		}
	}
	call := findCall("Update")
	call.tenon, call.redis = withCheck(call.tenon), withCheck(call.redis)
	return call
}

// sumCounters returns the sum of the integers at the keys of env.inputs. A missing key counts as zero.
func sumCounters(env callEnv) int64 {
	var sum atomic.Int64
	ctx := context.WithoutCancel(env.b.Context())
	runConcurrently(env.b, env.inputs.entries, func(i int) (err error) {
		key, count := string(env.inputs.appendKey(nil, i)), int64(0)
		if env.redis.Client == nil {
			count, err = env.tenon.Counter(key).Get(ctx)
		} else if count, err = env.redis.Do(ctx, env.redis.B().Get().Key(key).Build()).AsInt64(); rueidis.IsRedisNil(err) {
			err = nil
		}
		sum.Add(count)
		return err
	})
	return sum.Load()
}
