package bloom

import (
	"fmt"
	"math/bits"
)

// maxProbes bounds the work for one key in one layer. NewPlan stays below it.
const maxProbes = 8

// A blockLayout describes how a key maps to the bits of a layer.
type blockLayout struct {
	wordsPerBlock uint8 // words in a block: 1, 2, 4 or 8; a key sets one bit in each
	probes        uint8 // blocks per key
}

// A layerGeometry is the fixed geometry of a layer.
type layerGeometry struct {
	capacity uint64 // number of new keys at which the layer is full
	blocks   uint32
	blockLayout
}

func (s layerGeometry) wordCount() uint64 { return uint64(s.blocks) * uint64(s.wordsPerBlock) }
func (s layerGeometry) bitCount() uint64  { return s.wordCount() * wordBits }
func (s layerGeometry) sizeBytes() int64  { return int64(s.wordCount() * wordBytes) }

func (s layerGeometry) pageCount() int { return int((s.wordCount() + pageWords - 1) / pageWords) }

// pageLen returns the number of words in page i. Only the last can be short.
func (s layerGeometry) pageLen(i int) int {
	return int(min(pageWords, s.wordCount()-uint64(i)*pageWords))
}

func (s layerGeometry) validate() error {
	switch {
	case bits.OnesCount8(s.wordsPerBlock) != 1 || s.wordsPerBlock > lineWords:
		return fmt.Errorf("block width %d is not 1, 2, 4 or 8", s.wordsPerBlock)
	case s.probes < 1 || s.probes > maxProbes:
		return fmt.Errorf("probe count %d is not from 1 to %d", s.probes, maxProbes)
	case s.capacity < 1 || s.capacity > s.bitCount():
		return fmt.Errorf("capacity %d is not from 1 to the bit count %d", s.capacity, s.bitCount())
	}
	return nil
}

func sumBytes(geometries []layerGeometry) int64 {
	var total int64
	for _, s := range geometries {
		total += s.sizeBytes()
	}
	return total
}
