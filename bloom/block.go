package bloom

const (
	wordBits  = 64
	wordBytes = 8
	lineWords = 8 // words in a cache line, which is the widest block
)

type cacheLine = [lineWords]uint64

// The functions in this file do not branch on the words that they load, so the CPU can start on the
// next key while a cache miss is outstanding.

// testLine returns 1 if all the bits of pattern are set in the line b, or
// else 0. It is just small enough to be inlined.
func testLine(b []uint64, pattern uint64) uint64 {
	return 1 &
		(b[0] >> (pattern & 63)) &
		(b[1] >> (pattern >> 6 & 63)) &
		(b[2] >> (pattern >> 12 & 63)) &
		(b[3] >> (pattern >> 18 & 63)) &
		(b[4] >> (pattern >> 24 & 63)) &
		(b[5] >> (pattern >> 30 & 63)) &
		(b[6] >> (pattern >> 36 & 63)) &
		(b[7] >> (pattern >> 42 & 63))
}

// setLine sets the bits of pattern in b. It returns zero if none changed.
func setLine(b *cacheLine, pattern uint64) uint64 {
	return setBit(&b[0], pattern) |
		setBit(&b[1], pattern>>6) |
		setBit(&b[2], pattern>>12) |
		setBit(&b[3], pattern>>18) |
		setBit(&b[4], pattern>>24) |
		setBit(&b[5], pattern>>30) |
		setBit(&b[6], pattern>>36) |
		setBit(&b[7], pattern>>42)
}

// testWords is testLine for a block of any width.
func testWords(block []uint64, pattern uint64) uint64 {
	all := uint64(1)
	for _, word := range block {
		all &= word >> (pattern & 63)
		pattern >>= 6
	}
	return all
}

// setWords is setLine for a block of any width.
func setWords(block []uint64, pattern uint64) (changed uint64) {
	for i := range block {
		changed |= setBit(&block[i], pattern)
		pattern >>= 6
	}
	return changed
}

func setBit(word *uint64, pattern uint64) (changed uint64) {
	old := *word
	*word = old | 1<<(pattern&63)
	return *word ^ old
}
