// Package cache implements the shared state of a read-through cache: its values, negative entries
// and in-flight loads. It has no clock, goroutine or mutex.
package cache

import (
	"cmp"
	"iter"
	"time"

	"github.com/tenon/tenon/internal/container/btree"
	"github.com/tenon/tenon/internal/container/table"
)

// EntryBytes is the accounted memory of an entry, excluding its strings.
const EntryBytes = 120 + table.Overhead

// A State is the state of a key in a cache.
type State uint8

// The states.
const (
	Unknown State = iota
	Value         // a value is cached
	Miss          // negative entry: the loader found no value
	Loading       // a load is in flight
)

// An Entry is the cached state of one key.
type Entry struct {
	Name    string
	Value   string
	State   State
	Expires time.Duration
	// CheckAt is when Sweep next checks the entry for expiry, at or before Expires. An overwrite
	// with a later expiry keeps it, which is cheaper than moving the timer.
	CheckAt time.Duration
	// Token increases with each load or write. A value keeps the token of its load, so a reader can
	// determine whether that load began after a given point.
	Token    uint64
	LRUOrder uint64 // the lowest is evicted first; 0 if the cache has no size limit
	Owner    uint64 // the session that is loading
	// Sequence is the order of eviction under memory pressure, lowest first. It is the Token that
	// the key had when it entered its current State. An overwrite keeps it, and so does not have to
	// update the eviction heap.
	Sequence uint64
}

// Key implements [table.Row].
func (e *Entry) Key() string { return e.Name }

// Clone implements [table.Row].
func (e *Entry) Clone() Entry { return *e }

// Bytes returns the accounted memory of the entry.
func (e *Entry) Bytes() int64 { return int64(EntryBytes + len(e.Name) + len(e.Value)) }

// A Cache stores entries by key. Create one with [New]. Reads may run concurrently with each other,
// but not with a write.
type Cache struct {
	rows   table.Table[Entry, *Entry]
	lru    [Loading + 1]btree.Map[uint64, string] // by state: the keys in LRU order
	counts [Loading + 1]int
	bytes  int64
}

// New returns an empty cache.
func New() *Cache {
	c := new(Cache)
	for state := range c.lru {
		c.lru[state] = btree.NewMap[uint64, string](0)
	}
	return c
}

// Get returns the unexpired entry for key, or nil. The pointer is valid until the next write.
func (c *Cache) Get(now time.Duration, key string) *Entry {
	if _, e := c.findEntry(key); e != nil && e.Expires > now {
		return e
	}
	return nil
}

// findEntry returns a key's slot and entry, or nil.
func (c *Cache) findEntry(key string) (table.Slot, *Entry) {
	slot := c.rows.FindCandidate(key)
	if slot < 0 {
		return 0, nil
	}
	if e := c.rows.At(slot); e.Name == key {
		return slot, e
	}
	if slot, ok := c.rows.Find(key); ok {
		return slot, c.rows.At(slot)
	}
	return 0, nil
}

// Put stores a copy of e, replacing any entry with its key. If e.CheckAt is 0, it is derived from
// Expires; if e.Sequence is 0, from Token.
func (c *Cache) Put(e *Entry) {
	c.bytes += e.Bytes()
	checkAt := cmp.Or(e.CheckAt, e.Expires)
	slot, old := c.findEntry(e.Name)
	if old == nil {
		slot = c.rows.Insert(Entry{Name: e.Name})
	}
	row := c.rows.Edit(slot)
	if old != nil {
		c.untrackEntry(row)
	}
	if c.counts[e.State]++; e.LRUOrder != 0 {
		c.lru[e.State].Load(e.LRUOrder, e.Name)
	}
	sequence := e.Sequence
	if sequence == 0 && row.State != e.State {
		sequence = e.Token
	}
	if sequence != 0 && sequence != row.Sequence {
		row.Sequence = sequence
		c.rows.SetRank(slot, sequence)
	}
	if row.State != e.State || row.CheckAt > checkAt {
		row.CheckAt = checkAt
		c.rows.Schedule(slot, checkAt, 0)
	}
	row.Value, row.State, row.Expires, row.Token, row.LRUOrder, row.Owner = e.Value, e.State, e.Expires, e.Token, e.LRUOrder, e.Owner
}

// Delete removes the entry of a key.
func (c *Cache) Delete(key string) {
	if slot, e := c.findEntry(key); e != nil {
		c.untrackEntry(e)
		c.rows.Delete(slot)
	}
}

func (c *Cache) untrackEntry(e *Entry) {
	c.bytes -= e.Bytes()
	if c.counts[e.State]--; e.LRUOrder != 0 {
		c.lru[e.State].Delete(e.LRUOrder)
	}
}

// Trim evicts the least recently used entries in state until size remain, but at most limit
// entries.
func (c *Cache) Trim(state State, size, limit int) {
	for range min(c.lru[state].Len()-size, limit) {
		_, key, _ := c.lru[state].Min()
		c.Delete(key)
	}
}

// OldestSequence returns the lowest Sequence of any entry, or 0 if the cache is empty.
func (c *Cache) OldestSequence() uint64 {
	_, sequence := c.rows.MinRank()
	return sequence
}

// EvictOldest removes the entry with the lowest Sequence and returns its key.
// The cache must not be empty.
func (c *Cache) EvictOldest() (key string) {
	slot, _ := c.rows.MinRank()
	key = c.rows.At(slot).Name
	c.untrackEntry(c.rows.At(slot))
	c.rows.Delete(slot)
	return key
}

// IsNearEviction reports whether e is in the least recently used quarter of a cache that is limited
// to size values. The quarter is rounded to the nearest entry.
func (c *Cache) IsNearEviction(e *Entry, size int) bool {
	candidateCount := c.lru[Value].Len() - (size - (size+2)/4)
	if candidateCount <= 0 {
		return false
	}
	threshold, _, _ := c.lru[Value].GetAt(candidateCount - 1)
	return e.LRUOrder <= threshold
}

// Sweep deletes expired entries. It examines about limit entries.
func (c *Cache) Sweep(now time.Duration, limit int) {
	for slot := range c.rows.Sweep(now, limit) {
		if e := c.rows.Edit(slot); e.Expires > now {
			e.CheckAt = e.Expires
			c.rows.Schedule(slot, e.CheckAt, 0)
		} else {
			c.Delete(e.Name)
		}
	}
}

// All yields every entry, expired or not, in no order. The cache must not change meanwhile.
func (c *Cache) All() iter.Seq[*Entry] { return c.rows.All() }

// Count returns the number of entries in a state.
func (c *Cache) Count(state State) int { return c.counts[state] }

// Next returns the time at which Sweep next has an entry to examine.
func (c *Cache) Next() time.Duration { return c.rows.Next() }

// Len returns the number of entries.
func (c *Cache) Len() int { return c.rows.Len() }

// Bytes returns the accounted memory of all entries.
func (c *Cache) Bytes() int64 { return c.bytes }

// Snapshot returns a point-in-time view of all entries, in key order. Another goroutine may range
// over it while the cache changes.
func (c *Cache) Snapshot() iter.Seq[*Entry] {
	return c.rows.FreezeValues(func(e *Entry) string { return e.Value })
}
