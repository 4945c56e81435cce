package kv

import (
	"iter"
	"time"

	"github.com/tenon/tenon/internal/container/bplustree"
	"github.com/tenon/tenon/internal/container/compact"
)

// ScanFields is ScanKeys for the fields of a hash.
func (s *Store) ScanFields(now time.Duration, key string, hashRange HashRange) (iter.Seq[Field], error) {
	h, err := readValue[*hash](s, now, key)
	return func(yield func(Field) bool) {
		h.scanFields(hashRange)(func(f Field) bool { return isExpired(f.Expires, now) || yield(f) })
	}, err
}

// scanIndexFieldThreshold is the field count up to which a hash has no scan index: each scan step
// reads all fields.
const scanIndexFieldThreshold = 512

// A scanEntry is a field name, tagged with its scan rank: the high 32 bits of its ScanHash.
type scanEntry = compact.TaggedString

// scanRankWidth is the number of ScanHash values with the same scan rank.
const scanRankWidth = ScanHashLimit >> 32

func makeScanKey(name string) bplustree.Key {
	return bplustree.Key{Rank: uint32(ScanHash(name) / scanRankWidth), Name: name}
}

func getScanKey(e scanEntry) bplustree.Key { return bplustree.Key{Rank: e.Tag(), Name: e.String()} }

// searchScanEntries returns the index of the first of entries that is at or after key.
func searchScanEntries(entries []scanEntry, key bplustree.Key) int {
	index := 0
	for index < len(entries) && getScanKey(entries[index]).Less(key) {
		index++
	}
	return index
}

// addToScanIndex indexes a new field. It builds the index when the field count exceeds
// scanIndexFieldThreshold. Unlike a store's scanIndex it is a tree, because hashes are cloned.
func (h *hash) addToScanIndex(name string) {
	switch {
	case h.scanIndex.Len() > 0:
		h.insertScanEntry(name)
	case h.fields.Len() > scanIndexFieldThreshold:
		for f := range h.iterateFieldsFrom("") {
			h.insertScanEntry(f.Name)
		}
	}
}

func (h *hash) insertScanEntry(name string) {
	key := makeScanKey(name)
	leaf := h.scanIndex.EditLeaf(key)
	leaf.Insert(searchScanEntries(leaf.Items(), key), compact.MakeTaggedString(name, key.Rank), getScanKey)
}

func (h *hash) removeFromScanIndex(name string) {
	if h.scanIndex.Len() == 0 {
		return
	}
	key := makeScanKey(name)
	leaf := h.scanIndex.EditLeaf(key)
	leaf.Delete(searchScanEntries(leaf.Items(), key), getScanKey)
}

// scanFields yields the fields in hashRange, including expired ones.
func (h *hash) scanFields(hashRange HashRange) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		if h == nil || h.scanIndex.Len() == 0 || hashRange.isFull() {
			h.iterateFieldsFrom("")(func(f Field) bool { return !hashRange.Has(f.Name) || yield(f) })
			return
		}
		from := bplustree.Key{Rank: uint32(min(hashRange.From, ScanHashLimit-1) / scanRankWidth)}
		h.scanIndex.AscendLeaves(from, func(entries []scanEntry) bool {
			for _, e := range entries[searchScanEntries(entries, from):] {
				if uint64(e.Tag())*scanRankWidth >= hashRange.To {
					return false
				}
				if !hashRange.Has(e.String()) {
					continue
				}
				if stored, _ := h.fields.get(e.String()); !yield(unpackField(stored)) {
					return false
				}
			}
			return true
		})
	}
}
