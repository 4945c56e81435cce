package engine_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testnet"
)

// An updateFunc builds a transaction from the value that it has read from the counter "n".
type updateFunc func(tx *engine.Tx, n int64) error

func (m mode) increment(tx *engine.Tx, n int64) error {
	m.A.Counter("n").In(tx).Set(n + 1)
	return nil
}

// startUpdate starts an Update on engine A that reads the counter "n" and calls fn. Its result is
// the value that each attempt has read.
func (m mode) startUpdate(ctx context.Context, fn updateFunc) asyncCall[[]int64] {
	return startCall(func() (reads []int64, err error) {
		err = m.A.Update(ctx, func(tx *engine.Tx) error {
			n, err := m.A.Counter("n").In(tx).Get(ctx)
			if err != nil {
				return err
			}
			reads = append(reads, n)
			return fn(tx, n)
		})
		return reads, err
	})
}

// openBatch starts an Update that conflicts once, and then blocks as the first of a batch. After
// resume, it increments the counter "n" from 10 to 11, and later Updates run in order.
func (m mode) openBatch(ctx context.Context, t *testing.T) (first asyncCall[[]int64], resume func()) {
	blocked, resumed := make(chan struct{}), make(chan struct{})
	attemptCount := 0
	first = m.startUpdate(ctx, func(tx *engine.Tx, n int64) error {
		switch attemptCount++; attemptCount {
		case 1:
			assert.NoError(t, m.A.Counter("n").Set(m.ctx, 10))
		case 2:
			close(blocked)
			<-resumed
		}
		return m.increment(tx, n)
	})
	receiveWithTimeout(t, blocked, time.Second)
	return first, func() { close(resumed) }
}

func forEachBatchingMode(t *testing.T, test func(*testing.T, mode)) {
	forEachDurableMode(t, func(t *testing.T, m mode, _ restartFunc) { test(t, m) })
}

func TestUpdatesOfOneKeyShareACommit(t *testing.T) {
	forEachBatchingMode(t, func(t *testing.T, m mode) {
		first, resume := m.openBatch(m.ctx, t)
		readOnly := m.startUpdate(m.ctx, func(*engine.Tx, int64) error { return nil })
		last := m.startUpdate(m.ctx, func(tx *engine.Tx, n int64) error {
			stored, err := m.A.Counter("n").Get(m.ctx)
			assert.NoError(t, err)
			assert.EqualValues(t, 10, stored, "the first Update has committed alone")
			return m.increment(tx, n)
		})
		resume()
		last.waitForResult(t, time.Second).requireEqual(t, []int64{11})
		first.waitForResult(t, time.Second).requireEqual(t, []int64{0, 10})
		readOnly.waitForResult(t, time.Second).requireEqual(t, []int64{11})
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 12)
	})
}

func TestBatchConflictsWithAWriteOfTheSameValue(t *testing.T) {
	forEachBatchingMode(t, func(t *testing.T, m mode) {
		first, resume := m.openBatch(m.ctx, t)
		second := m.startUpdate(m.ctx, m.increment)
		require.NoError(t, m.A.Counter("n").Set(m.ctx, 10))
		resume()
		require.Greater(t, len(first.waitForResult(t, time.Second).requireOK(t)), 2)
		require.Greater(t, len(second.waitForResult(t, time.Second).requireOK(t)), 1)
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 12)
	})
}

func TestUpdateDiscardsWhatItDerivedFromAValueThatNeverCommits(t *testing.T) {
	for name, derive := range map[string]func(mode, *engine.Tx) error{
		"error": func(mode, *engine.Tx) error { return errInjected },
		"write to another key": func(m mode, tx *engine.Tx) error {
			m.keysA.In(tx).Set("derived", "v", engine.Forever)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachBatchingMode(t, func(t *testing.T, m mode) {
				first, resume := m.openBatch(m.ctx, t)
				second := m.startUpdate(m.ctx, func(tx *engine.Tx, n int64) error {
					if n == 11 {
						return derive(m, tx)
					}
					return nil
				})
				require.NoError(t, m.A.Counter("n").Set(m.ctx, 20))
				resume()
				first.waitForResult(t, time.Second).requireOK(t)
				require.EqualValues(t, 11, second.waitForResult(t, time.Second).requireOK(t)[0])
				newOptional(m.keysA.Get(m.ctx, "derived")).requireAbsent(t)
			})
		})
	}
}

func TestUpdateThatFailsDoesNotFailTheRestOfItsBatch(t *testing.T) {
	forEachModeWithMemoryLimit(t, 1<<20, func(t *testing.T, m mode) {
		first, resume := m.openBatch(m.ctx, t)
		tooLarge := m.startUpdate(m.ctx, func(tx *engine.Tx, _ int64) error {
			m.keysA.In(tx).Set("n", strings.Repeat("v", 1<<20), engine.Forever)
			return nil
		})
		resume()
		tooLarge.waitForResult(t, time.Second).requireErrorIs(t, engine.ErrFull)
		first.waitForResult(t, time.Second).requireOK(t)
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 11)
	})
}

func TestUpdateFunctionMayWaitForAnotherUpdateOfItsKey(t *testing.T) {
	forEachBatchingMode(t, func(t *testing.T, m mode) {
		first, resume := m.openBatch(m.ctx, t)
		// The first function blocks until a later Update returns.
		m.startUpdate(m.ctx, m.increment).waitForResult(t, time.Second).requireEqual(t, []int64{10})
		resume()
		first.waitForResult(t, time.Second).requireOK(t)
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 12)

		time.Sleep(time.Second)
		first, resume = m.openBatch(m.ctx, t)
		firstReturned := make(chan struct{})
		second := m.startUpdate(m.ctx, func(tx *engine.Tx, n int64) error {
			<-firstReturned // blocks the batch that has the first Update
			return m.increment(tx, n)
		})
		resume()
		first.waitForResult(t, time.Second).requireOK(t)
		close(firstReturned)
		second.waitForResult(t, time.Second).requireOK(t)
		newResult(m.A.Counter("n").Get(m.ctx)).requireEqual(t, 12)
	})
}

func TestCanceledUpdateDoesNotCancelTheRestOfItsBatch(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		ctx, cancel := context.WithCancel(m.ctx)
		first, resume := m.openBatch(ctx, t)
		second := m.startUpdate(m.ctx, m.increment)
		m.Cluster.Net.Block(testnet.AnyHost, m.hostA)
		resume()
		synctest.Wait()
		queued := m.startUpdate(ctx, m.increment)
		cancel()
		first.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrUnknown, context.Canceled)
		queued.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrNotApplied, context.Canceled)
		m.Cluster.Net.Heal()
		second.waitForResult(t, failoverTimeout).requireEqual(t, []int64{11})
		newResult(m.B.Counter("n").Get(m.ctx)).requireEqual(t, 12)
	})
}

func TestCloseEndsBatchedAndQueuedUpdates(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		first, resume := m.openBatch(m.ctx, t)
		m.Cluster.Net.Block(testnet.AnyHost, m.hostA)
		resume()
		synctest.Wait()
		queued := m.startUpdate(m.ctx, m.increment)
		require.NoError(t, m.A.Close())
		first.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrUnknown, engine.ErrClosed)
		queued.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrNotApplied, engine.ErrClosed)
		m.Cluster.Net.Heal()
	})
}

// Each caller increments a counter until it reaches a limit, and every fourth also writes a second
// key, which no batch accepts.
func TestContendedUpdatesReadEachValueExactlyOnce(t *testing.T) {
	const limit = 300
	forEachMode(t, func(t *testing.T, m mode) {
		var readCounts [limit]atomic.Int32
		var wg sync.WaitGroup
		for i, e := range slices.Repeat([]*engine.Engine{m.A, m.B}, 8) {
			wg.Go(func() {
				for {
					var n int64
					err := e.Update(m.ctx, func(tx *engine.Tx) (err error) {
						if n, err = e.Counter("n").In(tx).Get(m.ctx); n == limit {
							return errInjected
						}
						if e.Counter("n").In(tx).Set(n + 1); i%8 < 2 {
							e.Counter(strconv.Itoa(i)).In(tx).Add(1)
						}
						return err
					})
					stored, getErr := e.Counter("n").Get(m.ctx)
					if assert.NoError(t, getErr); err != nil {
						assert.ErrorIs(t, err, errInjected)
						assert.EqualValues(t, limit, stored)
						return
					}
					assert.Greater(t, stored, n)
					readCounts[n].Add(1)
				}
			})
		}
		wg.Wait()
		for n := range readCounts {
			require.EqualValues(t, 1, readCounts[n].Load(), "committed reads of %d", n)
		}
	})
}
