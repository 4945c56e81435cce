package bench

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	classic "github.com/bits-and-blooms/bloom/v3"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
)

const (
	bloomSingle    = "tenon"
	bloomBatched   = "tenon-batch"
	bitsAndBlooms  = "bits-and-blooms"
	classicFormula = "formula"

	bloomErrorRate      = 0.01
	bloomBatchSize      = 64
	keyBytes            = 16
	maxPregeneratedKeys = 2_000_000 // limits the keys generated before the timed section
)

// A localFilter is an in-process Bloom filter. Its functions take a slice of keys, so that the
// harness adds no per-key overhead.
type localFilter struct {
	add func(keys [][]byte)
	// contains appends to found whether each key may be present.
	contains func(keys [][]byte, found []bool) []bool
}

// BenchmarkBloom fills an empty filter to its capacity, and then looks up keys in random order,
// half of them present. Results are per key and include hashing.
func BenchmarkBloom(b *testing.B) {
	for _, capacity := range []int{100_000, selectSize(50_000_000, 1_000_000)} {
		b.Run(fmt.Sprint("keys=", capacity), func(b *testing.B) {
			runner := newComparison(b, getGroupName(b))
			runner.addSystem(bloomSingle, newBloomWorkload(b, capacity, newSingleKeyFilter))
			runner.addSystem(bloomBatched, newBloomWorkload(b, capacity, newBatchedFilter))
			runner.addSystem(bitsAndBlooms, newBloomWorkload(b, capacity, newBitsAndBloomsFilter))
			runner.run(2 * settings.rounds)
		})
	}
}

// newBloomWorkload measures adds for settings.rounds rounds, then lookups for as many rounds. A
// large filter is filled once across all add rounds; a small one is recreated many times per round.
func newBloomWorkload(b *testing.B, capacity int, newSet func(b *testing.B, capacity int) localFilter) workload {
	random := rand.New(rand.NewPCG(settings.seed, 0))
	keys, queries := makeKeys(min(capacity, maxPregeneratedKeys)), makeKeys(min(10*capacity, maxPregeneratedKeys))
	present, found := make([]bool, len(queries)), make([]bool, len(queries))
	for i, query := range queries {
		number := random.IntN(2 * capacity)
		setKey(query, number)
		present[i] = number < capacity
	}

	set, filled, roundCount := newSet(b, capacity), 0, 0
	addKeys := func() time.Duration {
		if filled == capacity {
			set, filled = newSet(b, capacity), 0
		}
		for i, key := range keys {
			setKey(key, filled+i)
		}
		filled += len(keys)
		return measureDuration(func() { set.add(keys) })
	}
	runRound := func() roundMetrics {
		if roundCount++; (roundCount-1)/settings.rounds%2 == 0 {
			var addTime time.Duration
			batches := max(capacity/settings.rounds, maxPregeneratedKeys) / len(keys)
			for range batches {
				addTime += addKeys()
			}
			return roundMetrics{"ns/add": float64(addTime) / float64(batches*len(keys))}
		}
		for filled < capacity {
			addKeys()
		}
		lookupTime := measureDuration(func() { found = set.contains(queries, found[:0]) })
		return roundMetrics{"ns/lookup": float64(lookupTime) / float64(len(queries))}
	}
	return workload{runRound, func() {
		var falsePositives int
		for i := range queries {
			if present[i] && !found[i] {
				b.Fatal("false negative: an added key is reported absent")
			} else if found[i] && !present[i] {
				falsePositives++
			}
		}
		require.Less(b, float64(falsePositives)/float64(len(queries)/2), 1.2*bloomErrorRate)
	}}
}

// BenchmarkBloomSize records the bits per key of a filter for a million keys, with the classic
// Bloom filter formula as the baseline.
func BenchmarkBloomSize(b *testing.B) {
	const capacity = 1_000_000
	for _, rate := range listBloomSizeRates() {
		b.Run(fmt.Sprint("rate=", rate), func(b *testing.B) {
			runner := newComparison(b, getGroupName(b))
			runner.addSystem(bloomSingle, workload{runRound: func() roundMetrics {
				return roundMetrics{"bits/key": float64(8*newFilter(b, capacity, rate).Bytes()) / capacity}
			}})
			runner.addSystem(classicFormula, workload{runRound: func() roundMetrics { return roundMetrics{"bits/key": -math.Log2(rate) / math.Ln2} }})
			runner.run(1)
		})
	}
}

func listBloomSizeRates() []float64 { return []float64{0.1, 0.01, 1e-3, 1e-4, 1e-6, 1e-9} }

func newFilter(b *testing.B, capacity int, rate float64) *bloom.Filter {
	f, err := bloom.New(capacity, rate)
	require.NoError(b, err)
	return f
}

func newSingleKeyFilter(b *testing.B, capacity int) localFilter {
	f := newFilter(b, capacity, bloomErrorRate)
	return localFilter{
		add: func(keys [][]byte) {
			for _, key := range keys {
				f.Add(key)
			}
		},
		contains: func(keys [][]byte, found []bool) []bool {
			for _, key := range keys {
				found = append(found, f.Contains(key))
			}
			return found
		},
	}
}

func newBatchedFilter(b *testing.B, capacity int) localFilter {
	f := newFilter(b, capacity, bloomErrorRate)
	return localFilter{
		add: func(keys [][]byte) {
			for batch := range slices.Chunk(keys, bloomBatchSize) {
				f.AddBatch(batch)
			}
		},
		contains: func(keys [][]byte, found []bool) []bool {
			for batch := range slices.Chunk(keys, bloomBatchSize) {
				found = f.ContainsBatch(batch, found)
			}
			return found
		},
	}
}

// newBitsAndBloomsFilter wraps bits-and-blooms, which has no batch API.
func newBitsAndBloomsFilter(_ *testing.B, capacity int) localFilter {
	f := classic.NewWithEstimates(uint(capacity), bloomErrorRate)
	return localFilter{
		add: func(keys [][]byte) {
			for _, key := range keys {
				f.Add(key)
			}
		},
		contains: func(keys [][]byte, found []bool) []bool {
			for _, key := range keys {
				found = append(found, f.Test(key))
			}
			return found
		},
	}
}

// makeKeys allocates n zeroed keys in one contiguous buffer.
func makeKeys(n int) [][]byte {
	return slices.Collect(slices.Chunk(make([]byte, n*keyBytes), keyBytes))
}

func setKey(key []byte, number int) {
	binary.LittleEndian.PutUint64(key, uint64(number))
	binary.BigEndian.PutUint64(key[8:], uint64(number))
}
