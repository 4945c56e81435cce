package machine

import (
	"maps"
	"slices"
	"time"
)

// ResetForNewCluster makes the machine the initial state of a new cluster, after a restore or a
// recovery. The old cluster may have advanced past this state, so it skips every token and revision
// that the old cluster could have issued since.
func (m *Machine) ResetForNewCluster(wall time.Time) {
	// The counter starts at the wall clock in microseconds, and increases more slowly than the
	// clock.
	m.lastID = max(m.lastID, uint64(min(max(wall.UnixMicro(), m.now.Wall/1000, 0), 1<<52)))
	for _, db := range m.keys {
		tombstones, _ := db.Snapshot()
		tombstones.Revision = max(tombstones.Revision, m.lastID)
		db.RestoreTombstones(tombstones)
	}

	m.endSessions(slices.SortedFunc(maps.Values(m.sessions), (*session).compare)...)
	// Only fixed leases remain, and the old cluster may just have renewed any of them.
	for name, c := range m.locks.Snapshot() {
		m.locks.Renew(m.now.Lease, name, c.Token, max(c.Lease, c.Deadline-m.now.Lease))
	}
	m.finishOperation()
	m.pushes = nil
}

// MaxOutstandingLease returns how long an engine with a session in this state could still rely on a
// lease that ResetForNewCluster drops: one that its session renews, or one that it was still
// waiting for.
func (m *Machine) MaxOutstandingLease() (longest time.Duration) {
	for _, s := range m.sessions {
		longest = max(longest, s.timeout)
	}
	for _, c := range m.locks.Snapshot() {
		if c.Token == 0 {
			longest = max(longest, c.Lease)
		}
	}
	return longest
}
