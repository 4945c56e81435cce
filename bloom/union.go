package bloom

import (
	"errors"
	"fmt"
	"math/bits"
)

var (
	// ErrPlanMismatch means that two filters were not made from equal plans.
	ErrPlanMismatch = errors.New("bloom: filters have different plans")

	// ErrOverfull means that a union would exceed the false-positive rate.
	ErrOverfull = errors.New("bloom: union would exceed the false-positive rate")
)

// Union adds the keys of other to f. It only reads other, and on failure it leaves f unchanged.
//
// The filters must have equal plans, or the error is [ErrPlanMismatch]. Bits cannot move between
// layers, so a union cannot grow the filter to fit: if a layer would exceed its capacity, the error
// is [ErrOverfull]. Plan both filters for their combined keys, with a margin of a few percent if
// they overlap, because the overlap is estimated.
func (f *Filter) Union(other *Filter) error {
	if !f.plan.equal(other.plan) {
		return ErrPlanMismatch
	}
	counts := make([]uint64, len(other.layers))
	for i := range other.layers {
		otherLayer := &other.layers[i]
		counts[i] = otherLayer.count
		if i < len(f.layers) {
			counts[i] = estimateUnionCount(&f.layers[i], otherLayer)
		}
		if counts[i] > otherLayer.capacity {
			return fmt.Errorf("%w: about %d keys in a layer for %d", ErrOverfull, counts[i], otherLayer.capacity)
		}
	}
	for i, count := range counts {
		if i == len(f.layers) {
			f.grow()
		}
		f.layers[i].merge(&other.layers[i], count)
	}
	return nil
}

// merge sets the bits of other in l, and sets l.count to count.
func (l *layer) merge(other *layer, count uint64) {
	for i, otherPage := range other.pages {
		if otherPage.words != nil && !l.pages[i].owned {
			l.copyPage(i)
		}
		words := l.pages[i].words
		for j, word := range otherPage.words {
			words[j] |= word
		}
	}
	l.count = count
}

// estimateUnionCount estimates the number of keys in two layers of the same geometry.
func estimateUnionCount(a, b *layer) uint64 {
	onesA, onesB := a.countOnes(), b.countOnes()
	ones := onesA + onesB - countCommonOnes(a, b)
	lowerBound := max(a.count, b.count)
	if ones == max(onesA, onesB) {
		return lowerBound // One layer has all the bits of the other.
	}
	// Binary search for the smallest key count whose expected number of set bits reaches ones.
	low, high := lowerBound, min(a.count+b.count, ones)
	for low < high {
		if mid := (low + high) / 2; a.estimateOnes(mid) < ones {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// estimateOnes returns the expected number of bits that keys distinct keys set. It uses 64-bit
// fixed point, to give the same result on every platform.
func (s layerGeometry) estimateOnes(keys uint64) uint64 {
	const one = 1<<64 - 1
	missed := one - one/(uint64(s.blocks)*wordBits) // probability that a probe misses a given bit
	unset := uint64(one)                            // becomes missed raised to the total probe count
	for n := keys * uint64(s.probes); n > 0; n >>= 1 {
		if n&1 == 1 {
			unset, _ = bits.Mul64(unset, missed)
		}
		missed, _ = bits.Mul64(missed, missed)
	}
	ones, _ := bits.Mul64(one-unset, s.bitCount())
	return ones
}

// countOnes returns the number of bits that are set in l.
func (l *layer) countOnes() uint64 { return countCommonOnes(l, l) }

// countCommonOnes returns the number of bits that are set in both a and b.
func countCommonOnes(a, b *layer) (ones uint64) {
	for i := range a.pages {
		x, y := a.pages[i].words, b.pages[i].words
		for j := range min(len(x), len(y)) {
			ones += uint64(bits.OnesCount64(x[j] & y[j]))
		}
	}
	return ones
}
