package machine

import "slices"

// IsPublishOnly reports whether call is an OpPublish, or an unguarded pipeline of only those.
func IsPublishOnly(call Call) bool {
	p, ok := call.(*Pipeline)
	if !ok {
		return isPublish(call)
	}
	return len(p.Guards) == 0 && !p.GuardFailed &&
		!slices.ContainsFunc(p.Commands, func(cmd Command) bool { return len(cmd.Steps) != 1 || !isPublish(cmd.Steps[0]) })
}

func isPublish(call Call) bool { return call.getDescriptor().code == OpPublish.code }

// PublishUnlogged serves a request that satisfies [IsPublishOnly] without logging it. It returns
// the events and the result if every subscriber belongs to r.Session, and nil otherwise. It does
// not modify the state: the events have no sequence numbers, so they may be sent only on a lossless
// connection.
//
// A pipeline bypasses the log only if all its publications can. Publications that bypass it are
// recorded in counters.
func (m *Machine) PublishUnlogged(r *Request, call Call, counters *OperationCounters) []Reply {
	if !m.IsUnapplied(r) {
		return nil
	}
	s := m.sessions[r.Session]
	events := make([]Reply, 0, 2)
	p, ok := call.(*Pipeline)
	if !ok {
		if events, ok = m.appendEvents(events, s, call); !ok {
			return nil
		}
		counters.Count(OpPublish.code, nil)
		return append(events, r.NewReply(encodeResult(nil, newPublishResult(len(events)), nil)))
	}
	executed := Pipeline{Commands: make([]Command, len(p.Commands)), Done: len(p.Commands)} // p belongs to the caller
	for i, cmd := range p.Commands {
		earlier := len(events)
		if events, ok = m.appendEvents(events, s, cmd.Steps[0]); !ok {
			return nil
		}
		executed.Commands[i].Steps = []Call{newPublishResult(len(events) - earlier)}
	}
	counters.CountCall(&executed, nil)
	return append(events, r.NewReply(encodeResult(nil, &executed, nil)))
}

// appendEvents appends the events of an OpPublish call, and reports whether all of them are for the
// target session.
func (m *Machine) appendEvents(events []Reply, target *session, call Call) ([]Reply, bool) {
	publish, ok := call.(*BoundCall[Publish, Int])
	if !ok {
		return nil, false
	}
	event := &Event{Name: publish.args.Channel, Value: publish.args.Payload}
	m.subscriptions.forEachSubscriber(m.subscriptions.lists[Channel][event.Name], event.Name, func(s *subscription) {
		ok = ok && s.session == target.id
		events = append(events, Reply{Kind: ReplyEvent, Slot: s.Stream, Event: event})
	})
	return events, ok
}

// newPublishResult returns an OpPublish call that has a result but no arguments.
func newPublishResult(receivers int) Call {
	return &BoundCall[Publish, Int]{op: OpPublish, Result: Int(receivers)}
}
