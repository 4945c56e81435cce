package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestKeyIsSetReadAndDeletedThroughAnyEngine(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newOptional(m.keysB.Get(m.ctx, "resource")).requireAbsent(t)
		newResult(m.lockA.Acquire(m.ctx)).requireOK(t) // locks have a separate namespace
		for _, value := range []string{"open", "", "\x00\xff"} {
			require.NoError(t, m.keysA.Set(m.ctx, "resource", value, engine.Forever))
			newOptional(m.keysB.Get(m.ctx, "resource")).requireEqual(t, value)
		}
		newResult(m.keysB.Delete(m.ctx, "resource")).requireEqual(t, true)
		newResult(m.keysB.Delete(m.ctx, "resource")).requireEqual(t, false)
		newOptional(m.keysA.Get(m.ctx, "resource")).requireAbsent(t)
	})
}

func TestKeyExpiresExactlyAtItsDeadline(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "k", "v", time.Second))
		time.Sleep(time.Second - 1)
		newOptional(m.keysB.TTL(m.ctx, "k")).requireEqual(t, 1)
		time.Sleep(time.Nanosecond)
		newOptional(m.keysB.Get(m.ctx, "k")).requireAbsent(t)
		newOptional(m.keysB.TTL(m.ctx, "k")).requireAbsent(t)
		newResult(m.keysB.Expire(m.ctx, "k", time.Hour)).requireEqual(t, false)
		newResult(m.keysB.SetIfAbsent(m.ctx, "k", "new", time.Second)).requireEqual(t, true)
	})
}

func TestExpireAndSetReplaceTheTimeToLive(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "k", "v", time.Second))
		for _, ttl := range []time.Duration{time.Hour, engine.Forever, time.Second} {
			newResult(m.keysA.Expire(m.ctx, "k", ttl)).requireEqual(t, true)
			newOptional(m.keysB.TTL(m.ctx, "k")).requireEqual(t, ttl)
		}
		require.NoError(t, m.keysA.Set(m.ctx, "k", "v", engine.Forever))
		time.Sleep(2 * time.Second)
		newOptional(m.keysB.TTL(m.ctx, "k")).requireEqual(t, engine.Forever)
		newResult(m.keysB.Exists(m.ctx, "k")).requireEqual(t, true)
		newResult(m.keysB.Exists(m.ctx, "other")).requireEqual(t, false)
	})
}

func TestConditionalSetWritesOnlyIfItsConditionHolds(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.keysA.CompareAndSet(m.ctx, "k", "", "one", engine.Forever)).requireEqual(t, false)
		newResult(m.keysA.SetIfAbsent(m.ctx, "k", "one", engine.Forever)).requireEqual(t, true)
		newResult(m.keysB.SetIfAbsent(m.ctx, "k", "two", engine.Forever)).requireEqual(t, false)
		newResult(m.keysB.CompareAndSet(m.ctx, "k", "two", "three", engine.Forever)).requireEqual(t, false)
		newResult(m.keysB.CompareAndSet(m.ctx, "k", "one", "four", time.Hour)).requireEqual(t, true)
		newOptional(m.keysA.Get(m.ctx, "k")).requireEqual(t, "four")
		newOptional(m.keysA.TTL(m.ctx, "k")).requireEqual(t, time.Hour)
	})
}

func TestStoredBytesAreNeverSharedWithTheCaller(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		keys, value := engine.NewKeys(m.A, engine.Bytes()), []byte("abc")
		require.NoError(t, keys.Set(m.ctx, "k", value, engine.Forever))
		clear(value)
		clear(newOptional(keys.Get(m.ctx, "k")).requireOK(t))
		newOptional(m.keysB.Get(m.ctx, "k")).requireEqual(t, "abc")
	})
}

func TestCodecErrorsKeepTheirCause(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "k", "v", engine.Forever))
		failingCodecKeys := engine.NewKeys(m.B, engine.NewCodec(
			func(int) ([]byte, error) { return nil, errInjected },
			func([]byte) (int, error) { return 0, errInjected }))
		newOptional(failingCodecKeys.Get(m.ctx, "k")).requireErrorIs(t, engine.ErrCodec, errInjected)
		require.ErrorIs(t, failingCodecKeys.Set(m.ctx, "k", 1, engine.Forever), errInjected)
		newOptional(m.keysA.Get(m.ctx, "k")).requireEqual(t, "v")
	})
}

func TestCounterIsADecimalKeyThatKeepsItsTimeToLive(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := m.A.Counter("n")
		newResult(c.Get(m.ctx)).requireEqual(t, 0)
		newResult(c.Add(m.ctx, -2)).requireEqual(t, -2)
		newResult(m.keysB.Expire(m.ctx, "n", time.Second)).requireEqual(t, true)
		require.NoError(t, c.Set(m.ctx, 5))
		newOptional(c.Subtract(m.ctx, 6)).requireAbsent(t)
		newOptional(c.Subtract(m.ctx, 5)).requireEqual(t, 0)
		newResult(c.Add(m.ctx, 7)).requireEqual(t, 7)
		newOptional(m.keysB.Get(m.ctx, "n")).requireEqual(t, "7")
		time.Sleep(time.Second)
		newResult(c.Get(m.ctx)).requireEqual(t, 0)
	})
}

func TestCounterRejectsNonIntegerAndOverflow(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		c := m.A.Counter("n")
		for _, text := range []string{"seven", "", "07", "1.0"} {
			require.NoError(t, m.keysA.Set(m.ctx, "n", text, engine.Forever))
			newResult(c.Get(m.ctx)).requireErrorIs(t, engine.ErrWrongType)
			newResult(c.Add(m.ctx, 1)).requireErrorIs(t, engine.ErrWrongType)
			newOptional(c.Subtract(m.ctx, 1)).requireErrorIs(t, engine.ErrWrongType)
		}
		for boundary, step := range map[int64]int64{math.MaxInt64: 1, math.MinInt64: -1} {
			require.NoError(t, c.Set(m.ctx, boundary))
			newResult(c.Add(m.ctx, step)).requireErrorIs(t, engine.ErrTooLarge)
			newResult(c.Add(m.ctx, 0)).requireEqual(t, boundary)
		}
	})
}

func TestAcknowledgedWritesSurviveARestartAndKeysExpireDuringIt(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		require.NoError(t, m.keysA.Set(m.ctx, "kept", "v", engine.Forever))
		require.NoError(t, m.keysA.Set(m.ctx, "brief", "v", time.Minute))
		newResult(m.A.Counter("n").Add(m.ctx, 3)).requireOK(t)
		newResult(m.A.Filter("seen").Create(m.ctx, 100, 0.01)).requireOK(t)
		newResult(m.A.Filter("seen").Add(m.ctx, "a")).requireOK(t)
		m.offerMessages(t, []string{"done", "open"}, 0)
		require.NoError(t, m.takeMessage(t, time.Second).Ack(m.ctx))

		m = restart(time.Minute)
		newOptional(m.keysA.Get(m.ctx, "kept")).requireEqual(t, "v")
		newOptional(m.keysA.Get(m.ctx, "brief")).requireAbsent(t)
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 3)
		newResult(m.A.Filter("seen").Contains(m.ctx, "a")).requireEqual(t, true)
		require.Equal(t, []string{"open"}, collectMessageIDs(t, m.queueA.List(m.ctx)))
	})
}

func TestLookupsInMemoryAllocateNothing(t *testing.T) {
	e, ctx := newResult(engine.New(engine.Config{})).requireOK(t), t.Context()
	defer e.Close()
	keys, filter := engine.NewKeys(e, engine.String()), e.Filter("seen")
	require.NoError(t, keys.Set(ctx, "present", "v", time.Hour))
	newResult(filter.Create(ctx, 100, 0.01)).requireOK(t)
	newResult(filter.Add(ctx, "present")).requireOK(t)

	for key, expected := range map[string]bool{"present": true, "absent": false} {
		var found, contained bool
		require.Zero(t, testing.AllocsPerRun(1000, func() { _, found, _ = keys.Get(ctx, key) }), key)
		require.Zero(t, testing.AllocsPerRun(1000, func() { contained, _ = filter.Contains(ctx, key) }), key)
		require.Equal(t, expected, found)
		require.Equal(t, expected, contained)
	}
}

func TestCounterSetIfAbsentSetsOnlyMissingCounter(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		newResult(m.A.Counter("stock").SetIfAbsent(m.ctx, 1)).requireEqual(t, true)
		newResult(m.A.Counter("stock").Add(m.ctx, -1)).requireEqual(t, 0)
		newResult(m.B.Counter("stock").SetIfAbsent(m.ctx, 1)).requireEqual(t, false)
		newResult(m.B.Counter("stock").Get(m.ctx)).requireEqual(t, 0)
	})
}
