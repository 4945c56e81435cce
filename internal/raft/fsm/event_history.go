package fsm

import "github.com/tenon/tenon/internal/machine"

// maxEventHistoryBytes bounds the events that a node keeps for replay.
const maxEventHistoryBytes = 4 << 20

// An eventHistory holds the most recent events that the FSM produced. Followers keep one too, so
// that a new leader can replay the events that a subscriber missed during failover. It is not part
// of the replicated state: if the events were evicted, the subscriber is notified of a gap.
type eventHistory struct {
	events     []machine.Push
	totalBytes int
}

func (h *eventHistory) add(pushes []machine.Push) {
	for i := range pushes {
		if p := &pushes[i]; p.Kind == machine.ReplyEvent {
			h.events, h.totalBytes = append(h.events, *p), h.totalBytes+p.Bytes()
		}
	}
	for h.totalBytes > maxEventHistoryBytes {
		h.totalBytes -= h.events[0].Bytes()
		h.events[0], h.events = machine.Push{}, h.events[1:]
	}
}

func (h *eventHistory) getSessionEvents(session uint64) []machine.Reply {
	var replies []machine.Reply
	for i := range h.events {
		if h.events[i].Session == session {
			replies = append(replies, h.events[i].Reply)
		}
	}
	return replies
}

// GetSessionEvents returns the retained events of session, oldest first.
func (f *FSM) GetSessionEvents(session uint64) []machine.Reply {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.eventHistory.getSessionEvents(session)
}
