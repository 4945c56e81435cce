//go:build unix

package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

const callerCount = 24

func waitForProgress(t *testing.T, progress *atomic.Int64, increment int64) {
	t.Helper()
	target := progress.Load() + increment
	require.Eventually(t, func() bool { return progress.Load() >= target }, testTimeout, pollInterval)
}

// A writeRecorder performs one caller's writes, and records those that were acknowledged.
type writeRecorder struct {
	keys, messages, filterKeys               []string
	ackedIncrements, indeterminateIncrements int64
	lastToken                                uint64
}

// writeEachKind writes a key, a counter, a message and a filter key, and acquires a lock. It stops
// at the first error.
func (r *writeRecorder) writeEachKind(ctx context.Context, e *engine.Engine, id string) error {
	if err := engine.NewKeys(e, engine.String()).Set(ctx, id, "value of "+id, engine.Forever); err != nil {
		return err
	}
	r.keys = append(r.keys, id)
	if _, err := e.Counter("count").Add(ctx, 1); err != nil {
		r.indeterminateIncrements++
		return err
	}
	r.ackedIncrements++
	if _, err := engine.NewQueue(e, "queue", engine.String()).Offer(ctx, id, "payload of "+id, time.Hour); err != nil {
		return err
	}
	r.messages = append(r.messages, id)
	if _, err := e.Filter("filter").Add(ctx, id); err != nil {
		return err
	}
	r.filterKeys = append(r.filterKeys, id)
	lease, err := e.Lock(id).WithLease(time.Hour).Acquire(ctx)
	if err != nil {
		return err
	}
	if lease.Token() <= r.lastToken {
		return fmt.Errorf("token %d came after %d", lease.Token(), r.lastToken)
	}
	r.lastToken = lease.Token()
	return nil
}

func (r *writeRecorder) assertPersisted(t *testing.T, e *engine.Engine) {
	for _, id := range r.keys {
		value, _, err := engine.NewKeys(e, engine.String()).Get(t.Context(), id)
		assert.NoError(t, err)
		assert.Equal(t, "value of "+id, value)
	}
	for _, id := range r.messages {
		message, _, err := engine.NewQueue(e, "queue", engine.String()).Lookup(t.Context(), id)
		assert.NoError(t, err)
		assert.Equal(t, "payload of "+id, message.Payload)
	}
	found, err := e.Filter("filter").ContainsBatch(t.Context(), r.filterKeys)
	assert.NoError(t, err)
	assert.Equal(t, slices.Repeat([]bool{true}, len(r.filterKeys)), found)
}

func TestAcknowledgedWritesSurviveKillingAllNodes(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	_, err := dialEachNode(t, cluster)[0].Filter("filter").Create(t.Context(), 1_000_000, 1e-6)
	require.NoError(t, err)

	recorders := make([]writeRecorder, callerCount)
	for round := range 2 {
		// The engines close before the restart, so that none can resend a write.
		engines := dialEachNode(t, cluster)
		var progress atomic.Int64
		var callerGroup, killGroup sync.WaitGroup
		for caller := range callerCount {
			callerGroup.Go(func() {
				var err error
				for i := 0; err == nil; i++ {
					err = recorders[caller].writeEachKind(t.Context(), engines[caller%3], fmt.Sprint(round, "/", caller, "/", i))
					progress.Add(1)
				}
				assert.ErrorIs(t, err, engine.ErrClosed)
			})
		}
		waitForProgress(t, &progress, 1000)
		for _, n := range cluster.Nodes {
			killGroup.Go(n.Kill)
		}
		killGroup.Wait()
		for _, e := range engines {
			callerGroup.Go(func() { e.Close() })
		}
		callerGroup.Wait()
		require.NoError(t, cluster.Restart(t.Context()))

		engines = dialEachNode(t, cluster)
		count, err := engines[0].Counter("count").Get(t.Context())
		require.NoError(t, err)
		lease, err := engines[1].Lock(fmt.Sprint("after ", round)).Acquire(t.Context())
		require.NoError(t, err)
		var ackedIncrements, indeterminateIncrements int64
		for caller, r := range recorders {
			ackedIncrements, indeterminateIncrements = ackedIncrements+r.ackedIncrements, indeterminateIncrements+r.indeterminateIncrements
			assert.Greater(t, lease.Token(), r.lastToken)
			callerGroup.Go(func() { r.assertPersisted(t, engines[caller%3]) })
		}
		callerGroup.Wait()
		assert.GreaterOrEqual(t, count, ackedIncrements)
		assert.LessOrEqual(t, count, ackedIncrements+indeterminateIncrements)
	}
}

func TestCallsContinueWhenLeaderIsKilled(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	engines := dialEachNode(t, cluster)
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()

	var calls atomic.Int64
	var stop atomic.Bool
	var callerGroup sync.WaitGroup
	counts, maxLatencies := make([][]int64, callerCount), make([]time.Duration, callerCount)
	for caller := range callerCount {
		callerGroup.Go(func() {
			for !stop.Load() {
				startTime := time.Now()
				count, err := engines[caller%3].Counter("count").Add(ctx, 1)
				if !assert.NoError(t, err) {
					return
				}
				counts[caller], maxLatencies[caller] = append(counts[caller], count), max(maxLatencies[caller], time.Since(startTime))
				calls.Add(1)
			}
		})
	}
	waitForProgress(t, &calls, 2000)
	leader, _ := getLeaderAndFollower(t, cluster)
	leader.Kill()
	waitForProgress(t, &calls, 2000)
	stop.Store(true)
	callerGroup.Wait()
	t.Logf("the longest call took %v", slices.Max(maxLatencies).Round(time.Millisecond))

	for i, count := range slices.Sorted(slices.Values(slices.Concat(counts...))) {
		require.EqualValues(t, i+1, count, "each call must return a distinct count, with no gaps")
	}
	total, err := engines[0].Counter("count").Get(ctx)
	require.NoError(t, err)
	assert.Equal(t, calls.Load(), total)
}

func TestEngineIsPinnedToFollowerUntilItExits(t *testing.T) {
	t.Parallel()
	_, follower := getLeaderAndFollower(t, startCluster(t))
	e, err := follower.Dial(t.Context())
	require.NoError(t, err)
	defer e.Close()
	require.NoError(t, e.Counter("count").Set(t.Context(), 1))

	require.NoError(t, syscall.Kill(follower.PID(), syscall.SIGSTOP))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := e.Counter("count").Get(ctx)
		return err != nil
	}, testTimeout, pollInterval, "calls bypass the stopped node")

	follower.Kill()
	count, err := e.Counter("count").Get(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, count)
}
