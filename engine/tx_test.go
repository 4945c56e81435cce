package engine_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

// commitTx runs fn in an Update on engine A.
func (m mode) commitTx(fn func(*engine.Tx)) error {
	return m.A.Update(m.ctx, func(tx *engine.Tx) error {
		fn(tx)
		return nil
	})
}

var noExpirySuffix = " " + engine.Forever.String()

// A txFixture holds initial state for every kind of transaction step.
type txFixture struct {
	mode
	lease    *engine.Lease
	delivery delivery
}

func newTxFixture(t *testing.T, m mode) txFixture {
	for _, key := range []string{"changed", "deleted", "expiring"} {
		require.NoError(t, m.keysA.Set(m.ctx, key, "old", time.Hour))
	}
	require.NoError(t, m.A.Counter("stock").Set(m.ctx, 10))
	newResult(m.A.Filter("seen").Create(m.ctx, 100, 1e-6)).requireOK(t)
	m.offerMessages(t, []string{"taken", "moved", "cancelled", "untouched"}, 0)
	return txFixture{m, newResult(m.lockA.Acquire(m.ctx)).requireOK(t), newResult(m.queueA.Take(m.ctx, time.Hour)).requireOK(t)}
}

func (f txFixture) addEveryStep(tx *engine.Tx) {
	keys, queue := f.keysA.In(tx), f.queueA.In(tx)
	keys.Set("created", "new", engine.Forever)
	keys.Set("changed", "twice", time.Minute)
	keys.Set("changed", "new", engine.Forever)
	keys.Delete("deleted")
	keys.Expire("expiring", time.Minute)
	f.A.Counter("stock").In(tx).Subtract(3)
	f.A.Counter("sold").In(tx).Set(1)
	f.A.Counter("sold").In(tx).Add(2)
	queue.Ack(f.delivery)
	queue.Reschedule("moved", time.Hour)
	queue.Cancel("cancelled")
	queue.Offer("offered", "", 0)
	queue.OfferAt("dated", "", time.Now().Add(time.Hour))
	f.A.Filter("seen").In(tx).Add("key")
	f.lease.In(tx).Release()
}

// describeState returns the fixture's state as read through engine B, one line per item.
func (f txFixture) describeState(t *testing.T) (lines []string) {
	for _, key := range []string{"created", "changed", "deleted", "expiring", "stock", "sold"} {
		if value := newOptional(f.keysB.Get(f.ctx, key)); value.found || value.err != nil {
			lines = append(lines, fmt.Sprint(key, "=", value.requireOK(t), " ", newOptional(f.keysB.TTL(f.ctx, key)).requireOK(t)))
		}
	}
	for message, err := range f.queueB.List(f.ctx) {
		lines = append(lines, fmt.Sprint(newResult(message, err).requireOK(t).ID, " is ", message.State))
	}
	return append(lines,
		fmt.Sprint("seen: ", newResult(f.B.Filter("seen").Contains(f.ctx, "key")).requireOK(t)),
		fmt.Sprint("holders: ", len(newResult(f.lockB.Inspect(f.ctx)).requireOK(t).Holders)))
}

func TestOneTransactionSpansEveryPrimitive(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		f := newTxFixture(t, m)
		require.NoError(t, m.commitTx(f.addEveryStep))
		require.Equal(t, []string{
			"created=new" + noExpirySuffix, "changed=new" + noExpirySuffix, "expiring=old 1m0s", "stock=7" + noExpirySuffix, "sold=3" + noExpirySuffix,
			"dated is delayed", "moved is delayed", "offered is ready", "untouched is ready",
			"seen: true", "holders: 0",
		}, f.describeState(t))
	})
}

func TestFailedTransactionRollsBackEveryKindOfStep(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		f := newTxFixture(t, m)
		before := f.describeState(t)
		for _, failure := range []struct {
			expected error
			add      func(*engine.Tx)
		}{
			{engine.ErrRefused, func(tx *engine.Tx) { m.A.Counter("stock").In(tx).Subtract(8) }},
			{engine.ErrRefused, func(tx *engine.Tx) { m.keysA.In(tx).RequireAbsent("created") }},
			{engine.ErrRefused, func(tx *engine.Tx) { m.keysA.In(tx).Require("changed", "old") }},
			{engine.ErrWrongType, func(tx *engine.Tx) { m.A.Counter("changed").In(tx).Add(1) }},
			{engine.ErrNotFound, func(tx *engine.Tx) { m.A.Filter("missing").In(tx).Add("key") }},
			{engine.ErrStaleReceipt, func(tx *engine.Tx) { m.queueA.In(tx).Ack(f.delivery) }},
			{engine.ErrInvalid, func(tx *engine.Tx) { m.queueA.In(tx).Offer("", "", 0) }},
			{engine.ErrCodec, func(tx *engine.Tx) {
				engine.NewKeys(m.A, engine.JSON[float64]()).In(tx).Set("k", math.NaN(), engine.Forever)
			}},
		} {
			require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
				f.addEveryStep(tx)
				failure.add(tx)
			}), failure.expected)
			require.Equal(t, before, f.describeState(t), failure.expected)
		}
		require.Equal(t, errInjected, m.A.Update(m.ctx, func(tx *engine.Tx) error {
			f.addEveryStep(tx)
			newResult(m.A.Counter("stock").In(tx).Get(m.ctx)).requireEqual(t, 7)
			return errInjected
		}))
		require.Equal(t, before, f.describeState(t))

		require.NoError(t, f.lease.Context().Err())
		require.NoError(t, f.delivery.Ack(m.ctx))
		for _, id := range []string{"moved", "cancelled", "untouched"} {
			require.Equal(t, id, m.takeMessage(t, time.Hour).ID)
		}
	})
}

func TestRolledBackStepsReachNoWaiterAndCauseNoConflict(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		consumer := startCall(func() (delivery, error) { return m.queueB.Take(m.ctx, time.Hour) })
		reader := m.B.Begin()
		newOptional(m.keysB.In(reader).Get(m.ctx, "k")).requireAbsent(t)
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
			m.queueA.In(tx).Offer("a", "", 0)
			m.keysA.In(tx).Set("k", "v", engine.Forever)
			m.keysA.In(tx).RequireAbsent("k")
		}), engine.ErrRefused)
		consumer.requireBlocked(t, time.Second)
		require.NoError(t, reader.Commit(m.ctx))
		m.offerMessage(t, "b", time.Second)
		require.Equal(t, "b", consumer.waitForResult(t, time.Second+maxLatency).requireOK(t).ID)
	})
}

func TestStepResultsAreAvailableOnlyAfterCommit(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		tx := m.A.Begin()
		stock, queue := m.A.Counter("stock").In(tx), m.queueA.In(tx)
		added, remaining := stock.Add(5), stock.Subtract(2)
		expectedTrue := []engine.Result[bool]{queue.Offer("a", "", 0), queue.Reschedule("a", 1), queue.RescheduleAt("a", time.Now()), queue.Cancel("a"), m.keysA.In(tx).Expire("stock", time.Hour)}
		expectedFalse := []engine.Result[bool]{queue.Cancel("a"), m.keysA.In(tx).Delete("missing")}
		require.Zero(t, added.Value())
		require.NoError(t, tx.Commit(m.ctx))
		require.Equal(t, []int64{5, 3}, []int64{added.Value(), remaining.Value()})
		for i, result := range append(expectedTrue, expectedFalse...) {
			require.Equal(t, i < len(expectedTrue), result.Value(), i)
		}
		require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrInvalid)

		tx = m.A.Begin()
		stock = m.A.Counter("stock").In(tx)
		newResult(stock.Get(m.ctx)).requireEqual(t, 3)
		first, second := stock.Subtract(2), stock.Subtract(2)
		require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrRefused)
		require.False(t, first.Refused())
		require.True(t, second.Refused())
		require.Zero(t, first.Value())
		require.NoError(t, m.A.Begin().Commit(m.ctx))
	})
}

func TestUncommittedWritesAreVisibleOnlyToTheirTransaction(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		require.NoError(t, m.keysA.Set(m.ctx, "k", "1", engine.Forever))
		tx := m.A.Begin()
		keys := m.keysA.In(tx)
		newOptional(keys.Get(m.ctx, "k")).requireEqual(t, "1")
		m.A.Counter("k").In(tx).Add(2)
		newOptional(keys.Get(m.ctx, "k")).requireEqual(t, "3")
		keys.Delete("k")
		newOptional(keys.Get(m.ctx, "k")).requireAbsent(t)
		keys.Set("k", "last", engine.Forever)
		newOptional(keys.Get(m.ctx, "k")).requireEqual(t, "last")
		newOptional(m.keysB.Get(m.ctx, "k")).requireEqual(t, "1")
		require.NoError(t, tx.Commit(m.ctx))
		newOptional(m.keysB.Get(m.ctx, "k")).requireEqual(t, "last")
	})
}

func TestTransactionOfManyKeysSeesItsWritesAndGuardsItsReads(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		keys := generateNames("k", 6)
		for _, changed := range keys {
			tx := m.A.Begin()
			for _, key := range keys {
				m.keysA.In(tx).Set(key, "own "+key, engine.Forever)
			}
			for _, key := range keys {
				newOptional(m.keysA.In(tx).Get(m.ctx, key)).requireEqual(t, "own "+key)
			}
			require.NoError(t, m.keysB.Set(m.ctx, changed, "other", engine.Forever))
			require.ErrorIs(t, tx.Commit(m.ctx), engine.ErrConflict, changed)
		}
	})
}

func TestRolledBackDuplicateOfferKeepsExistingMessage(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "old", 0)
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
			for _, id := range []string{"old", "new", "new"} {
				m.queueA.In(tx).Offer(id, "again", time.Hour)
			}
			m.A.Counter("stock").In(tx).Subtract(1)
		}), engine.ErrRefused)
		require.Equal(t, "old", m.takeMessage(t, time.Minute).ID)
		newResult(m.queueA.Cancel(m.ctx, "new")).requireEqual(t, false)
	})
}

func TestStepsThatCannotFailAreUndoneByALaterOneThatDoes(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		m.offerMessage(t, "a", 0)
		m.offerMessage(t, "b", 0)
		stale := newResult(m.queueA.Take(m.ctx, time.Minute)).requireOK(t)
		require.NoError(t, stale.Ack(m.ctx))
		require.ErrorIs(t, m.commitTx(func(tx *engine.Tx) {
			m.queueA.In(tx).Cancel("b")
			m.queueA.In(tx).Ack(stale)
			m.keysA.In(tx).Delete("k")
		}), engine.ErrStaleReceipt)
		require.Equal(t, "b", m.takeMessage(t, time.Minute).ID)
	})
}
