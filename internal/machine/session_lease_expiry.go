package machine

import (
	"slices"

	"github.com/tenon/tenon/internal/validate"
)

// expireSessions ends the sessions whose deadline has passed in lease time, which expires their
// auto-renewing leases. [Machine.Advance] calls it, and then expires fixed leases in the lock table.
func (m *Machine) expireSessions() {
	if m.earliestSessionDeadline > m.now.Lease {
		return
	}
	var expired []*session
	m.earliestSessionDeadline = Never
	for _, s := range m.sessions {
		if s.deadline <= m.now.Lease {
			expired = append(expired, s)
		} else {
			m.earliestSessionDeadline = min(m.earliestSessionDeadline, s.deadline)
		}
	}
	slices.SortFunc(expired, (*session).compare)
	m.endSessions(expired...)
}

// endSessions ends all the sessions before any lock is granted again, so that the lock goes
// directly to a waiter with a live session.
func (m *Machine) endSessions(sessions ...*session) {
	if len(sessions) == 0 {
		return
	}
	ids := make([]uint64, len(sessions))
	for n, s := range sessions {
		ids[n] = s.id
		delete(m.sessions, s.id)
		for i := range s.slots {
			m.storeResult(&s.slots[i], nil)
			if w := &s.slots[i].wait; w.ticket != 0 {
				m.waiters.markReady(w.kind, w.name, w.key)
				m.waiters.remove(w)
				m.completeRequest(slotRef{s, uint32(i)}, EncodeError(validate.ErrSessionEnded))
			}
		}
		for stream := range s.subscriptions {
			m.removeSubscription(s, stream)
		}
	}
	m.locks.EndOwner(m.now.Lease, ids...)
	m.waiters.markAllReady(waitCacheLoad)
}
