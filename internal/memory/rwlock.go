package memory

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/striped"
)

// An rwLock is a reader-writer lock for critical sections of tens of nanoseconds.
//
// Moving the state between CPU caches costs several critical sections, so a lock that changes owner
// on every call loses most of its throughput. Contending callers therefore queue on queueMu. If
// there are several, the first spins for some microseconds while the current owner keeps
// reacquiring mu, and only then competes for it. With 64 callers on two cores, the queue gains 1.6x
// on acquire/release pairs, and the spin a further 1.3x.
//
// Readers also lock mu, until sharedModeThreshold consecutive reads. From then until the next
// write, they only increment a per-processor counter. Under the same load, that gains 1.4x on cache
// hits over sync.RWMutex.
type rwLock struct {
	mu               sync.Mutex
	progress         atomic.Uint32 // increases while mu is being acquired repeatedly
	acquireCount     uint32        // acquisitions of mu; guarded by mu
	consecutiveReads int           // since the last write; guarded by mu
	_                [128]byte     // prevents false sharing between the owner and the waiters

	queueMu     sync.Mutex
	waiterCount atomic.Int32
	_           [128]byte

	sharedMode atomic.Bool // readers bypass mu; written with mu held
	readers    striped.Counter
}

const (
	progressInterval    = 4    // acquisitions per increment of progress
	sharedModeThreshold = 16   // consecutive reads
	maxSpins            = 64   // checks of progress before a waiter locks mu
	pollsPerSpin        = 4096 // loads between two such checks, which take 1 to 2 µs
)

func (l *rwLock) Lock() {
	l.lockMutex()
	if l.consecutiveReads = 0; l.sharedMode.Load() {
		l.sharedMode.Store(false)
		for l.readers.Load() != 0 {
			runtime.Gosched()
		}
	}
}

// RLock acquires a read lock, and returns the argument for RUnlock.
func (l *rwLock) RLock() machine.ReadLock {
	stripe := striped.GetStripe()
	if l.sharedMode.Load() {
		if l.readers.Add(stripe, 1); l.sharedMode.Load() {
			return machine.ReadLock{Stripe: stripe, Shared: true}
		}
		l.readers.Add(stripe, -1)
	}
	l.lockMutex()
	if l.consecutiveReads++; l.consecutiveReads == sharedModeThreshold {
		l.sharedMode.Store(true)
	}
	return machine.ReadLock{Stripe: stripe}
}

func (l *rwLock) RUnlock(readLock machine.ReadLock) {
	if readLock.Shared {
		l.readers.Add(readLock.Stripe, -1)
	} else {
		l.Unlock()
	}
}

func (l *rwLock) lockMutex() {
	if !l.mu.TryLock() {
		l.lockSlow()
	}
	if l.acquireCount++; l.acquireCount%progressInterval == 0 {
		l.progress.Add(1)
	}
}

func (l *rwLock) Unlock() { l.mu.Unlock() }

func (l *rwLock) hasMultipleWaiters() bool { return l.waiterCount.Load() > 1 }

func (l *rwLock) lockSlow() {
	l.waiterCount.Add(1)
	l.queueMu.Lock()
	for spin, progress := 0, l.progress.Load(); spin < maxSpins && l.hasMultipleWaiters(); spin++ {
		// Polling waiterCount stays off the holder's cache line. The bound is a count and not a
		// duration, because the clock stands still under testing/synctest.
		for poll := 0; poll < pollsPerSpin && l.hasMultipleWaiters(); poll++ { //nolint:revive // a spin wait has no body
		}
		previous := progress
		if progress = l.progress.Load(); progress == previous {
			break
		}
	}
	l.mu.Lock()
	l.waiterCount.Add(-1)
	l.queueMu.Unlock()
}
