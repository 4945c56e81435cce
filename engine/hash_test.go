package engine_test

import (
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func newCartHash(e *engine.Engine) engine.Hash[string] {
	return engine.NewHash(e, "cart", engine.String())
}

func collectItems[T any](items iter.Seq2[T, error]) (all callResult[[]T]) {
	for item, err := range items {
		if all.err = err; err == nil {
			all.value = append(all.value, item)
		}
	}
	return all
}

func TestHashStoresFieldsAndIsDeletedWhenEmpty(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := newCartHash(m.A), newCartHash(m.B)
		newOptional(b.Get(m.ctx, "tea")).requireAbsent(t)
		newResult(b.All(m.ctx)).requireEqual(t, map[string]string{})
		require.NoError(t, a.Set(m.ctx, "tea", "green", engine.Forever))
		newResult(a.SetIfAbsent(m.ctx, "tea", "black", engine.Forever)).requireEqual(t, false)
		newResult(a.SetIfAbsent(m.ctx, "bag", "", engine.Forever)).requireEqual(t, true)
		newResult(a.Add(m.ctx, "cups", 3)).requireEqual(t, 3)
		newResult(b.Add(m.ctx, "cups", -1)).requireEqual(t, 2)
		require.ErrorContains(t, newResult(b.Add(m.ctx, "cups", math.MaxInt64)).err, "the counter would overflow")
		newOptional(b.Get(m.ctx, "tea")).requireEqual(t, "green")
		newResult(b.Exists(m.ctx, "bag")).requireEqual(t, true)
		newResult(b.Len(m.ctx)).requireEqual(t, 3)
		newResult(b.All(m.ctx)).requireEqual(t, map[string]string{"tea": "green", "bag": "", "cups": "2"})
		for _, field := range []string{"tea", "bag", "cups"} {
			collectItems(m.keysB.List(m.ctx, "")).requireEqual(t, []string{"cart"})
			newResult(a.Delete(m.ctx, field)).requireEqual(t, true)
			newResult(b.Delete(m.ctx, field)).requireEqual(t, false)
			newResult(b.Exists(m.ctx, field)).requireEqual(t, false)
		}
		newResult(m.keysB.Delete(m.ctx, "cart")).requireEqual(t, false)
	})
}

func TestFieldsExpireIndividuallyOrWithTheirHash(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := newCartHash(m.A), newCartHash(m.B)
		for _, field := range []string{"added", "rewritten", "saved", "extended"} {
			require.NoError(t, a.Set(m.ctx, field, "1", time.Second))
		}
		newResult(a.Add(m.ctx, "added", 1)).requireEqual(t, 2)
		require.NoError(t, a.Set(m.ctx, "rewritten", "1", engine.Forever))
		newResult(a.Expire(m.ctx, "saved", engine.Forever)).requireEqual(t, true)
		newResult(a.Expire(m.ctx, "extended", time.Hour)).requireEqual(t, true)
		newResult(m.keysA.Expire(m.ctx, "cart", 2*time.Second)).requireEqual(t, true)
		newOptional(b.TTL(m.ctx, "saved")).requireEqual(t, engine.Forever)
		require.InDelta(t, time.Second, newOptional(b.TTL(m.ctx, "added")).requireOK(t), float64(maxLatency))
		time.Sleep(time.Second)
		newResult(b.All(m.ctx)).requireEqual(t, map[string]string{"rewritten": "1", "saved": "1", "extended": "1"})
		newResult(b.Expire(m.ctx, "added", time.Hour)).requireEqual(t, false)
		time.Sleep(time.Second)
		newResult(b.Len(m.ctx)).requireEqual(t, 0)
	})
}

func TestKeyAndFieldListsArePaginated(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		all, h := generateNames("user:", 2001), newCartHash(m.A)
		var fields []engine.Field[string]
		require.NoError(t, m.commitTx(func(tx *engine.Tx) {
			for _, name := range all {
				m.keysA.In(tx).Set(name, "", engine.Forever)
				h.In(tx).Set(name, name, engine.Forever)
				fields = append(fields, engine.Field[string]{Name: name, Value: name})
			}
			m.keysA.In(tx).Set("user", "", engine.Forever)
			m.keysA.In(tx).Set("users", "", engine.Forever)
			m.keysA.In(tx).Set("user:brief", "", time.Millisecond)
		}))
		time.Sleep(time.Millisecond)
		collectItems(m.keysB.List(m.ctx, "user:")).requireEqual(t, all)
		collectItems(m.keysB.List(m.ctx, all[7])).requireEqual(t, all[7:8])
		collectItems(m.keysB.List(m.ctx, "x")).requireEqual(t, nil)
		collectItems(newCartHash(m.B).Fields(m.ctx)).requireEqual(t, fields)
		for key, err := range m.keysB.List(m.ctx, "") {
			newResult(key, err).requireEqual(t, "cart")
			break
		}
		collectItems(engine.NewHash(m.B, "cart", engine.JSON[int]()).Fields(m.ctx)).requireErrorIs(t, engine.ErrCodec)
	})
}

func TestHashTooLargeForOneResultIsReadByPages(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		for _, field := range []string{"a", "b"} {
			require.NoError(t, newCartHash(m.A).Set(m.ctx, field, strings.Repeat("x", engine.MaxValue), engine.Forever))
		}
		newResult(newCartHash(m.B).All(m.ctx)).requireErrorIs(t, engine.ErrTooLarge)
		require.Len(t, collectItems(newCartHash(m.B).Fields(m.ctx)).requireOK(t), 2)
	})
}

func TestWrongTypeErrorHasSameTextForEveryOperation(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ctx, h := m.ctx, newCartHash(m.A)
		requireWrongType := func(errs ...error) {
			for i, err := range errs {
				assert.ErrorIs(t, err, engine.ErrWrongType, i)
				assert.EqualError(t, err, `tenon: wrong type of value: key "cart": the key holds another type of value`, i)
			}
		}
		require.NoError(t, m.keysA.Set(ctx, "cart", "1", engine.Forever))
		requireWrongType(
			newOptional(h.Get(ctx, "f")).err, newResult(h.Exists(ctx, "f")).err, newOptional(h.TTL(ctx, "f")).err, newResult(h.Len(ctx)).err,
			h.Set(ctx, "f", "v", engine.Forever), newResult(h.SetIfAbsent(ctx, "f", "v", engine.Forever)).err, newResult(h.Add(ctx, "f", 1)).err,
			newResult(h.Delete(ctx, "f")).err, newResult(h.Expire(ctx, "f", engine.Forever)).err, newResult(h.All(ctx)).err, collectItems(h.Fields(ctx)).err,
			m.commitTx(func(tx *engine.Tx) { h.In(tx).Set("f", "v", engine.Forever) }),
		)
		newResult(m.keysA.Delete(ctx, "cart")).requireEqual(t, true)
		require.NoError(t, h.Set(ctx, "f", "v", engine.Forever))
		requireWrongType(
			newOptional(m.keysA.Get(ctx, "cart")).err, m.keysA.Set(ctx, "cart", "v", engine.Forever),
			newResult(m.A.Counter("cart").Add(ctx, 1)).err, newResult(m.A.Counter("cart").Get(ctx)).err,
			newOptional(m.A.Counter("cart").Subtract(ctx, 1)).err, m.A.Counter("cart").Set(ctx, 1),
		)
		newResult(h.Add(ctx, "f", 1)).requireErrorIs(t, engine.ErrWrongType)
		newResult(h.All(ctx)).requireEqual(t, map[string]string{"f": "v"})
	})
}

func TestHashStepsSeeEachOtherAndRollBackTogether(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		h := newCartHash(m.A)
		require.NoError(t, h.Set(m.ctx, "old", "v", time.Hour))
		for _, isRefused := range []bool{true, false} {
			tx := m.A.Begin()
			deleted := h.In(tx).Delete("old")
			h.In(tx).Set("n", "5", engine.Forever)
			sum := h.In(tx).Add("n", 2)
			newOptional(h.In(tx).Get(m.ctx, "n")).requireEqual(t, "7")
			if isRefused {
				m.keysA.In(tx).Require("k", "v")
			}
			newResult(h.All(m.ctx)).requireEqual(t, map[string]string{"old": "v"})
			require.InDelta(t, time.Hour, newOptional(h.TTL(m.ctx, "old")).requireOK(t), float64(maxLatency))
			require.Equal(t, map[bool]error{true: engine.ErrRefused}[isRefused], tx.Commit(m.ctx))
			require.Equal(t, !isRefused, deleted.Value() && sum.Value() == 7)
		}
		newResult(newCartHash(m.B).All(m.ctx)).requireEqual(t, map[string]string{"n": "7"})

		tx := m.A.Begin()
		newOptional(h.In(tx).Get(m.ctx, "n")).requireEqual(t, "7")
		require.NoError(t, newCartHash(m.B).Set(m.ctx, "another", "v", engine.Forever))
		require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrConflict)
	})
}

func TestLocalReadsCatchUpAndOnAMemberNeedNoQuorum(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.newCaches(t, cacheConfig{})
		require.NoError(t, m.keysA.Local().Set(m.ctx, "k", "v", engine.Forever))
		require.NoError(t, m.keysA.Set(m.ctx, "brief", "v", 2*time.Second))
		require.NoError(t, newCartHash(m.A).Local().Set(m.ctx, "f", "v", engine.Forever))
		newOptional(a.Local().Get(m.ctx, "k", newConstantLoader("v", 0))).requireEqual(t, "v")
		newResult(m.A.Filter("seen").Create(m.ctx, 10, 1e-6)).requireOK(t)
		newResult(m.A.Filter("seen").Add(m.ctx, "k")).requireOK(t)
		time.Sleep(time.Second)
		if m.Name == "member" {
			m.Cluster.Net.Isolate(m.Cluster.Followers()[0])
			newOptional(m.keysB.Get(contextWithTimeout(t, maxLatency), "k")).requireErrorIs(t, engine.ErrNotApplied)
		}

		ctx := contextWithTimeout(t, maxLatency)
		newOptional(m.keysB.Local().Get(ctx, "brief")).requireEqual(t, "v")
		collectItems(m.keysB.Local().List(ctx, "")).requireEqual(t, []string{"brief", "cart", "k"})
		newResult(newCartHash(m.B).Local().All(ctx)).requireEqual(t, map[string]string{"f": "v"})
		newOptional(b.Local().Get(ctx, "k", newConstantLoader("loaded", 0))).requireEqual(t, "v")
		newResult(m.B.Filter("seen").Local().Contains(ctx, "k")).requireEqual(t, true)
		time.Sleep(time.Second + 200*time.Millisecond)
		newOptional(m.keysB.Local().Get(m.ctx, "brief")).requireAbsent(t)
		newOptional(b.Local().Get(m.ctx, "cold", newConstantLoader("loaded", 0))).requireEqual(t, "loaded")
	})
}
