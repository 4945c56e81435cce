package bloom

import (
	"fmt"
	"math"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// computeRateFromBits computes the false-positive rate from the set bits, which needs no sampling
// even for a small rate. It assumes a uniform hash, which TestSampledRate verifies.
func computeRateFromBits(f *Filter) (rate float64) {
	for _, l := range f.layers {
		var sum float64
		for _, p := range l.pages {
			for i := 0; i < len(p.words); i += int(l.wordsPerBlock) {
				match := 1.0
				for _, word := range p.words[i : i+int(l.wordsPerBlock)] {
					match *= float64(bits.OnesCount64(word)) / wordBits
				}
				sum += match
			}
		}
		rate += (1 - rate) * math.Pow(sum/float64(l.blocks), float64(l.probes))
	}
	return rate
}

func TestRateIsMetAtCapacityAndTenTimesCapacity(t *testing.T) {
	for _, rate := range []float64{0.5, 0.1, 0.03, 0.01, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, MinRate} {
		for _, c := range []struct{ capacity, trials int }{{1, 50}, {10, 50}, {100, 30}, {1000, 3}, {10_000, 1}} {
			plan, err := NewPlan(c.capacity, rate)
			require.NoError(t, err)
			next := 0
			for range c.trials {
				f, first := plan.New(), next
				for _, keys := range []int{c.capacity, 10 * c.capacity} {
					for ; next < first+keys; next++ {
						f.Add(makeKey(next))
					}
					require.LessOrEqual(t, computeRateFromBits(f), rate, "%d keys, capacity %d", keys, c.capacity)
					require.LessOrEqual(t, f.Rate(), rate)
				}
			}
		}
	}
}

func TestSampledRate(t *testing.T) {
	for _, rate := range []float64{0.1, 0.01, 1e-3, 1e-4} {
		for _, keys := range []int{5000, 50_000} {
			t.Run(fmt.Sprint(rate, "/", keys), func(t *testing.T) {
				f := newFilter(t, 5000, rate, 0, keys)
				requireContains(t, f, 0, keys)
				const samples = 300_000
				var hits float64
				for i := range samples {
					if f.Contains(makeKey(keys + i)) {
						hits++
					}
				}
				expected := computeRateFromBits(f)
				assert.InDelta(t, expected*samples, hits, 4*math.Sqrt(expected*samples))
				assert.InEpsilon(t, expected, f.Rate(), 0.25)
				assert.InEpsilon(t, keys, f.Count(), rate+1e-3)
			})
		}
	}
}

func TestBitsPerKeyStayNearTheClassicFormula(t *testing.T) {
	overhead := func(capacity int, rate float64) float64 {
		plan, err := NewPlan(capacity, rate)
		require.NoError(t, err)
		return float64(8*plan.Bytes()) / (float64(capacity) * -math.Log2(rate) / math.Ln2)
	}
	for _, capacity := range []int{10_000, 10_001, 123_456, 50_000_000} {
		assert.LessOrEqual(t, overhead(capacity, 0.01), 1.15)
		for rate := 0.25; rate >= MinRate; rate *= 0.7 {
			assert.LessOrEqual(t, overhead(capacity, rate), 1.4, "capacity %d, rate %g", capacity, rate)
		}
	}
}
