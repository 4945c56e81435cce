package wire_test

import (
	"bytes"
	"io"
	"math"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/wire"
)

// A record has a field of each kind.
type record struct {
	small    uint8
	large    uint64
	duration time.Duration
	hash     uint64
	flag     bool
	text     string
	data     []byte
	list     []int
	names    map[string]uint16
	addr     netip.Addr
}

func (r *record) fields(c *wire.Codec) {
	wire.Uint(c, &r.small)
	wire.Uint(c, &r.large)
	wire.Int(c, &r.duration)
	wire.Fixed(c, &r.hash)
	wire.Bool(c, &r.flag)
	wire.String(c, &r.text)
	wire.String(c, &r.data)
	wire.List(c, &r.list, 3, func(n *int, c *wire.Codec) { wire.Int(c, n) })
	wire.Map(c, &r.names, wire.String, wire.Uint)
	wire.Binary(c, &r.addr)
}

func newSampleRecord() *record {
	return &record{1, 300, -2, 5, true, "hi", []byte{9}, []int{1, -1}, map[string]uint16{"b": 2, "a": 1}, netip.AddrFrom4([4]byte{127, 0, 0, 1})}
}

func requireRoundTrip(t *testing.T, expected *record) {
	data := wire.Marshal(expected.fields)
	require.Len(t, data, wire.Size(expected.fields))
	require.Equal(t, append([]byte("before"), data...), wire.Append([]byte("before"), expected.fields))
	actual := new(record)
	require.NoError(t, wire.Decode(data, actual.fields))
	require.Equal(t, expected, actual)
}

func TestRoundTrip(t *testing.T) {
	requireRoundTrip(t, new(record))
	requireRoundTrip(t, newSampleRecord())
	requireRoundTrip(t, &record{small: math.MaxUint8, large: math.MaxUint64, duration: math.MinInt64, hash: math.MaxUint64})
	for n := 200; n < 300; n++ { // around the size of the pooled buffer
		requireRoundTrip(t, &record{text: strings.Repeat("x", n)})
	}
}

func TestEncodingIsStable(t *testing.T) {
	data := wire.Marshal(newSampleRecord().fields)
	wire.Marshal(new(record).fields) // must not reuse its bytes
	require.Equal(t, []byte{
		1, 0xac, 2, 3, 5, 0, 0, 0, 0, 0, 0, 0, 1, 2, 'h', 'i', 1, 9, 2, 2, 1, 2, 1, 'a', 1, 1, 'b', 2, 4, 127, 0, 0, 1,
	}, data)
}

func TestMalformed(t *testing.T) {
	valid := wire.Marshal(newSampleRecord().fields)
	for n := range valid {
		require.ErrorIs(t, wire.Decode(valid[:n], new(record).fields), wire.ErrMalformed, "truncated at %d", n)
	}

	var r record
	const maxVarint = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	list := func(limit int) func(*wire.Codec) {
		return func(c *wire.Codec) { wire.List(c, &r.list, limit, func(n *int, c *wire.Codec) { wire.Int(c, n) }) }
	}
	for _, c := range []struct {
		data, expected string
		fields         func(*wire.Codec)
	}{
		{string(valid) + "x", "1 trailing bytes", r.fields},
		{"\x80\x02", "invalid integer", func(c *wire.Codec) { wire.Uint(c, &r.small) }},
		{"\xff" + maxVarint, "invalid integer", func(c *wire.Codec) { wire.Int(c, &r.duration) }},
		{"\x02", "invalid boolean", func(c *wire.Codec) { wire.Bool(c, &r.flag) }},
		{maxVarint, "truncated input", func(c *wire.Codec) { wire.String(c, &r.text) }},
		{"\x02\x00\x00", "list of 2 items", list(1)},
		{maxVarint, "list of", list(math.MaxInt)},
		{"\x01\x00", "slice size", func(c *wire.Codec) { wire.Binary(c, &r.addr) }},
	} {
		err := wire.Decode([]byte(c.data), c.fields)
		assert.ErrorIs(t, err, wire.ErrMalformed, c.expected)
		assert.ErrorContains(t, err, c.expected)
	}
}

func TestAppendToDecodedBytesDoesNotModifyInput(t *testing.T) {
	data := wire.Marshal(newSampleRecord().fields)
	var r record
	require.NoError(t, wire.Decode(data, r.fields))
	r.data = append(r.data, 0xff)
	require.Equal(t, wire.Marshal(newSampleRecord().fields), data)
}

func TestFrames(t *testing.T) {
	size := wire.Size(newSampleRecord().fields)
	stream := wire.AppendFrame(wire.AppendFrame(nil, newSampleRecord().fields), new(record).fields)
	in := iotest.OneByteReader(bytes.NewReader(stream))
	for _, expected := range []*record{newSampleRecord(), {}} {
		actual := new(record)
		require.NoError(t, wire.ReadFrame(in, size, actual.fields))
		require.Equal(t, expected, actual)
	}
	require.ErrorIs(t, wire.ReadFrame(in, size, new(record).fields), io.EOF)
	require.ErrorIs(t, wire.ReadFrame(bytes.NewReader(stream[:10]), size, new(record).fields), io.ErrUnexpectedEOF)
	require.ErrorContains(t, wire.ReadFrame(bytes.NewReader(stream), size-1, new(record).fields), "over the limit")
}

func FuzzDecode(f *testing.F) {
	f.Add(wire.Marshal(newSampleRecord().fields))
	f.Add(wire.AppendFrame(nil, newSampleRecord().fields))
	f.Fuzz(func(t *testing.T, data []byte) {
		var unframed, framed record
		if err := wire.Decode(data, unframed.fields); err == nil {
			requireRoundTrip(t, &unframed)
		} else {
			require.ErrorIs(t, err, wire.ErrMalformed)
		}
		if wire.ReadFrame(bytes.NewReader(data), 1<<10, framed.fields) == nil {
			requireRoundTrip(t, &framed)
		}
	})
}

func TestMarshalAllocatesLargeResultOnce(t *testing.T) {
	var coder wire.Coder
	large := strings.Repeat("x", 16<<10)
	texts := []string{"key", large, "", large, large, "suffix"}
	fields := func(c *wire.Codec) {
		wire.List(c, &texts, len(texts), func(text *string, c *wire.Codec) { wire.String(c, text) })
	}
	smallFields := func(c *wire.Codec) { wire.String(c, &texts[0]) }

	before, data, after := coder.Marshal(smallFields), coder.Marshal(fields), coder.Marshal(smallFields)
	require.Equal(t, wire.Append(nil, fields), data)
	require.Equal(t, []string{"\x03key", "\x03key"}, []string{string(before), string(after)})
	require.EqualValues(t, 1, testing.AllocsPerRun(10, func() { coder.Marshal(fields) }))
}
