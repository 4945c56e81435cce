package kv

import (
	"maps"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A Version identifies the state of a key, present or absent, at the time of a read.
type Version uint64

// VersionOf returns the version of e, which Get has just returned, found or not. Pass it to
// [Store.Unchanged] to detect a later write, deletion or expiry.
func (s *Store) VersionOf(e Entry) Version {
	if e.Revision != 0 {
		return Version(e.Revision<<1 | 1)
	}
	return Version(s.tombstones.Revision << 1)
}

// Unchanged reports whether key still has the given version. For a key that was absent, it detects
// a set followed by a delete. To bound memory, deletions are tracked in 65,536 hash buckets, so the
// set and delete of another key gives a false result with probability 1/65,536.
func (s *Store) Unchanged(now time.Duration, key string, version Version) bool {
	revision, wasPresent := uint64(version>>1), version&1 == 1
	slot, ok := s.rows.Find(key)
	if wasPresent {
		return ok && s.rows.At(slot).revision == revision && s.rows.At(slot).getNextExpiry() > now
	}
	if ok && (s.rows.At(slot).isLive(now) || s.rows.At(slot).revision > revision) {
		return false
	}
	return s.tombstones.getRemoved(key) <= revision
}

// Tombstones is the revision metadata that a store keeps besides its entries.
type Tombstones struct {
	// Revision is the revision of the last write.
	Revision uint64
	// Removed maps the low 16 bits of a key's hash to the highest revision of the removed keys with
	// those bits.
	Removed map[uint16]uint64
}

func (t *Tombstones) clone() Tombstones { return Tombstones{t.Revision, maps.Clone(t.Removed)} }

func (t *Tombstones) getRemoved(key string) uint64 {
	if len(t.Removed) == 0 {
		return 0
	}
	return t.Removed[uint16(xxhash.Sum64String(key))]
}

func (t *Tombstones) setRemoved(key string, revision uint64) {
	bucket := uint16(xxhash.Sum64String(key))
	switch {
	case revision == 0:
		delete(t.Removed, bucket)
	case t.Removed == nil:
		t.Removed = map[uint16]uint64{bucket: revision}
	default:
		t.Removed[bucket] = revision
	}
}
