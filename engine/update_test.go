package engine_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
)

func TestCommitConflictsWithAnyChangeToAKeyThatItRead(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		set := func(key string) { require.NoError(t, m.keysB.Set(m.ctx, key, "v", time.Second)) }
		remove := func(key string) { newResult(m.keysB.Delete(m.ctx, key)).requireEqual(t, true) }
		expire := func(string) { time.Sleep(time.Second) }
		type changes []func(string)
		for key, c := range map[string]struct{ before, between changes }{
			"set to the same value":    {changes{set}, changes{set}},
			"deleted":                  {changes{set}, changes{remove}},
			"expired":                  {changes{set}, changes{expire}},
			"deleted and set again":    {changes{set}, changes{remove, set}},
			"absent and then set":      {nil, changes{set}},
			"absent, set and deleted":  {nil, changes{set, remove}},
			"absent, set and expired":  {nil, changes{set, expire}},
			"expired, set and deleted": {changes{set, expire}, changes{set, remove}},
		} {
			for _, change := range c.before {
				change(key)
			}
			tx := m.A.Begin()
			require.NoError(t, newOptional(m.keysA.In(tx).Get(m.ctx, key)).err)
			m.keysA.In(tx).Set("result", key, engine.Forever)
			for _, change := range c.between {
				change(key)
			}
			require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrConflict, key)
		}
		newOptional(m.keysB.Get(m.ctx, "result")).requireAbsent(t)

		tx := m.A.Begin()
		newOptional(m.keysA.In(tx).Get(m.ctx, "absent")).requireAbsent(t)
		set("other")
		remove("other")
		require.NoError(t, tx.Commit(m.ctx))
	})
}

func TestUpdateLosesNoIncrementUnderContention(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var wg sync.WaitGroup
		for _, e := range slices.Repeat([]*engine.Engine{m.A, m.B}, 10) {
			wg.Go(func() {
				assert.NoError(t, e.Update(m.ctx, func(tx *engine.Tx) error {
					n, err := e.Counter("n").In(tx).Get(m.ctx)
					time.Sleep(time.Millisecond)
					e.Counter("n").In(tx).Set(n + 1)
					return err
				}))
			})
		}
		wg.Wait()
		newResult(m.B.Counter("n").Get(m.ctx)).requireEqual(t, 20)
	})
}

func TestUpdateRetriesErrorCausedByInconsistentRead(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		calls := 0
		require.NoError(t, m.A.Update(m.ctx, func(tx *engine.Tx) error {
			x := newResult(m.A.Counter("x").In(tx).Get(m.ctx)).requireOK(t)
			if calls++; calls == 1 {
				require.NoError(t, m.commitTx(func(other *engine.Tx) {
					m.A.Counter("x").In(other).Add(1)
					m.A.Counter("y").In(other).Add(1)
				}))
			}
			if x != newResult(m.A.Counter("y").In(tx).Get(m.ctx)).requireOK(t) {
				return errInjected
			}
			return nil
		}))
		require.Equal(t, 2, calls)
	})
}

func TestUpdateRetriesConflictDetectedByReadOfOwnWrite(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		calls := 0
		require.NoError(t, m.A.Update(m.ctx, func(tx *engine.Tx) error {
			n := m.A.Counter("n").In(tx)
			n.Set(newResult(n.Get(m.ctx)).requireOK(t) + 1)
			if calls++; calls == 1 {
				newResult(m.B.Counter("n").Add(m.ctx, 10)).requireOK(t)
			}
			return newResult(n.Get(m.ctx)).err
		}))
		newResult(m.B.Counter("n").Get(m.ctx)).requireEqual(t, 11)
	})
}

func TestUpdateThatAlwaysConflictsEndsWithItsContext(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		err := m.A.Update(contextWithTimeout(t, 10*time.Millisecond+1), func(tx *engine.Tx) error {
			newResult(m.A.Counter("n").In(tx).Get(m.ctx)).requireOK(t)
			return newResult(m.B.Counter("n").Add(m.ctx, 1)).err
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestUpdateThatFailsHasChangedNothingEvenIfItsFunctionCommits(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		err := m.A.Update(m.ctx, func(tx *engine.Tx) error {
			m.A.Counter("n").In(tx).Add(1)
			return tx.Commit(m.ctx)
		})
		require.Equal(t, err == nil, newResult(m.B.Counter("n").Get(m.ctx)).requireOK(t) == 1, err)
	})
}

func TestFlashSaleSellsExactlyItsStockWithoutOneRetry(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.A.Counter("stock").Set(m.ctx, 100))
		var calls, sold atomic.Int32
		var wg sync.WaitGroup
		for i, order := range generateNames("order", 1000) {
			e := []*engine.Engine{m.A, m.B}[i%2]
			wg.Go(func() {
				err := e.Update(m.ctx, func(tx *engine.Tx) error {
					calls.Add(1)
					engine.NewQueue(e, "jobs", engine.String()).In(tx).Offer(order, "", time.Hour)
					e.Counter("stock").In(tx).Subtract(1)
					return nil
				})
				if err == nil {
					sold.Add(1)
				} else {
					assert.ErrorIs(t, err, engine.ErrRefused)
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 100, sold.Load())
		require.EqualValues(t, 1000, calls.Load())
		newResult(m.B.Counter("stock").Get(m.ctx)).requireEqual(t, 0)
		m.requireCounts(t, delay.Counts{Delayed: 100})
	})
}

func TestMessageDeliveredTwiceTakesEffectOnce(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "timeout", 0)
		returnStock := func(d delivery) error {
			return m.commitTx(func(tx *engine.Tx) {
				m.A.Counter("stock").In(tx).Add(1)
				m.queueA.In(tx).Ack(d)
			})
		}
		first, second := newResult(m.queueA.Take(m.ctx, time.Second)).requireOK(t), newResult(m.queueA.Take(m.ctx, time.Second)).requireOK(t)
		require.ErrorIs(t, returnStock(first), engine.ErrStaleReceipt)
		require.NoError(t, returnStock(second))
		require.ErrorIs(t, returnStock(second), engine.ErrStaleReceipt)
		newResult(m.B.Counter("stock").Get(m.ctx)).requireEqual(t, 1)
	})
}
