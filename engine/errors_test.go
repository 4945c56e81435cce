package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testnet"
)

// callEachPrimitive runs reads and writes on engine A and returns their errors.
func (m mode) callEachPrimitive(ctx context.Context) []error {
	errs := []error{
		m.keysA.Set(ctx, "k", "v", engine.Forever),
		newOptional(m.keysA.Get(ctx, "k")).err,
		newResult(m.lockA.Acquire(ctx)).err,
		newResult(engine.AcquireAll(ctx, m.lockA)).err,
		newResult(m.queueA.Offer(ctx, "b", "", 0)).err,
		newResult(m.queueA.Take(ctx, time.Minute)).err,
		newResult(m.queueA.PurgeDead(ctx)).err,
		newResult(m.A.Filter("seen").Create(ctx, 10, 0.1)).err,
		m.A.Update(ctx, func(tx *engine.Tx) error {
			m.A.Counter("k").In(tx).Add(1)
			return nil
		}),
	}
	for _, err := range m.queueA.List(ctx) {
		errs = append(errs, err)
	}
	return errs
}

func (m mode) requireStateUnchanged(t *testing.T) {
	t.Helper()
	newOptional(m.keysB.Get(m.ctx, "k")).requireAbsent(t)
	requireUnlocked(t, m.lockB)
	m.requireCounts(t, delay.Counts{})
	newResult(m.B.Filter("seen").Info(m.ctx)).requireErrorIs(t, engine.ErrNotFound)
}

func TestCallWithCancelledContextIsNotApplied(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		ctx, cancel := context.WithCancel(m.ctx)
		cancel()
		for _, err := range m.callEachPrimitive(ctx) {
			require.ErrorIs(t, err, engine.ErrNotApplied)
			require.ErrorIs(t, err, context.Canceled)
			require.NotErrorIs(t, err, engine.ErrUnknown)
		}
		m.requireStateUnchanged(t)
	})
}

func TestWriteWhoseReplyIsLostTakesEffectOnce(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		requireAppliedOnce := func() { newResult(m.B.Counter("n").Get(m.ctx)).requireEqual(t, 1) }
		callWithLostReply(t, m, func() (int64, error) { return m.A.Counter("n").Add(m.ctx, 1) }, requireAppliedOnce).requireEqual(t, 1)
		requireAppliedOnce()
	})
}

func TestTimedOutWriteIsUnknownAndTimedOutReadIsNotApplied(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		m.Cluster.Net.Block(m.Cluster.Leader(), m.hostA)
		write := newResult(m.A.Counter("n").Add(contextWithTimeout(t, maxLatency), 1))
		write.requireErrorIs(t, engine.ErrUnknown, context.DeadlineExceeded)
		require.NotErrorIs(t, write.err, engine.ErrNotApplied)
		newResult(m.A.Counter("n").Get(contextWithTimeout(t, maxLatency))).requireErrorIs(t, engine.ErrNotApplied, context.DeadlineExceeded)
		m.Cluster.Net.Heal()
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 1)
	})
}

func TestWriteThatOutlivesItsSessionIsUnknownAndNotRepeated(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		m.Cluster.Net.Block(testnet.AnyHost, m.hostA)
		newResult(m.A.Counter("n").Add(m.ctx, 1)).requireErrorIs(t, engine.ErrUnknown)
		m.Cluster.Net.Heal()
		newResult(m.A.Counter("n").Add(m.ctx, 1)).requireEqual(t, 2)
	})
}

func TestWriteWithoutReachableLeaderIsNotAppliedOrBlocks(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		m.Cluster.Net.Isolate(m.hostA)
		time.Sleep(sessionTimeout)
		newResult(m.A.Counter("n").Add(contextWithTimeout(t, time.Second), 10)).requireErrorIs(t, engine.ErrNotApplied, context.DeadlineExceeded)
		blockedWrite := startCall(func() (int64, error) { return m.A.Counter("n").Add(m.ctx, 1) })
		blockedWrite.requireBlocked(t, sessionTimeout)
		m.Cluster.Net.Heal()
		blockedWrite.waitForResult(t, sessionTimeout).requireEqual(t, 1)
	})
}

func TestTransactionRejectsHandleOfAnotherEngine(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		other := newResult(engine.New(engine.Config{})).requireOK(t)
		defer other.Close()
		err := m.commitTx(func(tx *engine.Tx) { other.Counter("k").In(tx).Add(1) })
		require.ErrorIs(t, err, engine.ErrInvalid)
		require.ErrorContains(t, err, "different engines")
		m.requireStateUnchanged(t)
	})
}
