package machine

import "time"

// StateStats summarizes the state for monitoring. It is a deep copy that the caller owns. Names and
// payloads are unmodified, and need not be valid UTF-8. Labels and the strings of dead letters are
// truncated to 200 bytes.
type StateStats struct {
	Sessions     int              `json:"sessions"`       // engines that are connected to the cluster
	MemoryByKind map[string]int64 `json:"memory_by_kind"` // bytes of "locks", "queues", "keys" and so on
	Locks        LockTotals       `json:"locks"`
	Queues       QueueTotals      `json:"queues"`
	Filters      FilterTotals     `json:"filters"`
}

// LockTotals describes all locks and semaphores.
type LockTotals struct {
	Count   int         `json:"count"` // names that have a holder
	Waiters int         `json:"waiters"`
	List    []LockStats `json:"list"` // the 100 with the most waiters
}

// LockStats describes a name that has a holder.
type LockStats struct {
	Name    string       `json:"name"`
	Holders int          `json:"holders"`
	Waiters int          `json:"waiters"`
	Claims  []ClaimStats `json:"claims"` // the first 8, holders first
}

// ClaimStats describes a holder or a waiter.
type ClaimStats struct {
	Label string        `json:"label"`
	Token uint64        `json:"token"` // 0 for a waiter
	Age   time.Duration `json:"age"`   // how long it has held or waited
}

// A Backlog has the message counts of one queue, or of all queues.
type Backlog struct {
	Waiting  int           `json:"waiting"` // delayed or ready
	Taken    int           `json:"taken"`   // delivered and not acknowledged
	Dead     int           `json:"dead"`
	Lateness time.Duration `json:"lateness"` // how long the first message has been due
}

// QueueTotals describes all queues. Its Lateness is the maximum over them.
type QueueTotals struct {
	Count int `json:"count"`
	Backlog
	List []QueueStats `json:"list"` // the 100 with the most messages
}

// QueueStats describes a queue.
type QueueStats struct {
	Name string `json:"name"`
	Backlog
	Letters []DeadLetter `json:"letters"` // the first 3 by ID; none if the queue has over 8,192
}

// A DeadLetter is a message that is no longer delivered.
type DeadLetter struct {
	ID       string `json:"id"`
	Reason   string `json:"reason"`
	Payload  string `json:"payload"`
	Attempts int    `json:"attempts"`
}

// FilterTotals describes all Bloom filters.
type FilterTotals struct {
	Count int           `json:"count"`
	List  []FilterStats `json:"list"` // the 100 largest
}

// FilterStats describes a Bloom filter.
type FilterStats struct {
	Name       string  `json:"name"`
	Keys       int     `json:"keys"`
	Capacity   int     `json:"capacity"` // the filter grows beyond this key count
	Rate       float64 `json:"rate"`     // estimated false-positive rate
	TargetRate float64 `json:"target_rate"`
	Bytes      int64   `json:"bytes"`
}
