package kv

import "time"

// A HashSize describes the unexpired fields of a hash.
type HashSize struct {
	FieldCount            int
	NameBytes, ValueBytes int64
}

// MeasureHash returns the size of a hash without visiting its fields, apart from those
// that have expired and are not swept yet. A missing key has the zero size.
func (s *Store) MeasureHash(now time.Duration, key string) (HashSize, error) {
	h, err := readValue[*hash](s, now, key)
	if h == nil {
		return HashSize{}, err
	}
	count := h.fields.Len()
	size := HashSize{count, h.nameBytes, h.bytes - HashBytes - int64(count)*FieldBytes - h.nameBytes}
	if h.nextExpiry <= now {
		h.subtractExpired(now, &size)
	}
	return size, nil
}

func (h *hash) subtractExpired(now time.Duration, size *HashSize) {
	for d := range h.expiries.Scan {
		if d.at > now {
			break
		}
		stored, _ := h.fields.get(d.name)
		value, _ := getContents(stored)
		size.FieldCount--
		size.NameBytes -= int64(len(d.name))
		size.ValueBytes -= int64(len(value))
	}
}
