package table

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	wordBytes          = 7   // key bytes per word; the last byte of a word encodes the remaining length
	radixSortThreshold = 128 // up to this length, a comparison sort is faster than a radix sort

	// maxBufferEntries bounds the radix sort's buffer. Longer inputs are first partitioned in
	// place.
	maxBufferEntries = 1 << 16

	// batchRows is the prefetch batch size. Rows in key order are scattered in memory, and a short
	// loop over a batch lets their cache misses overlap.
	batchRows = 64
)

// A sortEntry is a slot with one word of its key. Sorting by words reads each key once for every
// seven bytes of prefix that it shares with another, whereas comparing keys would cause about
// twenty cache misses per key.
type sortEntry struct {
	word uint64
	slot Slot
}

// makeSortWord returns a word that orders strings by their first wordBytes bytes, and then by
// length.
func makeSortWord(s string) uint64 {
	if len(s) > wordBytes {
		return binary.BigEndian.Uint64([]byte(s[:wordBytes+1]))&^0xff | (wordBytes + 1)
	}
	var word [wordBytes + 1]byte
	copy(word[:], s)
	word[wordBytes] = byte(len(s))
	return binary.BigEndian.Uint64(word[:])
}

// sortEntries sorts entries in place by key, and returns them.
func sortEntries(entries []sortEntry, key func(Slot) string) []sortEntry {
	sortByKey(entries, make([]sortEntry, min(len(entries), maxBufferEntries)), 0, key)
	return entries
}

// sortByKey sorts entries whose keys are distinct and have a common prefix of prefixLength bytes.
// buffer has at least min(len(entries), maxBufferEntries) elements.
func sortByKey(entries, buffer []sortEntry, prefixLength int, key func(Slot) string) {
	readWords(entries, prefixLength, key)
	sortByWord(entries, buffer)
	for start, end := 0, 0; start < len(entries); start = end {
		for end < len(entries) && entries[end].word == entries[start].word {
			end++
		}
		if end-start > 1 {
			sortByKey(entries[start:end], buffer, prefixLength+wordBytes, key)
		}
	}
}

func readWords(entries []sortEntry, prefixLength int, key func(Slot) string) {
	var keys [batchRows]string
	for batch := range slices.Chunk(entries, batchRows) {
		for i, s := range batch {
			keys[i] = key(s.slot)
		}
		for i := range batch {
			batch[i].word = makeSortWord(keys[i][prefixLength:])
		}
	}
}

// sortByWord is a radix sort that skips the bytes in which all words agree.
func sortByWord(entries, buffer []sortEntry) {
	if len(entries) <= radixSortThreshold {
		slices.SortFunc(entries, func(a, b sortEntry) int { return cmp.Compare(a.word, b.word) })
		return
	}
	var differingBits uint64
	for _, s := range entries {
		differingBits |= s.word ^ entries[0].word
	}
	if len(entries) > len(buffer) {
		if differingBits != 0 {
			split := partitionByBit(entries, 1<<(bits.Len64(differingBits)-1))
			sortByWord(entries[:split], buffer)
			sortByWord(entries[split:], buffer)
		}
		return
	}
	from, to := entries, buffer[:len(entries)]
	for shift := 0; shift < 64; shift += 8 {
		if byte(differingBits>>shift) != 0 {
			sortByByte(from, to, shift)
			from, to = to, from
		}
	}
	copy(entries, from)
}

// partitionByBit moves the entries whose words lack bit to the front, and returns their count.
func partitionByBit(entries []sortEntry, bit uint64) (count int) {
	for i, s := range entries {
		entries[i], entries[count] = entries[count], s
		if s.word&bit == 0 {
			count++
		}
	}
	return count
}

// sortByByte is a stable counting sort of from into to, on the byte at shift.
func sortByByte(from, to []sortEntry, shift int) {
	var next [256]int
	for _, s := range from {
		next[byte(s.word>>shift)]++
	}
	start := 0
	for b, count := range next {
		next[b], start = start, start+count
	}
	for _, s := range from {
		b := byte(s.word >> shift)
		to[next[b]] = s
		next[b]++
	}
}
