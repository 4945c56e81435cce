package bloom

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"flag"
	"hash/crc32"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the golden file")

// newGoldenPlan returns a plan with every block width. It is a literal, because the output of
// NewPlan may change and the format must not.
func newGoldenPlan() Plan {
	return Plan{rateBits: math.Float64bits(0.01), geometries: []layerGeometry{
		{2, 3, blockLayout{1, 1}},
		{2, 2, blockLayout{2, 1}},
		{2, 2, blockLayout{4, 1}},
		{2, 2, blockLayout{8, 1}},
		{4, 5, blockLayout{8, 3}},
	}}
}

func newGoldenFilter() *Filter {
	f := newGoldenPlan().New()
	f.AddBatch(makeKeys(0, 11))
	return f
}

// A failure here means that stored filters would lose keys or fail to load.
func TestGoldenEncoding(t *testing.T) {
	const path = "testdata/filter.golden"
	actual := hex.Dump(marshalFilter(t, newGoldenFilter()))
	if *rewrite {
		require.NoError(t, os.WriteFile(path, []byte(actual), 0o644))
	}
	expected, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(expected), actual)

	assert.Equal(t, Hash(0xef46db3751d8e999), Sum(nil))
	large := layer{layerGeometry: layerGeometry{blocks: 1 << 28, blockLayout: blockLayout{8, 1}}}
	index, offset := large.locate(Sum(nil))
	assert.Equal(t, []int{0xef46db3 >> 10, 0xef46db3 & 1023 * 8}, []int{index, offset})
}

func TestReadConsumesExactlyOneFilter(t *testing.T) {
	filters := []*Filter{newFilter(t, 1, 0.1, 0, 0), newFilter(t, 5_000_000, 0.01, 0, 5), newFilter(t, 20_000, 1e-6, 0, 30_000)}
	var stream bytes.Buffer
	for _, f := range filters {
		before := stream.Len()
		n, err := f.WriteTo(&stream)
		require.NoError(t, err)
		assert.EqualValues(t, stream.Len()-before, n)
	}
	stream.WriteString("rest")
	for _, f := range filters {
		decoded, err := Read(iotest.HalfReader(&stream))
		require.NoError(t, err)
		assert.Equal(t, f.AddBatch(makeKeys(-20, 20)), decoded.AddBatch(makeKeys(-20, 20)))
		assert.Equal(t, marshalFilter(t, f), marshalFilter(t, decoded))
	}
	assert.Equal(t, "rest", stream.String())
}

func TestCorruptionIsDetected(t *testing.T) {
	data := marshalFilter(t, newGoldenFilter())
	var f Filter
	for i := range data {
		require.ErrorIs(t, f.UnmarshalBinary(data[:i]), io.ErrUnexpectedEOF)
		for bit := range 8 {
			data[i] ^= 1 << bit
			require.ErrorIs(t, f.UnmarshalBinary(data), ErrEncoding)
			data[i] ^= 1 << bit
		}
	}
	assert.ErrorContains(t, f.UnmarshalBinary(append(data, 0)), "1 bytes after")
	assert.Zero(t, f)
}

func TestInvalidStatesAreRejected(t *testing.T) {
	for expected, corrupt := range map[string]func(*Filter){
		"more keys than set bits": func(f *Filter) { f.layers[4].count = math.MaxUint64 },
		"over its capacity":       func(f *Filter) { f.layers[3].count++ },
		"neither full nor":        func(f *Filter) { f.layers[0].count-- },
		"no bit set":              func(f *Filter) { clear(f.layers[0].pages[0].words) },
		"0 layers":                func(f *Filter) { f.layers = nil },
	} {
		f := newGoldenFilter()
		corrupt(f)
		assert.ErrorContains(t, new(Filter).UnmarshalBinary(marshalFilter(t, f)), expected)
	}
}

func TestReadBoundsAllocationOnTruncatedInput(t *testing.T) {
	data := marshalFilter(t, newFilter(t, math.MaxInt32, MinRate, 0, 0))[:100]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Read(bytes.NewReader(data))
	runtime.ReadMemStats(&after)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(256<<10))
}

func TestStreamErrorsArePropagated(t *testing.T) {
	streamErr := errors.New("stream failed")
	_, err := Read(iotest.ErrReader(streamErr))
	assert.ErrorIs(t, err, streamErr)
	assert.NotErrorIs(t, err, ErrEncoding)

	r, w := io.Pipe()
	r.CloseWithError(streamErr)
	for _, f := range []*Filter{newGoldenFilter(), newFilter(t, 200_000, 0.01, 0, 100)} {
		n, err := f.WriteTo(w)
		assert.ErrorIs(t, err, streamErr)
		assert.Zero(t, n)
	}
}

// requireUsable exercises a filter that was decoded from fuzzed input.
func requireUsable(t *testing.T, f *Filter) {
	t.Helper()
	bound := f.BytesAfter(20)
	f.AddBatch(makeKeys(0, 20))
	requireContains(t, f, 0, 20)
	require.LessOrEqual(t, f.Bytes(), bound)
	require.InDelta(t, 0.5, f.Rate(), 0.5)

	other := f.Plan().New()
	other.Add(makeKey(-1))
	if err := f.Union(other); err != nil {
		require.ErrorIs(t, err, ErrOverfull)
	}
	require.NoError(t, new(Filter).UnmarshalBinary(marshalFilter(t, f)))
}

// FuzzRead appends a valid checksum, so that mutations reach the validation after it.
func FuzzRead(f *testing.F) {
	for _, seed := range []*Filter{newGoldenPlan().New(), newGoldenFilter()} {
		data := marshalFilter(f, seed)
		f.Add(data[:len(data)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		data := binary.LittleEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
		var filter Filter
		if err := filter.UnmarshalBinary(data); err != nil {
			require.ErrorIs(t, err, ErrEncoding)
			return
		}
		require.Equal(t, data, marshalFilter(t, &filter))
		requireUsable(t, &filter)
	})
}
