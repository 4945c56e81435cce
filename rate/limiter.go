package rate

import (
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/tenon/tenon/internal/container/table"
)

// The accounted memory of a key, and of an entry in its sliding-window log.
const (
	KeyBytes      = 168 + table.Overhead
	logEntryBytes = 32
)

type row struct {
	Usage
	buffer []LogEntry // the backing array of Log
}

func (r *row) Key() string { return r.Usage.Key }

func (r *row) Clone() row {
	clone := row{Usage: r.Usage}
	clone.Log, clone.Counters = slices.Clone(r.Log), slices.Clone(r.Counters)
	for i := range clone.Counters {
		c := &clone.Counters[i]
		c.Log, c.buffer = slices.Clone(c.Log), nil
	}
	return clone
}

func (u *Usage) sizeBytes() int64 {
	bytes := int64(KeyBytes + len(u.Key) + logEntryBytes*len(u.Log))
	for i := range u.Counters {
		bytes += u.Counters[i].sizeBytes()
	}
	return bytes
}

// getIdleDeadline returns when the key can be deleted: one period (at least a second) after all its permits
// are replenished, when it is equivalent to a new key.
func (u *Usage) getIdleDeadline() time.Duration {
	idle := u.At + u.computeReplenishTime(u.Used) + max(u.Limit.Period, time.Second)
	for i := range u.Counters {
		idle = max(idle, u.Counters[i].getIdleDeadline())
	}
	return idle
}

// A Limiter tracks the usage of any number of keys. Each request supplies its limit, and a key
// keeps its usage when the limit changes; see [Counter] for a key that is used with several limits.
// The zero value is empty. It is not safe for concurrent use, except as described at
// [Limiter.AllowAt].
type Limiter struct {
	rows  table.Table[row, *row]
	bytes int64
}

// ErrNoMemory means that a new key or limit needs more bytes than [Options] allow.
var ErrNoMemory = errors.New("the limiter has no memory for a new key or limit")

// Options bound the memory that one request may add to [Limiter.Bytes].
type Options struct {
	// NewKeyBytes is the memory available to a new key.
	NewKeyBytes int64
	// GrowthBytes is the memory available to an existing key. A sliding window that cannot grow
	// merges the request into its newest log entry, so it never exceeds its limit.
	GrowthBytes int64
	// SingleCounter converts a key's usage to the limit of each request, so a short
	// limit erases the usage of a long one. It exists to replay replicated logs that
	// were written with that behavior. A key that has Counters must not be given it.
	SingleCounter bool
}

// Allow consumes n permits for key if they are available. Its only errors are those of
// [Limit.Validate].
func (l *Limiter) Allow(now time.Duration, key string, limit Limit, n int64) (Decision, error) {
	return l.AllowWith(now, key, limit, n, Options{NewKeyBytes: math.MaxInt64, GrowthBytes: math.MaxInt64})
}

// AllowWith is Allow in bounded memory. It changes nothing if it returns [ErrNoMemory].
func (l *Limiter) AllowWith(now time.Duration, key string, limit Limit, n int64, options Options) (Decision, error) {
	if err := limit.Validate(n); err != nil {
		return Decision{}, err
	}
	slot, ok := l.rows.Find(key)
	if !ok {
		if int64(KeyBytes+len(key)) > options.NewKeyBytes {
			return Decision{}, ErrNoMemory
		}
		slot = l.insert(Usage{Key: key, Limit: limit, At: now, CheckAt: now + 2*limit.Period + time.Second})
	}
	r := l.rows.Edit(slot)
	logLength := len(r.Log)
	switch {
	case r.Limit == limit && r.Counters == nil:
	case options.SingleCounter:
		r.advance(now)
		r.switchLimit(limit, n)
	case r.Counters == nil && r.Limit.sharesCounter(&limit):
		r.Limit = limit
	default:
		before := r.sizeBytes()
		d, err := r.allowCounters(now, &limit, n, options.GrowthBytes)
		l.bytes += r.sizeBytes() - before
		return d, err
	}
	d := r.allow(now, &limit, n, &r.buffer, options.GrowthBytes >= logEntryBytes)
	l.bytes += int64(logEntryBytes * (len(r.Log) - logLength))
	return d, nil
}

// allow decides a request for n permits. A denial leaves u unchanged. buffer is the backing array
// of u.Log.
func (u *Usage) allow(now time.Duration, limit *Limit, n int64, buffer *[]LogEntry, mayGrow bool) Decision {
	at, used, progress, log := u.At, u.Used, u.Progress, u.Log
	if u.advance(now); u.computeDeficit(limit, n) <= 0 {
		u.consume(n, buffer, getMaxLogLength(log, mayGrow))
		return u.makeDecision(now, limit, n, true)
	}
	d := u.makeDecision(now, limit, n, false)
	u.At, u.Used, u.Progress, u.Log = at, used, progress, log
	return d
}

// getMaxLogLength returns the maximum length of log after a request.
func getMaxLogLength(log []LogEntry, mayGrow bool) int {
	if mayGrow {
		return len(log) + 1
	}
	return len(log)
}

// A Slot is the index of a key. It is valid until the limiter changes other than by AllowAt.
type Slot uint32

// Locate returns the slot of key, and reports whether a request under limit would change only that
// key's numeric fields, as AllowAt requires. It is read-only.
func (l *Limiter) Locate(key string, limit Limit) (Slot, bool) {
	slot, ok := l.rows.Find(key)
	if !ok {
		return 0, false
	}
	r := l.rows.At(slot)
	return Slot(slot), r.Limit == limit && r.Counters == nil && limit.Algorithm != Sliding && !l.rows.IsFrozen(slot)
}

// AllowAt is Allow for a slot from Locate, and an n that has passed [Limit.Validate]. Calls for
// different slots may run concurrently with each other and with Locate, so per-slot locking lets a
// limiter scale across cores.
func (l *Limiter) AllowAt(now time.Duration, slot Slot, n int64) Decision {
	r := l.rows.At(table.Slot(slot))
	return r.allow(now, &r.Limit, n, nil, false)
}

// Peek returns the Decision that a denial of the request would have at now, without changing the
// limiter. Its RetryAfter is 0 if the request would be allowed. limit and n must have passed
// [Limit.Validate].
func (l *Limiter) Peek(now time.Duration, key string, limit Limit, n int64) Decision {
	return l.PeekWith(now, key, limit, n, Options{})
}

// PeekWith is Peek for a caller of AllowWith.
func (l *Limiter) PeekWith(now time.Duration, key string, limit Limit, n int64, options Options) Decision {
	u := Usage{Limit: limit, At: now}
	if slot, ok := l.rows.Find(key); ok {
		u = l.rows.At(slot).Usage
	}
	if !options.SingleCounter {
		u = u.computeUsage(now, &limit, n)
	} else if u.advance(now); u.Limit != limit {
		u.switchLimit(limit, n)
	}
	return u.makeDecision(now, &limit, n, false)
}

// PeekDenial returns the Decision of Allow, if that would deny the request and change nothing. A
// denial under a limit other than that of key's last request changes the key. It is read-only.
func (l *Limiter) PeekDenial(now time.Duration, key string, limit Limit, n int64) (Decision, bool) {
	slot, ok := l.rows.Find(key)
	if !ok || l.rows.At(slot).Limit != limit {
		return Decision{}, false
	}
	u, expires := l.rows.At(slot).Usage, time.Duration(math.MaxInt64)
	if i := u.findCounter(&limit); i >= 0 {
		u, expires = u.Counters[i].Usage, u.Counters[i].Expires
	}
	if u.advance(now); u.Limit != limit || u.computeDeficit(&limit, n) <= 0 {
		return Decision{}, false
	}
	d := u.makeDecision(now, &limit, n, false)
	return d, now+d.ResetAfter <= expires
}

// Has reports whether the limiter has state for key.
func (l *Limiter) Has(key string) bool {
	_, ok := l.rows.Find(key)
	return ok
}

// Reset deletes the state of key, which replenishes all its permits.
func (l *Limiter) Reset(key string) {
	if slot, ok := l.rows.Find(key); ok {
		l.bytes -= l.rows.At(slot).sizeBytes()
		l.rows.Delete(slot)
	}
}

// Sweep deletes idle keys. It examines about limit keys.
func (l *Limiter) Sweep(now time.Duration, limit int) {
	for slot := range l.rows.Sweep(now, limit) {
		if r := l.rows.Edit(slot); r.getIdleDeadline() > now {
			r.CheckAt = r.getIdleDeadline()
			l.rows.Schedule(slot, r.CheckAt, 0)
		} else {
			l.Reset(r.Usage.Key)
		}
	}
}

// Next returns the time at which Sweep next has a key to examine, or the maximum duration if there
// is none.
func (l *Limiter) Next() time.Duration { return l.rows.Next() }

// Len returns the number of tracked keys.
func (l *Limiter) Len() int { return l.rows.Len() }

// Bytes returns the accounted memory of all keys.
func (l *Limiter) Bytes() int64 { return l.bytes }

// Snapshot returns a point-in-time view of the usage of all keys, in key order. Another goroutine
// may range over it while the limiter changes.
func (l *Limiter) Snapshot() iter.Seq[Usage] {
	rows := l.rows.Freeze()
	return func(yield func(Usage) bool) {
		rows(func(r *row) bool { return yield(r.Usage) })
	}
}

// Restore inserts a key from a snapshot. The limiter takes ownership of u.Log.
func (l *Limiter) Restore(u Usage) error {
	if !u.isConsistent() {
		return errors.New("the usage of a key is inconsistent")
	}
	l.Reset(u.Key)
	l.insert(u)
	return nil
}

func (u *Usage) isConsistent() bool {
	for i := range u.Counters {
		if c := &u.Counters[i]; c.Counters != nil || c.Granted < 0 || !c.isConsistent() {
			return false
		}
	}
	needsLog := u.Limit.Algorithm == Sliding && u.Used > 0
	return u.Limit.Validate(1) == nil && u.Used >= 0 && u.Progress >= 0 && u.Progress < int64(u.Limit.Period) && needsLog == (len(u.Log) > 0) &&
		(u.Counters == nil || len(u.Counters) <= MaxCounters && u.findCounter(&u.Limit) >= 0)
}

// Checkpoint returns a function that rolls key back to its current state.
func (l *Limiter) Checkpoint(key string) (undo func(*Limiter)) {
	slot, existed := l.rows.Find(key)
	if !existed {
		return func(l *Limiter) { l.Reset(key) }
	}
	before := l.rows.At(slot).Clone().Usage
	return func(l *Limiter) {
		l.Reset(key)
		l.insert(before)
	}
}

func (l *Limiter) insert(u Usage) table.Slot {
	l.bytes += u.sizeBytes()
	slot := l.rows.Insert(row{Usage: u})
	l.rows.Schedule(slot, u.CheckAt, 0)
	return slot
}
