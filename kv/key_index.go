package kv

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/internal/container/bplustree"
	"github.com/tenon/tenon/internal/container/table"
)

// Keys yields, in order, the keys that start with prefix and are greater than after, so it never
// yields the empty key. The store must not change during the iteration.
func (s *Store) Keys(now time.Duration, prefix, after string) iter.Seq[string] {
	return func(yield func(string) bool) {
		from, isFirstLeaf := max(prefix, after), true
		s.keyIndex.AscendLeaves(bplustree.Key{Name: from}, func(slots []table.Slot) bool {
			if isFirstLeaf {
				slots, isFirstLeaf = slots[s.searchSlots(slots, from):], false
			}
			for _, slot := range slots {
				r := s.rows.At(slot)
				if key := r.Key(); !strings.HasPrefix(key, prefix) || key != after && r.isLive(now) && !yield(key) {
					return false
				}
			}
			return true
		})
	}
}

// searchSlots returns the index of the first of slots whose key is at or after key. Each comparison
// can miss the CPU cache twice. Unlike in a binary search, the branches of these two linear searches
// are predictable, so the misses overlap.
func (s *Store) searchSlots(slots []table.Slot, key string) int {
	const stride = 7 // about the square root of a leaf's length
	index := 0
	for index+stride <= len(slots) && s.rows.At(slots[index+stride-1]).Key() < key {
		index += stride
	}
	for index < len(slots) && s.rows.At(slots[index]).Key() < key {
		index++
	}
	return index
}

func (s *Store) getIndexKey(slot table.Slot) bplustree.Key {
	return bplustree.Key{Name: s.rows.At(slot).Key()}
}

// addToKeyIndex indexes the row that was just inserted in slot.
func (s *Store) addToKeyIndex(slot table.Slot) {
	key := s.getIndexKey(slot)
	leaf := s.keyIndex.EditLeaf(key)
	leaf.Insert(s.searchSlots(leaf.Items(), key.Name), slot, s.getIndexKey)
}

// removeFromKeyIndex must precede table.Delete of slot, which moves the last row to slot.
func (s *Store) removeFromKeyIndex(slot table.Slot) {
	leaf := s.keyIndex.EditLeaf(s.getIndexKey(slot))
	leaf.Delete(slices.Index(leaf.Items(), slot), s.getIndexKey)
	if last := table.Slot(s.rows.Len() - 1); last != slot {
		slots := s.keyIndex.EditLeaf(s.getIndexKey(last)).Items()
		slots[slices.Index(slots, last)] = slot
	}
}
