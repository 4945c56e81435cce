package fsm

import (
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
)

// Lock locks the state machine for writing.
func (f *FSM) Lock() { f.mu.Lock() }

// Unlock undoes Lock.
func (f *FSM) Unlock() { f.mu.Unlock() }

// RLock locks the state machine for reading.
func (f *FSM) RLock() { f.mu.RLock() }

// RUnlock undoes RLock.
func (f *FSM) RUnlock() { f.mu.RUnlock() }

// Machine returns the state machine, which is valid while the caller holds a lock.
func (f *FSM) Machine() *machine.Machine { return f.machine }

// ResumeClock returns a clock that continues from the last applied timestamp. The caller must hold a
// lock.
func (f *FSM) ResumeClock() *clock.Clock { return clock.Resume(f.machine.Now(), f.receivedAt) }

// GetAppliedIndex returns the index of the last applied entry. It takes no lock.
func (f *FSM) GetAppliedIndex() uint64 { return f.appliedIndex.Load() }

// GetMemoryUsage returns the size of the state and its limit, in bytes. It takes no lock.
func (f *FSM) GetMemoryUsage() (used, limit int64) { return f.usedMemory.Load(), f.maxMemory.Load() }

// RLockForStaleRead returns the state machine with mu read-locked. During a restore, or before the
// FSM has caught up once, it returns nil and holds no lock.
func (f *FSM) RLockForStaleRead() (*machine.Machine, clock.Timestamp) {
	if f.isRestoring.Load() {
		return nil, clock.Timestamp{}
	}
	if f.mu.RLock(); f.clock == nil {
		f.mu.RUnlock()
		return nil, clock.Timestamp{}
	}
	return f.machine, f.clock.Extrapolate(f.clock.Elapsed())
}

// CollectStateStats summarizes the state machine, and periodically yields to writers.
func (f *FSM) CollectStateStats() machine.StateStats {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var now clock.Timestamp
	if f.clock != nil {
		now = f.clock.Extrapolate(f.clock.Elapsed())
	}
	return f.machine.CollectStats(now, func() {
		f.mu.RUnlock()
		f.mu.RLock() // queues behind any waiting writer
	})
}
