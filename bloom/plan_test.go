package bloom

import (
	"math"
	"math/bits"
	"runtime"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNewReportsInvalidArgument(t *testing.T) {
	for _, c := range []struct {
		capacity int
		rate     float64
		expected string
	}{
		{0, 0.01, "capacity 0 is less than 1"},
		{-5, 0.01, "capacity -5 is less than 1"},
		{1, 0, "rate 0 is not strictly between 0 and 1"},
		{1, 1, "rate 1 is not"},
		{1, -0.5, "rate -0.5 is not"},
		{1, math.NaN(), "rate NaN is not"},
		{1, math.Inf(1), "rate +Inf is not"},
		{1, 1e-10, "below the smallest supported, 1e-09"},
	} {
		_, err := New(c.capacity, c.rate)
		assert.ErrorContains(t, err, c.expected)
	}
	if bits.UintSize == 64 { // A 32-bit capacity cannot reach the limit.
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := New(math.MaxInt, 0.01)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10), "bytes allocated before the error")
		assert.ErrorIs(t, err, ErrTooLarge)
		assert.ErrorContains(t, err, "limit of 16 GiB")
	}
}

func TestPlansRoundTrip(t *testing.T) {
	for _, capacity := range []int{1, 7, 1000, math.MaxInt32} {
		for _, rate := range []float64{math.Nextafter(1, 0), 0.5, 0.01, 1e-6, MinRate} {
			plan, err := NewPlan(capacity, rate)
			require.NoError(t, err)
			assert.Equal(t, capacity, plan.Capacity())
			assert.Equal(t, rate, plan.Rate())

			data, err := plan.AppendBinary([]byte{42})
			require.NoError(t, err)
			var decoded Plan
			require.NoError(t, decoded.UnmarshalBinary(data[1:]))
			assert.Equal(t, plan, decoded)
		}
	}
}

func TestSmallFilterAllocatesOneCacheLine(t *testing.T) {
	f := newFilter(t, 1, 0.01, 0, 1)
	assert.LessOrEqual(t, f.Bytes(), int64(64))
	assert.LessOrEqual(t, cap(f.layers[0].pages[0].words), lineWords)
}

func TestSizesAround32Bits(t *testing.T) {
	const limit = 1 << 32 / 8
	bytesFor := func(capacity int) int64 { return planLayerGeometries(uint64(capacity), 0.01)[0].sizeBytes() }
	for _, size := range []int64{limit - 64, limit, limit + 64, 4 * limit} {
		capacity := sort.Search(math.MaxInt32, func(n int) bool { return bytesFor(n+1) >= size }) + 1
		f := newFilter(t, capacity, 0.01, 0, 50)
		require.Equal(t, size, f.Bytes())

		// The largest hash maps to the last block.
		assert.True(t, f.AddHash(math.MaxUint64))
		pages := f.layers[0].pages
		words := pages[len(pages)-1].words
		assert.NotZero(t, words[len(words)-1])

		var decoded Filter
		require.NoError(t, decoded.UnmarshalBinary(marshalFilter(t, f)))
		requireContains(t, &decoded, 0, 50)
		assert.True(t, decoded.ContainsHash(math.MaxUint64))
	}
}

func TestInvalidPlansAreRejected(t *testing.T) {
	line := blockLayout{wordsPerBlock: 8, probes: 1}
	onePercent := math.Float64bits(0.01)
	for expected, plan := range map[string]Plan{
		"rate NaN":        {math.Float64bits(math.NaN()), []layerGeometry{{1, 1, line}}},
		"block width 3":   {onePercent, []layerGeometry{{1, 1, blockLayout{3, 1}}}},
		"block width 16":  {onePercent, []layerGeometry{{1, 1, blockLayout{16, 1}}}},
		"probe count 0":   {onePercent, []layerGeometry{{1, 1, blockLayout{8, 0}}}},
		"probe count 9":   {onePercent, []layerGeometry{{1, 1, blockLayout{8, 9}}}},
		"capacity 0":      {onePercent, []layerGeometry{{0, 1, line}}},
		"layer 1: ":       {onePercent, []layerGeometry{{1, 1, line}, {1, 0, line}}},
		"limit of 16 GiB": {onePercent, []layerGeometry{{1, 1 << 28, line}, {1, 1, line}}},
	} {
		data, err := plan.MarshalBinary()
		require.NoError(t, err)
		var decoded Plan
		err = decoded.UnmarshalBinary(data)
		assert.ErrorIs(t, err, ErrEncoding)
		assert.ErrorContains(t, err, expected)
		assert.Zero(t, decoded)
	}
	_, err := Plan{}.MarshalBinary()
	assert.ErrorIs(t, err, errZeroPlan)
}

func FuzzPlan(f *testing.F) {
	data, err := newGoldenPlan().MarshalBinary()
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var plan Plan
		if err := plan.UnmarshalBinary(data); err != nil {
			require.ErrorIs(t, err, ErrEncoding)
			return
		}
		reencoded, err := plan.MarshalBinary()
		require.NoError(t, err)
		require.Equal(t, data, reencoded)
		requireUsable(t, plan.New())
	})
}
