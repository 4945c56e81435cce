package raftstore_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

// leaseRead repeats read until a read lease of e serves it.
func leaseRead(t *testing.T, e *engine.Engine, read func()) {
	t.Helper()
	for range 5000 {
		if isLeased(e, read) {
			return
		}
		synctest.Wait()
	}
	t.Fatal("the read was never leased")
}

func isLeased(e *engine.Engine, read func()) bool {
	before := e.ReadLeaseStats().Hits
	read()
	return e.ReadLeaseStats().Hits > before
}

func leaseCounter(t *testing.T, e *engine.Engine) {
	t.Helper()
	leaseRead(t, e, func() { readCounter(t, e) })
}

func measureTime(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func TestWriteInvalidatesEveryKindOfLeasedRead(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		ctx, writer := t.Context(), c.Dial("writer")
		_, err := writer.Filter("f").Create(ctx, 1000, 1e-6)
		require.NoError(t, err)
		newCache := func(e *engine.Engine) *engine.Cache[string] {
			cache, err := engine.NewCache(e, "c", engine.String(), engine.CacheConfig{})
			require.NoError(t, err)
			return cache
		}
		for i, reader := range []*engine.Engine{c.Dial("reader"), c.Node(c.Followers()[0]).Engine()} {
			key := fmt.Sprint("k", i)
			requireInvalidated := func(read func() (string, bool, error), write func(value string) error) {
				t.Helper()
				for _, expected := range []string{"first", "second"} {
					require.NoError(t, write(expected))
					leaseRead(t, reader, func() {
						actual, _, err := read()
						require.NoError(t, err)
						require.Equal(t, expected, actual)
					})
				}
			}
			requireInvalidated(
				func() (string, bool, error) { return engine.NewKeys(reader, engine.String()).Get(ctx, key) },
				func(value string) error {
					return engine.NewKeys(writer, engine.String()).Set(ctx, key, value, time.Hour)
				})
			requireInvalidated(
				func() (string, bool, error) { return engine.NewHash(reader, "h", engine.String()).Get(ctx, key) },
				func(value string) error {
					tx := writer.Begin()
					engine.NewHash(writer, "h", engine.String()).In(tx).Set(key, value, engine.Forever)
					return tx.Commit(ctx)
				})
			requireInvalidated(
				func() (string, bool, error) { return newCache(reader).Get(ctx, key, nil) },
				func(value string) error { return newCache(writer).Set(ctx, key, value) })

			requireContains := func(expected bool) func() {
				return func() {
					actual, err := reader.Filter("f").Contains(ctx, key)
					require.NoError(t, err)
					require.Equal(t, expected, actual)
				}
			}
			leaseRead(t, reader, requireContains(false))
			grantCount := c.Node(c.Leader()).Stats().ReadLeases.Grants
			tx := writer.Begin()
			writer.Filter("f").In(tx).Add(key)
			engine.NewKeys(writer, engine.String()).In(tx).RequireAbsent(key)
			require.ErrorIs(t, tx.Commit(ctx), engine.ErrRefused)
			leaseRead(t, reader, requireContains(false))
			_, err = writer.Filter("f").Add(ctx, key)
			require.NoError(t, err)
			leaseRead(t, reader, requireContains(true))
			require.Equal(t, grantCount, c.Node(c.Leader()).Stats().ReadLeases.Grants, "an addition does not send the filter again")
			require.EqualValues(t, 3, reader.ReadLeaseStats().Invalidations)
		}
	})
}

func TestUnreachableEngineDelaysOneWriteAndNoUnrelatedOne(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader, writer := c.Dial("reader"), c.Dial("writer")
		incrementCounter(t, writer, 1)
		leaseCounter(t, reader)
		c.Net.Isolate("reader")

		var delay time.Duration
		var write sync.WaitGroup
		write.Go(func() { delay = measureTime(func() { incrementCounter(t, writer, 1) }) })
		synctest.Wait()
		require.Less(t, measureTime(func() {
			_, err := writer.Counter("unrelated").Add(t.Context(), 1)
			require.NoError(t, err)
		}), 20*time.Millisecond)
		value, ok := tryReadCounter(t, reader)
		require.True(t, ok && value == 1, "the lease is still valid")
		require.EqualValues(t, 1, readCounter(t, writer), "the write is not visible elsewhere")

		write.Wait()
		require.InDelta(t, 300*time.Millisecond, delay, float64(100*time.Millisecond))
		_, ok = tryReadCounter(t, reader)
		require.False(t, ok)
		require.Less(t, measureTime(func() { incrementCounter(t, writer, 1) }), 20*time.Millisecond)

		c.Net.Heal()
		leaseRead(t, reader, func() { require.EqualValues(t, 3, readCounter(t, reader)) })
	})
}

func TestClosedEngineDelaysNoWrite(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader, writer := c.Dial("reader"), c.Dial("writer")
		incrementCounter(t, writer, 1)
		leaseCounter(t, reader)
		require.Less(t, measureTime(func() {
			require.NoError(t, reader.Close())
			incrementCounter(t, writer, 1)
		}), 20*time.Millisecond)
	})
}

// The reader is unreachable throughout, so it relies only on the expiry of its lease.
func TestNoWriteCompletesUnderAnEarlierLoopsEngineLease(t *testing.T) {
	events := map[string]func(*testing.T, *testcluster.Cluster){
		"transfer":   func(_ *testing.T, c *testcluster.Cluster) { c.Node(c.Leader()).StepDown() },
		"new member": func(_ *testing.T, c *testcluster.Cluster) { c.Join("n4") },
		"partition":  func(_ *testing.T, c *testcluster.Cluster) { c.Net.Isolate(c.Leader()) },
	}
	for name, trigger := range events {
		t.Run(name, func(t *testing.T) {
			runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
				reader, writer := c.Dial("reader"), c.Node(c.Followers()[0]).Engine()
				incrementCounter(t, writer, 1)
				leaseCounter(t, reader)
				c.Net.Isolate("reader")
				trigger(t, c)
				incrementCounter(t, writer, 1)
				_, ok := tryReadCounter(t, reader)
				require.False(t, ok)
			})
		})
	}
}

func TestRestartedSoleVoterWaitsForItsEngineLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 1)
		reader := c.Dial("reader")
		leaseCounter(t, reader)
		c.Net.Isolate("reader")
		require.NoError(t, c.Stop("n1"))
		incrementCounter(t, c.Restart("n1").Engine(), 1)
		_, ok := tryReadCounter(t, reader)
		require.False(t, ok)
	})
}

func TestTransferDoesNotWaitForReachableEngines(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		leader := c.Leader()
		leaseCounter(t, c.Dial("reader"))
		require.Less(t, measureTime(c.Node(leader).StepDown), 100*time.Millisecond)
		require.NotEqual(t, leader, c.Leader())
	})
}

func TestLeasedKeyExpiresOnTime(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader := c.Dial("reader")
		keys := engine.NewKeys(reader, engine.String())
		require.NoError(t, keys.Set(t.Context(), "k", "v", time.Second))
		remaining, _, err := keys.TTL(t.Context(), "k")
		require.NoError(t, err)
		for expiry := time.Now().Add(remaining); time.Since(expiry) < time.Second; time.Sleep(7 * time.Millisecond) {
			expected := time.Now().Before(expiry)
			actual, err := keys.Exists(t.Context(), "k")
			require.NoError(t, err)
			require.Equal(t, expected, actual)
		}
		require.Greater(t, reader.ReadLeaseStats().Hits, int64(200), "the key is leased while present and while absent")
	})
}

func TestKeyThatIsWrittenAsOftenAsReadIsNotLeased(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader, writer := c.Dial("reader"), c.Dial("writer")
		for range 100 {
			incrementCounter(t, writer, 1)
			readCounter(t, reader)
			readCounter(t, reader)
		}
		require.Zero(t, c.Node(c.Leader()).Stats().ReadLeases.Grants)
	})
}

func TestQuorumReadsUseNoLease(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader := c.Dial("reader")
		for range 100 {
			readCounter(t, reader)
			synctest.Wait()
		}
		require.Zero(t, reader.ReadLeaseStats())
		require.Zero(t, c.Node(c.Leader()).Stats().ReadLeases)
	}, withQuorumReads)
}

func TestLeasedHitsKeepAValueInABoundedCache(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		reader := c.Dial("reader")
		cache, err := engine.NewCache(reader, "c", engine.String(), engine.CacheConfig{Size: 64})
		require.NoError(t, err)
		require.NoError(t, cache.Set(t.Context(), "hot", "v"))
		for i := range 300 {
			require.NoError(t, cache.Set(t.Context(), fmt.Sprint(i), "v"))
			for range 3 {
				_, _, err := cache.Get(t.Context(), "hot", nil) // fails on a miss
				require.NoError(t, err)
				synctest.Wait()
			}
		}
		require.Greater(t, reader.ReadLeaseStats().Hits, int64(450))
	})
}

func TestBoundedCacheEvictsNoValueThatAnEngineCanStillRead(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		newCache := func(e *engine.Engine) *engine.Cache[string] {
			cache, err := engine.NewCache(e, "c", engine.String(), engine.CacheConfig{Size: 64})
			require.NoError(t, err)
			return cache
		}
		ctx, reader := t.Context(), c.Dial("reader")
		readerCache, writerCache := newCache(reader), newCache(c.Dial("writer"))
		readHotKey := func() {
			_, _, err := readerCache.Get(ctx, "hot", nil) // fails on a miss
			require.NoError(t, err)
		}
		require.NoError(t, writerCache.Set(ctx, "hot", "v"))
		leaseRead(t, reader, readHotKey)
		c.Net.Isolate("reader")

		var writes sync.WaitGroup
		defer writes.Wait()
		for i := range 100 {
			writes.Go(func() { assert.NoError(t, writerCache.Set(ctx, fmt.Sprint(i), "v")) })
		}
		time.Sleep(50 * time.Millisecond)
		_, _, err := writerCache.Get(ctx, "hot", nil)
		require.True(t, isLeased(reader, readHotKey))
		require.NoError(t, err, "a hit must not follow a miss")
	})
}

func TestGuardRejectsAbsentKeysLocallyUnlessTheyAreCached(t *testing.T) {
	runOnCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		ctx, reader, writer := t.Context(), c.Dial("reader"), c.Dial("writer")
		newCache := func(e *engine.Engine, guard string) *engine.Cache[string] {
			cache, err := engine.NewCache(e, "c", engine.String(), engine.CacheConfig{Guard: guard})
			require.NoError(t, err)
			return cache
		}
		createFilter := func(name string) {
			_, err := writer.Filter(name).Create(ctx, 1000, 1e-6)
			require.NoError(t, err)
		}
		cache, absentCount := newCache(reader, "f"), 0
		requireFound := func(key string, expected bool) {
			t.Helper()
			_, actual, err := cache.Get(ctx, key, nil) // fails if it needs a load
			require.NoError(t, err)
			require.Equal(t, expected, actual)
		}
		readAbsentKey := func() {
			absentCount++
			requireFound(fmt.Sprint("absent", absentCount), false)
		}
		createFilter("f")
		leaseRead(t, reader, readAbsentKey)
		require.NoError(t, newCache(writer, "f").Set(ctx, "guarded", "v"))
		requireFound("guarded", true)
		require.True(t, isLeased(reader, readAbsentKey))

		require.NoError(t, newCache(writer, "").Set(ctx, "unguarded", "v"))
		requireFound("unguarded", true)
		require.NoError(t, cache.Invalidate(ctx, "unguarded"))
		leaseRead(t, reader, readAbsentKey)

		createFilter("rebuilt")
		require.NoError(t, writer.Filter("f").Replace(ctx, "rebuilt"))
		for range 200 {
			readAbsentKey()
			synctest.Wait()
		}
		requireFound("guarded", true)
	})
}
