package kv

import (
	"iter"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// ScanHashLimit is the exclusive upper bound of [ScanHash].
const ScanHashLimit = 1 << 48

// ScanHash returns the 48-bit hash that defines the scan order. It does not depend on other names,
// so a scan can resume from an integer cursor on any replica, and visits exactly once each name
// that exists throughout.
func ScanHash(name string) uint64 { return xxhash.Sum64String(name) >> 16 }

// A HashRange is the half-open range [From, To) of [ScanHash] values.
type HashRange struct{ From, To uint64 }

// NextHashRange returns a range that starts at from and holds about count of total names.
func NextHashRange(from uint64, count, total int) HashRange {
	if count >= total || from >= ScanHashLimit {
		return HashRange{from, ScanHashLimit}
	}
	width := ScanHashLimit / uint64(total) * uint64(max(count, 1))
	return HashRange{from, min(from+width, ScanHashLimit)}
}

// Has reports whether the ScanHash of name is in the range.
func (s HashRange) Has(name string) bool {
	hash := ScanHash(name)
	return s.From <= hash && hash < s.To
}

func (s HashRange) isFull() bool { return s == HashRange{0, ScanHashLimit} }

// ScanKeys yields the keys in hashRange that start with prefix, in no particular order. The store
// must not change during the iteration.
func (s *Store) ScanKeys(now time.Duration, prefix string, hashRange HashRange) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if prefix != "" && hashRange.isFull() {
			s.Keys(now, prefix, "")(func(key string) bool { return yield(s.readRow(now, key).toEntry()) })
			return
		}
		for r := range s.getCandidateRows(hashRange) {
			if strings.HasPrefix(r.Key(), prefix) && hashRange.Has(r.Key()) && r.isLive(now) && !yield(r.toEntry()) {
				return
			}
		}
	}
}
