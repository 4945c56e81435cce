package dispatch

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A program may write its long-lived keys at any fixed stride among other keys, so every such
// subsequence must be spread out.
func TestJitterIsSpreadAtEveryStride(t *testing.T) {
	const sampleCount, maxStride = 64, 3000
	var handle CacheHandle
	values := make([]uint32, sampleCount*maxStride)
	for i := range values {
		values[i] = handle.nextRandom()
	}
	for stride := 1; stride <= maxStride; stride++ {
		var samples []uint32
		for chunk := range slices.Chunk(values[:sampleCount*stride], stride) {
			samples = append(samples, chunk[0])
		}
		require.Greater(t, slices.Max(samples)-slices.Min(samples), uint32(1<<31), "stride %d", stride)
	}
}
