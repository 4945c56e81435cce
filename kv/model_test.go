package kv_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/kv"
)

// A modelEntry is a string, a field, or the key of a hash. An entryID identifies one.
type (
	entryID    struct{ key, field string }
	modelEntry struct {
		isHash  bool
		value   string
		expires time.Duration
	}
)

// A model is a reference implementation of a store on one flat map, with eager expiry.
type model struct {
	now     time.Duration
	entries map[entryID]modelEntry
	events  []kv.Event
}

func (m *model) fields(key string) []kv.Field {
	var fields []kv.Field
	for id, c := range m.entries {
		if id.key == key && id.field != "" {
			fields = append(fields, kv.Field{Name: id.field, Value: c.value, Expires: c.expires})
		}
	}
	slices.SortFunc(fields, func(a, b kv.Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

func (m *model) emit(change kv.Change, id entryID) {
	e := kv.Event{Change: change, Key: id.key, Field: id.field, Value: m.entries[id].value}
	if id.field != "" || m.entries[id].isHash {
		e.Type = kv.Hash
	}
	m.events = append(m.events, e)
}

func (m *model) remove(id entryID, change kv.Change) bool {
	if _, ok := m.entries[id]; !ok {
		return false
	}
	if fields := m.fields(id.key); id.field == "" && len(fields) > 0 {
		for _, f := range fields { // removing the last field removes the hash
			m.remove(entryID{id.key, f.Name}, change)
		}
		return true
	}
	m.emit(change, id)
	if delete(m.entries, id); id.field != "" && len(m.fields(id.key)) == 0 {
		m.remove(entryID{key: id.key}, change)
	}
	return true
}

func (m *model) advanceTime(d time.Duration) {
	m.now += d
	for id, c := range m.entries {
		if c.expires != 0 && c.expires <= m.now {
			m.remove(id, kv.Expired)
		}
	}
}

func (m *model) expire(id entryID, ttl time.Duration) bool {
	c, ok := m.entries[id]
	if ok && ttl != kv.KeepTTL {
		if c.expires = 0; ttl != kv.NoTTL {
			c.expires = m.now + ttl
		}
		m.entries[id] = c
	}
	return ok
}

// checkType returns the error of a string operation on id.key, or of a hash operation if id.field
// is set.
func (m *model) checkType(id entryID) error {
	if c, ok := m.entries[entryID{key: id.key}]; ok && c.isHash != (id.field != "") {
		return kv.ErrWrongType
	}
	return nil
}

func (m *model) set(id entryID, value string, ttl time.Duration) (isNew bool) {
	old, existed := m.entries[id]
	if old.isHash {
		m.remove(id, kv.Deleted)
	}
	if key := (entryID{key: id.key}); id.field != "" {
		m.entries[key] = modelEntry{isHash: true, expires: m.entries[key].expires}
	}
	m.entries[id] = modelEntry{value: value, expires: old.expires}
	m.expire(id, ttl)
	m.emit(kv.Changed, id)
	return !existed
}

func (m *model) add(id entryID, delta int64) (int64, error) {
	var n int64
	if err := m.checkType(id); err != nil {
		return 0, err
	}
	if c, ok := m.entries[id]; ok {
		if n, _ = strconv.ParseInt(c.value, 10, 64); strconv.FormatInt(n, 10) != c.value {
			return 0, kv.ErrNotInteger
		}
	}
	if delta > 0 && n > math.MaxInt64-delta || delta < 0 && n < math.MinInt64-delta {
		return 0, kv.ErrOverflow
	}
	m.set(id, strconv.FormatInt(n+delta, 10), kv.KeepTTL)
	return n + delta, nil
}

var keys = []string{"a", "ab", "abc", "b"}

func chooseRandom[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// applyRandomWrite applies one random write to s and m, and compares the results.
func applyRandomWrite(t *testing.T, r *rand.Rand, s *kv.Store, m *model, key string) {
	now, keyID, field := m.now, entryID{key: key}, entryID{key, chooseRandom(r, "x", "y", "z")}
	value, ttl := chooseRandom(r, "", "text", "7", "07", "9223372036854775807"), chooseRandom(r, kv.NoTTL, kv.KeepTTL, 1, 5, 30)
	delta, isTypeValid := chooseRandom[int64](r, 0, 1, -1, math.MinInt64), m.checkType(field) == nil
	expectResult := func(expected bool) func(bool, error) {
		return func(actual bool, err error) {
			require.Equal(t, []any{expected, isTypeValid}, []any{actual, err == nil})
		}
	}
	packResults := func(n int64, err error) []any { return []any{n, err} }
	switch r.IntN(12) {
	case 0:
		m.set(keyID, value, ttl)
		s.Set(now, key, value, ttl)
	case 1:
		c, ok := m.entries[keyID]
		if ok = ok && !c.isHash && c.value == value; ok {
			m.set(keyID, "swapped", ttl)
		}
		require.Equal(t, ok, s.CompareAndSet(now, key, value, "swapped", ttl))
	case 2:
		require.Equal(t, m.expire(keyID, ttl), s.Expire(now, key, ttl))
	case 3:
		require.Equal(t, m.remove(keyID, kv.Deleted), s.Delete(now, key))
	case 4:
		require.Equal(t, packResults(m.add(keyID, delta)), packResults(s.Add(now, key, delta)))
	case 5:
		require.Equal(t, packResults(m.add(field, delta)), packResults(s.AddField(now, key, field.field, delta)))
	case 6:
		expectResult(m.expire(field, ttl))(s.ExpireField(now, key, field.field, ttl))
	case 7:
		expectResult(m.remove(field, kv.Deleted))(s.DeleteField(now, key, field.field))
	default:
		expectResult(isTypeValid && m.set(field, value, ttl))(s.SetField(now, key, field.field, value, ttl))
	}
}

func requireMatchesModel(t *testing.T, r *rand.Rand, s *kv.Store, m *model) {
	prefix, after := chooseRandom(r, "", "a", "ab", "c"), chooseRandom(r, "", "a", "aa", "b")
	var listed []string
	for _, key := range keys {
		c, exists := m.entries[entryID{key: key}]
		e, found := s.Get(m.now, key)
		require.Equal(t, exists, found, key)
		require.True(t, c == modelEntry{e.Type == kv.Hash, e.Value, e.Expires}, "%+v is not %+v", e, c)
		fields, err := s.Fields(m.now, key, "")
		require.ErrorIs(t, err, m.checkType(entryID{key, "any"}))
		require.Equal(t, m.fields(key), slices.Collect(fields))
		n, _ := s.CountFields(m.now, key)
		require.Len(t, m.fields(key), n)
		if exists && strings.HasPrefix(key, prefix) && key > after {
			listed = append(listed, key)
		}
	}
	require.Equal(t, listed, slices.Collect(s.Keys(m.now, prefix, after)))
}

// snapshotAndRestore takes a snapshot of s, calls change, and restores the snapshot into a new
// store.
func snapshotAndRestore(t *testing.T, s *kv.Store, change func()) *kv.Store {
	next, bytes := &kv.Store{OnEvent: s.OnEvent}, s.Bytes()
	tombstones, entries := s.Snapshot()
	change()
	next.RestoreTombstones(tombstones)
	for e, fields := range entries {
		require.True(t, next.Restore(e))
		for f := range fields {
			require.True(t, next.RestoreField(e.Key, f))
		}
	}
	require.Equal(t, bytes, next.Bytes())
	return next
}

func groupByEntry(events []kv.Event) map[entryID][]kv.Event {
	grouped := map[entryID][]kv.Event{}
	for _, e := range events {
		grouped[entryID{e.Key, e.Field}] = append(grouped[entryID{e.Key, e.Field}], e)
	}
	return grouped
}

func TestStoreMatchesModelWithDelayedSweeps(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			var events []kv.Event
			r, m := rand.New(rand.NewPCG(seed, 0)), &model{entries: map[entryID]modelEntry{}}
			s := &kv.Store{OnEvent: func(e kv.Event) { events = append(events, e) }}
			for range 300 {
				key := chooseRandom(r, keys...)
				writeUncommitted := func() {
					scratch, eventCount := &model{now: m.now, entries: maps.Clone(m.entries)}, len(events)
					for range 3 {
						applyRandomWrite(t, r, s, scratch, key)
					}
					events = events[:eventCount]
				}
				switch r.IntN(12) {
				case 0, 1:
					m.advanceTime(chooseRandom[time.Duration](r, 1, 1, 4, 20))
				case 2:
					s.Sweep(m.now, r.IntN(3))
				case 3:
					undo := s.Checkpoint(key)
					writeUncommitted()
					undo()
				case 4:
					s = snapshotAndRestore(t, s, writeUncommitted)
				default:
					applyRandomWrite(t, r, s, m, key)
				}
				requireMatchesModel(t, r, s, m)
			}
			for _, key := range keys {
				require.Equal(t, m.remove(entryID{key: key}, kv.Deleted), s.Delete(m.now, key))
			}
			require.Equal(t, groupByEntry(m.events), groupByEntry(events))
			require.Zero(t, s.Bytes())
			require.EqualValues(t, math.MaxInt64, s.Next())
		})
	}
}
