package machine

import (
	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// OpLookup finds a message by its id.
var OpLookup = declareOp(25, "queue_lookup", Read, noFlags, func(m *Machine, now clock.Timestamp, a MessageID) (LookupResult, error) {
	message, ok := m.queues.get(a.Queue).Lookup(a.ID)
	return LookupResult{now, ok, message}, nil
}).withUntrackedDeadline(func(m *Machine, now clock.Timestamp, a MessageID) bool {
	message, ok := m.queues.get(a.Queue).Lookup(a.ID)
	return ok && message.State(m.now.Due) != message.State(now.Due)
})

// A LookupResult is the result of OpLookup.
type LookupResult struct {
	Now     clock.Timestamp
	Found   bool
	Message delay.Message
}

func (s *LookupResult) fields(c *wire.Codec) {
	s.Now.Fields(c)
	if wire.Bool(c, &s.Found); s.Found {
		messageFields(&s.Message, c)
	}
}

// OpList returns a page of messages in ID order. Only an empty page marks the end of the list.
var OpList = declareOp(26, "queue_list", Read, noFlags, func(m *Machine, now clock.Timestamp, a List) (Messages, error) {
	list := m.queues.get(a.Queue).List
	if a.Dead {
		list = m.queues.get(a.Queue).ListDead
	}
	page, size := list(a.After, a.Limit), int64(0)
	for i, message := range page {
		if size += message.Bytes(); size > validate.MaxRequest {
			return Messages{now, page[:i]}, nil
		}
	}
	return Messages{now, page}, nil
}).withScanCost(func(m *Machine, _ clock.Timestamp, a List, _ int) int {
	return min(a.Limit, m.queues.get(a.Queue).Len()) // the index is built once, not for each call
}).withUntrackedDeadline(func(m *Machine, now clock.Timestamp, a List) bool {
	return !a.Dead && m.hasNewlyDueMessage(now, a.Queue)
})

// hasNewlyDueMessage reports whether a message of queue has become due between the last batch and now.
func (m *Machine) hasNewlyDueMessage(now clock.Timestamp, queue string) bool {
	return m.queues.get(queue).NextAfter(m.now.Due) <= now.Due
}

// List is the argument of OpList.
type List struct {
	Queue, After string
	Dead         bool
	Limit        int
}

func (a List) check() error {
	return validate.FirstError(validate.CheckName("queue name", a.Queue), validate.CheckCount("page size", a.Limit))
}

func (a *List) fields(c *wire.Codec) {
	wire.String(c, &a.Queue)
	wire.String(c, &a.After)
	wire.Bool(c, &a.Dead)
	wire.Int(c, &a.Limit)
}

// OpCount counts a queue's messages by state.
var OpCount = declareOp(27, "queue_count", Read, noFlags, func(m *Machine, _ clock.Timestamp, name QueueName) (Counts, error) {
	// The counts have not changed since m.now. Unlike the times of concurrent reads, m.now never
	// decreases, which would rebuild the queue's index.
	return Counts(m.queues.get(string(name)).Counts(m.now.Due)), nil
}).withUntrackedDeadline(func(m *Machine, now clock.Timestamp, name QueueName) bool {
	return m.hasNewlyDueMessage(now, string(name))
})

// A QueueName is the argument of operations on a whole queue.
type QueueName string

func (n QueueName) check() error          { return validate.CheckName("queue name", string(n)) }
func (n *QueueName) fields(c *wire.Codec) { wire.String(c, n) }

// Counts is the result of OpCount.
type Counts delay.Counts

func (n *Counts) fields(c *wire.Codec) {
	wire.Int(c, &n.Delayed)
	wire.Int(c, &n.Ready)
	wire.Int(c, &n.Taken)
	wire.Int(c, &n.Dead)
}

// OpClearDead requeues or purges dead letters, and returns the number affected.
var OpClearDead = declareOp(28, "queue_clear_dead", Write, noFlags, func(m *Machine, now clock.Timestamp, a ClearDead) (cleared Int, _ error) {
	m.editQueue(a.Queue, func(q *delay.Queue) {
		for _, id := range a.IDs {
			if a.Requeue && q.Requeue(id, now.Due) || !a.Requeue && q.PurgeDead(id) {
				cleared++
			}
		}
	})
	return cleared, nil
})

// ClearDead is the argument of OpClearDead.
type ClearDead struct {
	Queue   string
	IDs     []string
	Requeue bool
}

func (a *ClearDead) fields(c *wire.Codec) {
	wire.String(c, &a.Queue)
	wire.List(c, &a.IDs, validate.MaxBatch, stringFields)
	wire.Bool(c, &a.Requeue)
}

func (a ClearDead) check() error {
	return validate.FirstError(validate.CheckName("queue name", a.Queue), validate.CheckCount("number of ids", len(a.IDs)),
		validate.CheckSize("list of ids", wire.Size(a.fields), validate.MaxRequest))
}
