package machine

import (
	"fmt"

	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/kv"
)

// From Version2, cache entries do not count toward the memory check of a write. They are evicted
// after the operation has ended, so a transaction that fails has no eviction to undo, and a script
// overlay needs no copy of the caches.

// maxEvictionsPerOperation bounds the work of one evictCacheEntries call. It frees at least
// MaxRequest bytes. [Machine.TimeUntilDeadline] schedules the remainder after larger growth, such
// as a new filter, or after the limit is lowered.
const maxEvictionsPerOperation = validate.MaxRequest/cache.EntryBytes + 1

// MemoryUsage returns the accounted size of the state and the memory limit, in bytes.
func (m *Machine) MemoryUsage() (used, limit int64) {
	used = m.locks.Bytes() + m.queues.bytes + m.limiters.bytes + m.caches.bytes + m.filterBytes + m.subscriptions.bytes + m.scripts.bytes
	for _, db := range m.keys {
		used += m.getDatabaseBytes(db)
	}
	return used, m.maxMemory
}

// getDatabaseBytes returns the memory that db accounts for at the machine's version.
func (m *Machine) getDatabaseBytes(db *kv.Store) int64 {
	if m.version < Version2 {
		return db.Bytes()
	}
	return db.Bytes() + db.IndexBytes()
}

// getAvailableBytes returns how far the state may grow once everything evictable
// is evicted. It is negative if the state exceeds the limit even then.
func (m *Machine) getAvailableBytes() int64 {
	used, limit := m.MemoryUsage()
	if m.version >= Version2 {
		used -= m.caches.bytes
	}
	return limit - used
}

// checkMemoryLimit returns ErrFull if growth more bytes would exceed the memory limit.
func (m *Machine) checkMemoryLimit(growth int64) error {
	if available := m.getAvailableBytes(); growth > 0 && growth > available {
		return fmt.Errorf("%w: %d bytes are in use, this needs %d more, and the limit is %d", validate.ErrFull, m.maxMemory-available, growth, m.maxMemory)
	}
	return nil
}

// needsEviction reports whether the state exceeds the limit and has cache entries to evict.
func (m *Machine) needsEviction() bool {
	return m.caches.bytes > 0 && m.version >= Version2 && m.exceedsLimit()
}

func (m *Machine) exceedsLimit() bool {
	used, limit := m.MemoryUsage()
	return used > limit
}

// evictCacheEntries evicts across all caches in insertion order until the state
// is within the limit. The order is [cache.Entry.Sequence], which snapshots
// store, so a restored replica evicts the same entries.
func (m *Machine) evictCacheEntries() {
	for i := 0; i < maxEvictionsPerOperation && m.needsEviction(); i++ {
		slot, _ := m.caches.members.MinRank()
		name := m.caches.members.At(slot).name
		key := m.caches.beginEdit(name).EvictOldest()
		m.caches.endEdit()
		m.waiters.markReady(waitCacheLoad, name, key) // the entry may be a load that others wait for
	}
}
