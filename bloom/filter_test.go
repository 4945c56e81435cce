package bloom

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func makeKey(i int) []byte { return binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(i)) }

func makeKeys(from, to int) [][]byte {
	keys := make([][]byte, to-from)
	for i := range keys {
		keys[i] = makeKey(from + i)
	}
	return keys
}

// newFilter returns a filter that contains the keys from, from+1, ..., to-1.
func newFilter(t testing.TB, capacity int, rate float64, from, to int) *Filter {
	t.Helper()
	f, err := New(capacity, rate)
	require.NoError(t, err)
	f.AddBatch(makeKeys(from, to))
	return f
}

func marshalFilter(t testing.TB, f *Filter) []byte {
	t.Helper()
	data, err := f.MarshalBinary()
	require.NoError(t, err)
	return data
}

func requireContains(t testing.TB, f *Filter, from, to int) {
	t.Helper()
	require.Equal(t, -1, slices.Index(f.ContainsBatch(makeKeys(from, to), nil), false), "false negative")
}

func TestAddVariantsAreEquivalent(t *testing.T) {
	for _, c := range []struct {
		capacity int
		rate     float64
	}{{1, 0.5}, {100, 0.1}, {500, 0.01}, {10, MinRate}, {300_000, 1e-6}} {
		byBytes, byString, byBatch := newFilter(t, c.capacity, c.rate, 0, 0), newFilter(t, c.capacity, c.rate, 0, 0), newFilter(t, c.capacity, c.rate, 0, 0)
		random := rand.New(rand.NewPCG(1, 2))
		for range 20 {
			keys := make([][]byte, random.IntN(3*chunkKeys))
			for i := range keys {
				keys[i] = makeKey(random.IntN(3000))
			}
			expected := []bool{true}
			for _, k := range keys {
				expected = append(expected, byString.ContainsString(string(k)))
			}
			require.Equal(t, expected, byBatch.ContainsBatch(keys, []bool{true}))

			added, bound := 0, byBytes.BytesAfter(len(keys))
			for _, k := range keys {
				isNew := !byBytes.Contains(k)
				require.Equal(t, isNew, byBytes.Add(k))
				require.Equal(t, isNew, byString.AddString(string(k)))
				require.True(t, byBytes.Contains(k))
				if isNew {
					added++
				}
			}
			require.Equal(t, added, byBatch.AddBatch(keys))
			require.LessOrEqual(t, byBytes.Bytes(), bound)
		}
		assert.Equal(t, marshalFilter(t, byBytes), marshalFilter(t, byString))
		assert.Equal(t, marshalFilter(t, byBytes), marshalFilter(t, byBatch))
	}
}

func TestGrowsOnTheFirstNewKeyPastCapacity(t *testing.T) {
	f := newFilter(t, 100, 1e-6, 0, 0)
	first := f.Plan().Bytes()
	assert.Zero(t, f.Rate())
	assert.Equal(t, first, f.BytesAfter(-1))
	assert.Equal(t, first, f.BytesAfter(100))
	assert.Equal(t, sumBytes(f.plan.geometries), f.BytesAfter(math.MaxInt))
	grown := f.BytesAfter(101)

	assert.Equal(t, 100, f.AddBatch(makeKeys(0, 100)))
	assert.False(t, f.Add(makeKey(0)))
	assert.Equal(t, first, f.Bytes())
	assert.True(t, f.Add(makeKey(100)))
	assert.Equal(t, grown, f.Bytes())
	assert.Greater(t, grown, first)
	assert.Equal(t, 101, f.Count())
}

func TestLastLayerAcceptsKeysBeyondCapacity(t *testing.T) {
	plan, err := NewPlan(100, 0.01)
	require.NoError(t, err)
	plan.geometries = plan.geometries[:2]
	f := plan.New()
	f.AddBatch(makeKeys(0, 20_000))

	requireContains(t, f, 0, 20_000)
	assert.Equal(t, sumBytes(plan.geometries), f.Bytes())
	assert.Equal(t, f.Bytes(), f.BytesAfter(math.MaxInt))
	assert.InDelta(t, 1, f.Rate(), 0.1)
	assert.NoError(t, new(Filter).UnmarshalBinary(marshalFilter(t, f)))
}

func TestAddAndContainsDoNotAllocate(t *testing.T) {
	f := newFilter(t, 1_000_000, 0.01, 0, 10_000)
	keys, found := makeKeys(10_000, 10_200), make([]bool, 0, 200)
	hashes := hashChunk(new([chunkKeys]Hash), keys)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		f.Add(keys[0])
		f.AddString("a")
		f.AddBatch(keys)
		f.AddHashes(hashes)
		f.Contains(keys[0])
		f.ContainsString("b")
		f.ContainsBatch(keys, found)
		f.ContainsHashes(hashes, found)
	}))
}

func TestCloneCopiesOnlyThePagesWritten(t *testing.T) {
	f := newFilter(t, 1_000_000, 0.01, 0, 1000)
	clone := f.Clone()
	f.Add(makeKey(1000))
	copied := 0
	for i, p := range f.layers[0].pages {
		if &p.words[0] != &clone.layers[0].pages[i].words[0] {
			copied++
		}
	}
	assert.Equal(t, 1, copied)
}

func TestClonesAreIndependent(t *testing.T) {
	const capacity, rate = 20_000, 1e-6
	f := newFilter(t, capacity, rate, 0, 1000)
	snapshot, fork := f.Clone(), f.Clone()
	before := marshalFilter(t, f)

	var wg sync.WaitGroup
	wg.Go(func() { f.AddBatch(makeKeys(1000, 30_000)) })
	wg.Go(func() { fork.AddBatch(makeKeys(-2000, 0)) })
	for range 2 {
		wg.Go(func() {
			assert.NotContains(t, snapshot.ContainsBatch(makeKeys(0, 1000), nil), false)
			data, err := snapshot.MarshalBinary()
			assert.NoError(t, err)
			assert.Equal(t, before, data)
		})
	}
	wg.Wait()

	assert.Equal(t, before, marshalFilter(t, snapshot))
	assert.Equal(t, marshalFilter(t, newFilter(t, capacity, rate, 0, 30_000)), marshalFilter(t, f))
	assert.Equal(t, marshalFilter(t, newFilter(t, capacity, rate, -2000, 1000)), marshalFilter(t, fork))
}
