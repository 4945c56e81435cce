package bench

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	classic "github.com/bits-and-blooms/bloom/v3"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
)

// A filter is a shared Bloom filter. It is safe for concurrent use.
type filter struct {
	add           func(ctx context.Context, key string) error
	contains      func(ctx context.Context, key string) (bool, error)
	addBatch      func(ctx context.Context, keys []string) error
	containsBatch func(ctx context.Context, keys []string) (all bool, err error)
	// lookupCommand is set only for Redis, and returns a command for a script to call. The reply
	// contains a zero if key is absent.
	lookupCommand func(key string) []string
}

// requireLowFalsePositiveRate fails b unless the false positive rate for absent keys is below three
// times bloomErrorRate.
func (f filter) requireLowFalsePositiveRate(b *testing.B) {
	const absentKeyCount = 2000
	var falsePositives atomic.Int64
	runConcurrently(b, absentKeyCount, func(i int) error {
		found, err := f.contains(b.Context(), "absent"+strconv.Itoa(i))
		if found {
			falsePositives.Add(1)
		}
		return err
	})
	require.Less(b, float64(falsePositives.Load())/absentKeyCount, 3*bloomErrorRate, "false positive rate")
}

// A filterFactory creates the named filter, or opens it if it exists.
type filterFactory func(name string, capacity int) filter

// BenchmarkFilterAdd adds only new keys, because Redis does not fsync a command that changes
// nothing.
func BenchmarkFilterAdd(b *testing.B) {
	compareFilters(b, func(b *testing.B, create filterFactory) workload {
		f := create("filter", 10_000_000)
		l := newLoadGenerator(b, defaultCallers, func(caller int) operation {
			keys := newIDGenerator(caller)
			return func(ctx context.Context) error { return f.add(ctx, keys.next()) }
		})
		return workload{l.runRound, func() {
			for caller := range defaultCallers {
				keys := newIDGenerator(caller)
				found, err := f.contains(b.Context(), keys.next())
				require.NoError(b, checkResult(found, err, "false negative: an added key is reported absent"))
			}
		}}
	})
}

// BenchmarkFilterContains looks up keys in a full filter, half of them present.
func BenchmarkFilterContains(b *testing.B) {
	capacity := selectSize(100_000, 10_000)
	keys := makeIDs(2 * capacity) // Keys at even indexes are added.
	compareFilters(b, func(b *testing.B, create filterFactory) workload {
		f := create("filter", capacity)
		runConcurrently(b, capacity, func(i int) error { return f.add(b.Context(), keys[2*i]) })
		l := newLoadGenerator(b, defaultCallers, func(int) operation {
			return cycleKeys(keys, func(ctx context.Context, i int) error {
				found, err := f.contains(ctx, keys[i])
				return checkResult(found || i%2 == 1, err, "false negative: an added key is reported absent")
			})
		})
		return workload{l.runRound, func() { f.requireLowFalsePositiveRate(b) }}
	})
}

func compareFilters(b *testing.B, measure func(*testing.B, filterFactory) workload) {
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, measure, listSingleNodeTenonSystems(newTenonFilterFactory), listSingleNodeRedisSystems(callers, newRedisFilterFactory))
	})
}

func newTenonFilterFactory(b *testing.B, t tenonInstance) filterFactory {
	return func(name string, capacity int) filter {
		f := t.Filter(name)
		_, err := f.Create(b.Context(), capacity, bloomErrorRate)
		require.NoError(b, err)
		return filter{
			add: func(ctx context.Context, key string) error {
				_, err := f.Add(ctx, key)
				return err
			},
			contains: f.Contains,
			addBatch: func(ctx context.Context, keys []string) error { return discardResult(f.AddBatch(ctx, keys)) },
			containsBatch: func(ctx context.Context, keys []string) (bool, error) {
				found, err := f.ContainsBatch(ctx, keys)
				return !slices.Contains(found, false), err
			},
		}
	}
}

// newRedisFilterFactory uses the BF commands if the server supports them, and a bitmap otherwise.
func newRedisFilterFactory(b *testing.B, r redisClient) filterFactory {
	if !r.hasCommand(b, "BF.ADD") {
		require.NoError(b, results.recordSetup(setupFilter, "This Redis has no BF commands, so every filter workload uses a BITFIELD bitmap, hashed in the client"))
		return func(name string, capacity int) filter { return newBitmapFilter(b, r, name, capacity) }
	}
	return func(name string, capacity int) filter {
		reserve := r.B().BfReserve().Key(name).ErrorRate(bloomErrorRate).Capacity(int64(capacity)).Build()
		if err := r.Do(b.Context(), reserve).Error(); err != nil {
			require.ErrorContains(b, err, "exists")
		}
		return filter{
			add: func(ctx context.Context, key string) error {
				return r.write(ctx, r.B().BfAdd().Key(name).Item(key).Build()).Error()
			},
			contains: func(ctx context.Context, key string) (bool, error) {
				return r.Do(ctx, r.B().BfExists().Key(name).Item(key).Build()).AsBool()
			},
			addBatch: func(ctx context.Context, keys []string) error {
				return r.write(ctx, r.B().BfMadd().Key(name).Item(keys...).Build()).Error()
			},
			containsBatch: func(ctx context.Context, keys []string) (bool, error) {
				found, err := r.Do(ctx, r.B().BfMexists().Key(name).Item(keys...).Build()).AsBoolSlice()
				return !slices.Contains(found, false), err
			},
			lookupCommand: func(key string) []string { return []string{"BF.MEXISTS", name, key} },
		}
	}
}

// newBitmapFilter hashes in the client, and accesses all bits of a key with one BITFIELD command.
func newBitmapFilter(b *testing.B, r redisClient, name string, capacity int) filter {
	bits, hashCount := classic.EstimateParameters(uint(capacity), bloomErrorRate)
	r.queryInt(b, r.B().Setbit().Key(name).Offset(int64(bits)).Value(0).Build())
	bitfieldArgs := func(keys []string, subcommand string, value ...string) []string {
		args := make([]string, 0, 4*int(hashCount)*len(keys))
		for _, key := range keys {
			hash := uint(bloom.SumString(key))
			step := hash>>32 | 1
			for i := range hashCount {
				args = append(append(args, subcommand, "u1", strconv.FormatUint(uint64((hash+i*step)%bits), 10)), value...)
			}
		}
		return args
	}
	add := func(ctx context.Context, keys []string) error {
		return r.write(ctx, r.B().Arbitrary("BITFIELD").Keys(name).Args(bitfieldArgs(keys, "SET", "1")...).Build()).Error()
	}
	contains := func(ctx context.Context, keys []string) (bool, error) {
		set, err := r.Do(ctx, r.B().Arbitrary("BITFIELD_RO").Keys(name).Args(bitfieldArgs(keys, "GET")...).ReadOnly()).AsIntSlice()
		return !slices.Contains(set, 0), err
	}
	return filter{
		add:      func(ctx context.Context, key string) error { return add(ctx, []string{key}) },
		contains: func(ctx context.Context, key string) (bool, error) { return contains(ctx, []string{key}) },
		addBatch: add, containsBatch: contains,
		lookupCommand: func(key string) []string {
			return append([]string{"BITFIELD_RO", name}, bitfieldArgs([]string{key}, "GET")...)
		},
	}
}
