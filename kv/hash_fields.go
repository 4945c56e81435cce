package kv

import (
	"iter"
	"strconv"
	"time"
)

// Field returns a field of a hash.
func (s *Store) Field(now time.Duration, key, name string) (Field, bool, error) {
	h, err := readValue[*hash](s, now, key)
	if h != nil {
		stored, ok := h.fields.get(name)
		if value, expires := getContents(stored); ok && !isExpired(expires, now) {
			return Field{name, value, expires}, true, nil
		}
	}
	return Field{}, false, err
}

// Fields yields, in name order, the fields of a hash whose names are greater than after. The store
// must not change during the iteration.
func (s *Store) Fields(now time.Duration, key, after string) (iter.Seq[Field], error) {
	h, err := readValue[*hash](s, now, key)
	return func(yield func(Field) bool) {
		h.iterateFieldsFrom(after)(func(f Field) bool { return f.Name == after || isExpired(f.Expires, now) || yield(f) })
	}, err
}

// CountFields returns the number of fields of a hash.
func (s *Store) CountFields(now time.Duration, key string) (int, error) {
	h, err := readValue[*hash](s, now, key)
	if h == nil {
		return 0, err
	}
	if h.nextExpiry > now {
		return h.fields.Len(), nil
	}
	n := h.fields.Len()
	for d := range h.expiries.Scan {
		if d.at > now {
			break
		}
		n--
	}
	return n, nil
}

// SetField writes a field, creating the hash if necessary, and reports whether the field is new.
// name must not be empty. ttl is a duration, [NoTTL] or [KeepTTL].
func (s *Store) SetField(now time.Duration, key, name, value string, ttl time.Duration) (bool, error) {
	var old Field
	_, err := readValue[*hash](s, now, key)
	if ttl == KeepTTL {
		old, _, err = s.Field(now, key, name)
	}
	if err != nil {
		return false, err
	}
	return s.writeField(now, key, name, value, computeExpiry(now, ttl, old.Expires)), nil
}

// ExpireField sets the TTL of a field, and reports whether it exists.
func (s *Store) ExpireField(now time.Duration, key, name string, ttl time.Duration) (bool, error) {
	f, ok, err := s.Field(now, key, name)
	if ok {
		s.putField(now, key, name, f.Value, computeExpiry(now, ttl, f.Expires))
	}
	return ok, err
}

// DeleteField removes a field, and the hash if it becomes empty. It reports whether the field
// existed.
func (s *Store) DeleteField(now time.Duration, key, name string) (bool, error) {
	_, ok, err := s.Field(now, key, name)
	if ok {
		slot, _ := s.findForWrite(now, key)
		s.endRemoval(slot, beginEdit[*hash](s, slot).remove(name), Deleted)
	}
	return ok, err
}

// writeField calls putField and emits an event.
func (s *Store) writeField(now time.Duration, key, name, value string, expires time.Duration) bool {
	added := s.putField(now, key, name, value, expires)
	s.emit(Event{Change: Changed, Key: key, Type: Hash, Field: name, Value: value})
	return added
}

// putField stores a field and reports whether it is new. key must be absent or a hash.
func (s *Store) putField(now time.Duration, key, name, value string, expires time.Duration) bool {
	slot := s.findOrCreate(now, key, Hash)
	added := beginEdit[*hash](s, slot).put(name, value, expires)
	s.endEdit(slot)
	return added
}

// AddField is Add for a field of a hash.
func (s *Store) AddField(now time.Duration, key, name string, delta int64) (n int64, err error) {
	f, ok, err := s.Field(now, key, name)
	if ok {
		n, err = ParseCount(f.Value)
	}
	if err == nil {
		n, err = addChecked(n, delta)
	}
	if err == nil {
		s.writeField(now, key, name, strconv.FormatInt(n, 10), f.Expires)
	}
	return n, err
}

// CheckpointField is Checkpoint for writes at now to the field name, which must not delete it. It
// avoids the copy-on-write of the hash's tree nodes.
func (s *Store) CheckpointField(now time.Duration, key, name string) (undo func()) {
	slot, ok := s.rows.Find(key)
	if !ok || s.rows.At(slot).getType() != Hash || s.rows.At(slot).getNextExpiry() <= now {
		return s.Checkpoint(key)
	}
	revision := s.rows.At(slot).revision
	old, existed := s.rows.At(slot).getHeader().value.(*hash).fields.get(name)
	return func() {
		slot, _ := s.rows.Find(key)
		h := beginEdit[*hash](s, slot)
		if existed {
			value, expires := getContents(old)
			h.put(name, value, expires)
		} else if _, added := h.fields.get(name); added {
			h.remove(name)
		}
		r := s.rows.Edit(slot)
		s.addRowSize(r)
		r.revision = revision
		s.schedule(slot)
	}
}
