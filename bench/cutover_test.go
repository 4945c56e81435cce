package bench

import (
	"context"
	"errors"
	"math"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncpool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testports"
	"github.com/tenon/tenon/raftstore"
)

// An oldLock is a *redsync.Mutex, or your wrapper around another lock.
type oldLock interface {
	LockContext(context.Context) error
	UnlockContext(context.Context) (bool, error)
}

func withBothLocks(ctx context.Context, tenon engine.Lock, old oldLock, work func(context.Context) error) error {
	return tenon.Do(ctx, func(ctx context.Context, _ *engine.Lease) (err error) {
		if err := old.LockContext(ctx); err != nil {
			return err
		}
		defer func() {
			_, unlockErr := old.UnlockContext(context.WithoutCancel(ctx))
			err = errors.Join(err, unlockErr)
		}()
		return work(ctx)
	})
}

func TestCutOverCodeMatchesDocs(t *testing.T) {
	page, err := os.ReadFile("../docs/migration.md")
	require.NoError(t, err)
	source, err := os.ReadFile("cutover_test.go")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)## Cutover.*?```go\\s+(.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	assert.Contains(t, string(source), string(block[1]))
}

// A cutoverPhase selects the locks that one version of a service acquires.
type cutoverPhase string

const (
	phaseOldLockOnly   cutoverPhase = "old"
	phaseBothLocks     cutoverPhase = "both"
	phaseTenonLockOnly cutoverPhase = "Tenon"
)

// testServers holds the addresses of a Redis server and a Tenon node.
type testServers struct{ redis, tenon string }

func startTestServers(t *testing.T) testServers {
	s := testServers{redisServer.start(t), testports.Reserve(t, 1)[0]}
	openNode(t, raftstore.Config{Listen: s.tenon})
	return s
}

// A serviceInstance is one instance of a service, with its own connections and one lock, which is
// named after the test. It is safe for concurrent use.
type serviceInstance struct {
	phase cutoverPhase
	name  string
	redis *redsync.Redsync
	tenon engine.Lock
}

func (s testServers) deployInstance(t *testing.T, p cutoverPhase) serviceInstance {
	redis := goredis.NewClient(&goredis.Options{Addr: s.redis})
	t.Cleanup(func() { redis.Close() })
	e, err := client.Dial(t.Context(), client.Config{Addrs: []string{s.tenon}, SessionTimeout: waitTimeout})
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return serviceInstance{p, t.Name(), redsync.New(redsyncpool.NewPool(redis)), e.Lock(t.Name())}
}

// runLocked runs work while holding the locks of the instance's phase.
func (i serviceInstance) runLocked(ctx context.Context, work func(context.Context) error) error {
	old := i.redis.NewMutex(i.name, redsync.WithExpiry(waitTimeout), redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(time.Millisecond))
	switch i.phase {
	case phaseBothLocks:
		return withBothLocks(ctx, i.tenon, old, work)
	case phaseTenonLockOnly:
		return i.tenon.Do(ctx, func(ctx context.Context, _ *engine.Lease) error { return work(ctx) })
	}
	if err := old.LockContext(ctx); err != nil {
		return err
	}
	err := work(ctx)
	_, unlockErr := old.UnlockContext(ctx)
	return errors.Join(err, unlockErr)
}

// canAcquire reports whether the instance acquires its locks within timeout.
func (i serviceInstance) canAcquire(ctx context.Context, timeout time.Duration) (acquired bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = i.runLocked(ctx, func(context.Context) error { // fails when timeout expires
		acquired = true
		return nil
	})
	return acquired
}

func TestCutOverAdjacentPhasesAreMutuallyExclusive(t *testing.T) {
	s := startTestServers(t)
	for _, pair := range [][2]cutoverPhase{{phaseOldLockOnly, phaseBothLocks}, {phaseBothLocks, phaseOldLockOnly}, {phaseBothLocks, phaseBothLocks}, {phaseBothLocks, phaseTenonLockOnly}, {phaseTenonLockOnly, phaseBothLocks}} {
		t.Run(string(pair[0]+" excludes "+pair[1]), func(t *testing.T) {
			holder, contender := s.deployInstance(t, pair[0]), s.deployInstance(t, pair[1])
			require.NoError(t, holder.runLocked(t.Context(), func(context.Context) error {
				assert.False(t, contender.canAcquire(t.Context(), 200*time.Millisecond), "the lock has two holders")
				return nil
			}))
			assert.True(t, contender.canAcquire(t.Context(), waitTimeout), "a lock was not released")
		})
	}
}

func TestCutOverWithoutMiddlePhaseAllowsTwoHolders(t *testing.T) {
	s := startTestServers(t)
	for _, pair := range [][2]cutoverPhase{{phaseOldLockOnly, phaseTenonLockOnly}, {phaseTenonLockOnly, phaseOldLockOnly}} {
		holder, contender := s.deployInstance(t, pair[0]), s.deployInstance(t, pair[1])
		require.NoError(t, holder.runLocked(t.Context(), func(context.Context) error {
			assert.True(t, contender.canAcquire(t.Context(), waitTimeout), "phase %s excludes phase %s", pair[0], pair[1])
			return nil
		}))
	}
}

// If the old lock were acquired first, it could expire during the wait for Tenon's lock, and an old
// instance could then enter the critical section concurrently.
func TestCutOverAcquiresTenonLockBeforeOldLock(t *testing.T) {
	s := startTestServers(t)
	waiter := s.deployInstance(t, phaseBothLocks)
	lease, err := s.deployInstance(t, phaseTenonLockOnly).tenon.Acquire(t.Context())
	require.NoError(t, err)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer lease.Release()
	waiting.Go(func() { assert.True(t, waiter.canAcquire(t.Context(), waitTimeout)) })
	waitUntil(t, "the waiter", func() error {
		state, err := waiter.tenon.Inspect(t.Context())
		return checkResult(len(state.Waiters) == 1, err, "the lock has no waiter")
	})
	assert.True(t, s.deployInstance(t, phaseOldLockOnly).canAcquire(t.Context(), waitTimeout/2))
}

// runRollingDeployment deploys phases in order on four instances under load, one instance at a
// time. It returns the number of mutual exclusion violations.
func (s testServers) runRollingDeployment(t *testing.T, phases ...cutoverPhase) int64 {
	const instances, acquisitionsPerStep = 4, 10
	var holderCount, overlaps atomic.Int64
	work := func(context.Context) error {
		if holderCount.Add(1) > 1 {
			overlaps.Add(1)
		}
		time.Sleep(time.Millisecond)
		holderCount.Add(-1)
		return nil
	}

	var acquisitions [instances]atomic.Int64
	start := func(index int, p cutoverPhase) (stop func()) {
		i := s.deployInstance(t, p)
		var stopping atomic.Bool
		var running sync.WaitGroup
		running.Go(func() {
			for !stopping.Load() && assert.NoError(t, i.runLocked(t.Context(), work)) {
				acquisitions[index].Add(1)
				time.Sleep(time.Millisecond) // redsync is not fair, so pause to let other instances acquire the lock
			}
		})
		return func() {
			stopping.Store(true)
			running.Wait()
		}
	}
	var stops [instances]func()
	for index := range stops {
		stops[index] = start(index, phases[0])
		defer func() { stops[index]() }()
	}
	for _, p := range phases[1:] {
		for index := range stops {
			stops[index]()
			stops[index] = start(index, p)
			for other := range acquisitions {
				targetCount := acquisitions[other].Load() + acquisitionsPerStep
				waitUntil(t, "an instance to acquire the lock", func() error {
					return checkResult(acquisitions[other].Load() >= targetCount, nil, "the instance is starved")
				})
			}
		}
	}
	return overlaps.Load()
}

func TestCutOverUnderLoad(t *testing.T) {
	s := startTestServers(t)
	assert.Zero(t, s.runRollingDeployment(t, phaseOldLockOnly, phaseBothLocks, phaseTenonLockOnly, phaseBothLocks, phaseOldLockOnly), "rollout and rollback")
	overlaps := s.runRollingDeployment(t, phaseOldLockOnly, phaseTenonLockOnly)
	assert.Positive(t, overlaps, "without the middle phase")
	t.Logf("without the middle phase, the lock had two holders %d times", overlaps)
}
