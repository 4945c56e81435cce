package kv

import (
	"iter"
	"time"

	"github.com/tenon/tenon/internal/container/bplustree"
	"github.com/tenon/tenon/internal/container/btree"
	"github.com/tenon/tenon/internal/container/timerheap"
)

// The accounted memory of a hash and of a field, excluding their strings.
const (
	HashBytes  = 256
	FieldBytes = 96
)

// A Field is a copy of one field of a hash. Snapshots use it for the elements of every [Value].
type Field struct {
	Name, Value string
	Expires     time.Duration // 0 for no expiry
}

// A hash is the [Value] of a hash key. Its elements are its fields.
type hash struct {
	valueHeader
	fields    fieldMap
	expiries  btree.Set[fieldExpiry]    // the fields with a TTL; nil until there is one
	scanIndex bplustree.Tree[scanEntry] // all fields by ScanHash; empty until their count exceeds scanIndexFieldThreshold
	nameBytes int64                     // total length of the field names
}

type fieldExpiry struct {
	at   time.Duration
	name string
}

func (e fieldExpiry) before(other fieldExpiry) bool {
	return e.at < other.at || e.at == other.at && e.name < other.name
}

var _ expiringValue = (*hash)(nil)

func newHash() Value {
	return &hash{valueHeader: valueHeader{bytes: HashBytes}}
}

func (h *hash) clone() Value {
	c := &hash{fields: fieldMap{h.fields.Clone()}, scanIndex: h.scanIndex.Clone(), nameBytes: h.nameBytes}
	if h.expiries != nil {
		c.expiries = h.expiries.Clone()
	}
	return c
}

func (h *hash) transientClone() Value {
	c := &hash{fields: fieldMap{h.fields.TransientClone()}, scanIndex: h.scanIndex.TransientClone(), nameBytes: h.nameBytes}
	if h.expiries != nil {
		c.expiries = h.expiries.TransientClone()
	}
	return c
}

func (h *hash) isEmpty() bool { return h.fields.Len() == 0 }

func (h *hash) getElements() iter.Seq[Field] { return h.iterateFieldsFrom("") }

func (h *hash) restoreElement(f Field) { h.put(f.Name, f.Value, f.Expires) }

func (h *hash) removeNextExpiring() Field {
	first, _ := h.expiries.Min()
	return h.remove(first.name)
}

// indexEntryBytes is the accounted memory of a field in the scan index or the expiry index.
const indexEntryBytes = 80

func (h *hash) hasUnexpiredElements(now time.Duration) bool {
	if h.fields.Len() > h.expiries.Len() {
		return true
	}
	last, _ := h.expiries.Max()
	return last.at > now
}

// iterateFieldsFrom yields the fields whose names are at or after name, including expired ones. h may be
// nil.
func (h *hash) iterateFieldsFrom(name string) iter.Seq[Field] {
	if h == nil {
		return yieldNoFields
	}
	return func(yield func(Field) bool) { h.fields.ascend(name, yield) }
}

// put stores a field and reports whether it is new.
func (h *hash) put(name, value string, expires time.Duration) bool {
	h.bytes += int64(FieldBytes + len(name) + len(value))
	h.nameBytes += int64(len(name))
	h.indexBytes += indexEntryBytes
	old, replaced := h.fields.set(name, value, expires)
	if replaced {
		name = old.Key()
		h.untrackField(old)
	} else {
		h.addToScanIndex(name)
	}
	if expires != 0 {
		if h.expiries == nil {
			h.expiries = btree.NewSet(16, fieldExpiry.before)
		}
		h.expiries.Set(fieldExpiry{expires, name})
		h.indexBytes += indexEntryBytes
		h.nextExpiry = min(h.nextExpiry, expires)
	}
	return !replaced
}

// remove removes a field, which must exist, and returns it.
func (h *hash) remove(name string) Field {
	old := h.fields.remove(name)
	h.untrackField(old)
	h.removeFromScanIndex(name)
	value, expires := getContents(old)
	return Field{name, value, expires}
}

func (h *hash) untrackField(old storedField) {
	name := old.Key()
	value, expires := getContents(old)
	if expires != 0 {
		h.expiries.Delete(fieldExpiry{expires, name})
		h.indexBytes -= indexEntryBytes
	}
	if expires == h.nextExpiry && expires != 0 {
		h.nextExpiry = timerheap.Never
		if first, ok := h.expiries.Min(); ok {
			h.nextExpiry = first.at
		}
	}
	h.indexBytes -= indexEntryBytes
	h.bytes -= int64(FieldBytes + len(name) + len(value))
	h.nameBytes -= int64(len(name))
}
