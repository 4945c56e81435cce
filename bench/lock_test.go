package bench

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenon/tenon/engine"
)

const oneCaller = "one-caller"

// A mutex is one caller's handle on a named lock.
type mutex interface {
	Lock(context.Context) error
	Unlock(context.Context) error
}

// A mutexFactory returns a new handle on the named lock.
type mutexFactory func(name string) mutex

// BenchmarkLockPairs measures uncontended acquire-release pairs: each caller has its own lock.
func BenchmarkLockPairs(b *testing.B) {
	forEachCallerCount(b, []int{1, defaultCallers, 256}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, newMutex mutexFactory) workload {
			return newLockPairWorkload(b, callers, newMutex)
		}, listTenonSystems(newTenonMutexFactory), listSingleNodeRedisSystems(callers, newRedisMutexFactory), []system[mutexFactory]{
			{redlock, func(b *testing.B) mutexFactory { return newRedlockMutexFactory(b, callers) }},
			{redsyncDefault, func(b *testing.B) mutexFactory { return newRedsyncMutexFactory(b, callers) }},
			{etcdCluster, newEtcdMutexFactory},
		})
	})
}

func newLockPairWorkload(b *testing.B, callers int, newMutex mutexFactory) workload {
	return newLoadWorkload(b, callers, func(caller int) operation {
		m := newMutex(fmt.Sprint("lock:", caller))
		return func(ctx context.Context) error {
			if err := m.Lock(ctx); err != nil {
				return err
			}
			return m.Unlock(ctx)
		}
	})
}

// BenchmarkOneLock has all callers contend for one lock, and records their wait times.
func BenchmarkOneLock(b *testing.B) {
	forEachCallerCount(b, []int{defaultCallers}, func(b *testing.B, callers int) {
		compareSystems(b, func(b *testing.B, newMutex mutexFactory) workload {
			return newContendedLockWorkload(b, callers, newMutex)
		}, listTenonSystems(newTenonMutexFactory), []system[mutexFactory]{
			{redsyncDefault, func(b *testing.B) mutexFactory { return newRedsyncMutexFactory(b, callers) }},
			{redsyncShortRetry, func(b *testing.B) mutexFactory { return newRedsyncMutexFactory(b, callers, withShortRetryDelay()) }},
			{etcdCluster, newEtcdMutexFactory},
		})
	})
}

// newContendedLockWorkload assigns the callers of one lock to factories round-robin.
func newContendedLockWorkload(b *testing.B, callers int, factories ...mutexFactory) workload {
	var holders atomic.Int32
	waits := make([][]time.Duration, callers)
	l := newLoadGenerator(b, callers, func(caller int) operation {
		m := factories[caller%len(factories)]("lock")
		return func(ctx context.Context) error {
			start := time.Now()
			if err := m.Lock(ctx); err != nil {
				return err
			}
			isExclusive := holders.Add(1) == 1
			waits[caller] = append(waits[caller], time.Since(start))
			holders.Add(-1)
			return checkResult(isExclusive, m.Unlock(ctx), "two callers held the lock")
		}
	})
	l.window *= 4 // A short window would truncate the longest waits.
	return workload{runRound: func() roundMetrics {
		clear(waits)
		metrics := l.runRound()
		metrics["p99-ms"] = toMilliseconds(computeP99(slices.Concat(waits...)))
		return metrics
	}}
}

// compareSharedLock spreads the callers of one lock over the engine of each system and two remote
// clients. The baseline is one caller's uncontended pairs on the system's engine.
func compareSharedLock(b *testing.B, systems []*matrixSystem) {
	for _, s := range systems {
		if s.tenon.peers == nil {
			continue
		}
		b.Run(s.name, func(b *testing.B) {
			runner := newComparison(b, getSharedLockGroup(s.name))
			factories := []mutexFactory{newTenonMutexFactory(b, s.tenon)}
			for range 2 {
				factories = append(factories, newTenonMutexFactory(b, tenonInstance{Engine: dialEngine(b, s.tenon.peers, nil)}))
			}
			runner.addSystem(s.name, newContendedLockWorkload(b, defaultCallers, factories...))
			runner.addSystem(oneCaller, newLockPairWorkload(b, 1, factories[0]))
			runner.run(settings.rounds)
			s.requireSameRole(b)
		})
	}
}

func getSharedLockGroup(system string) string { return getWorkloadGroup("SharedLock/" + system) }

type tenonMutex struct {
	lock  engine.Lock
	lease *engine.Lease
}

func newTenonMutexFactory(_ *testing.B, t tenonInstance) mutexFactory {
	return func(name string) mutex { return &tenonMutex{lock: t.Lock(name)} }
}

func (m *tenonMutex) Lock(ctx context.Context) (err error) {
	m.lease, err = m.lock.Acquire(ctx)
	return err
}

func (m *tenonMutex) Unlock(context.Context) error { return m.lease.Release() }
