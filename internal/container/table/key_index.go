package table

import (
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/tenon/tenon/internal/container/btree"
)

const (
	minRangeRows     = 1024 // the minimum size of a range
	rangesPerListing = 16   // the number of ranges that a complete listing builds after its first
	maxRanges        = 64   // bounds the ranges of listings that start at arbitrary keys
	sampleStride     = 64   // sampling stride in rows, for choosing the last key of a range
	minIdleUpdates   = 64   // see keyIndex.remainingUpdates
)

// A keyIndex has a table's keys in order. Most tables are never listed, so it is built on demand,
// one range at a time: no call sorts the whole table. No result depends on which ranges exist.
type keyIndex struct {
	mu     sync.Mutex  // serializes readers; a writer has exclusive access to the table
	ranges []*keyRange // disjoint, in key order
	// remainingUpdates is the number of inserts and deletes after which the index is discarded,
	// unless it is read first. By then its maintenance has cost about as much as a rebuild.
	remainingUpdates int
}

// A keyRange has all the keys in (after, last]. It is unbounded if last is empty.
type keyRange struct {
	after, last string
	keys        btree.Map[string, struct{}]
}

func (r *keyRange) contains(key string) bool { return key > r.after && (r.last == "" || key <= r.last) }

// getRangeAfter returns the range that covers the keys immediately greater than after, and builds it
// if necessary. getKey returns the key of each slot below rowCount. A new range has about pageSize
// keys or more.
func (x *keyIndex) getRangeAfter(after string, pageSize int, rowCount Slot, getKey func(Slot) string) *keyRange {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remainingUpdates = minIdleUpdates + int(rowCount)/4
	i := sort.Search(len(x.ranges), func(i int) bool { return x.ranges[i].last == "" || after < x.ranges[i].last })
	if i < len(x.ranges) && x.ranges[i].after <= after {
		return x.ranges[i]
	}
	if len(x.ranges) == maxRanges {
		x.ranges, i = nil, 0
	}
	r := &keyRange{after: strings.Clone(after), keys: btree.NewMap[string, struct{}](0)}
	if i < len(x.ranges) {
		r.last = x.ranges[i].after
	}
	size := max(pageSize, minRangeRows)
	if after != "" { // many listings end after their first page
		size = max(size, int(rowCount)/rangesPerListing)
	}
	r.load(size, rowCount, getKey)
	x.ranges = slices.Insert(x.ranges, i, r)
	return r
}

// load lowers r.last until the range has about size keys, and then reads those from the table.
func (r *keyRange) load(size int, rowCount Slot, getKey func(Slot) string) {
	sampleKeys := func(stride Slot) (entries []sortEntry) {
		for s := Slot(0); s < rowCount; s += stride {
			if r.contains(getKey(s)) {
				entries = append(entries, sortEntry{slot: s})
			}
		}
		return sortEntries(entries, getKey)
	}
	if sample := sampleKeys(sampleStride); size/sampleStride < len(sample) {
		r.last = strings.Clone(getKey(sample[size/sampleStride].slot))
	}
	for _, entry := range sampleKeys(1) {
		r.keys.Load(getKey(entry.slot), struct{}{})
	}
}

// update records that key was inserted (present) or deleted, and reports whether the index should
// be kept.
func (x *keyIndex) update(key string, present bool) bool {
	i := sort.Search(len(x.ranges), func(i int) bool { return key <= x.ranges[i].after }) - 1
	switch {
	case i < 0 || !x.ranges[i].contains(key):
	case present:
		x.ranges[i].keys.Set(key, struct{}{})
	default:
		x.ranges[i].keys.Delete(key)
	}
	x.remainingUpdates--
	return x.remainingUpdates > 0
}
