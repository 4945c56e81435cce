package bloom

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Hash is the 64-bit hash of a key. It is the same for every filter and platform, so it can be
// stored or sent instead of the key. The false-positive rate holds for hashes from [Sum] or
// [SumString].
type Hash uint64

// Sum returns the hash of key: its XXH64 with seed zero.
func Sum(key []byte) Hash { return Hash(xxhash.Sum64(key)) }

// SumString is [Sum] for a string.
func SumString(key string) Hash { return Hash(xxhash.Sum64String(key)) }

// selectBlock maps h to a block index in [0, n).
func (h Hash) selectBlock(n uint32) uint64 {
	index, _ := bits.Mul64(uint64(h), uint64(n))
	return index
}

// pattern derives the second hash. Each group of six bits, from the low end, selects a bit in one
// word of the block.
func (h Hash) pattern() uint64 {
	hi, lo := bits.Mul64(uint64(h), 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// next returns the hash for the key's next block. This is double hashing, but the stride is
// recomputed at each step: with a fixed stride, keys that collide in two blocks would be likely to
// collide in all of them.
func (h Hash) next() Hash { return h + Hash(h.pattern()) }
