package bloom

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnionKeepsKeysAndRate(t *testing.T) {
	for name, c := range map[string]struct{ end, otherStart, otherEnd int }{
		"halves":         {5000, 5000, 10_000},
		"overlap":        {8000, 2000, 9800},
		"same":           {10_000, 0, 10_000},
		"into empty":     {0, 0, 50_000},
		"grown superset": {3000, 0, 50_000},
		"grown subset":   {50_000, 0, 35_000},
	} {
		t.Run(name, func(t *testing.T) {
			for _, rate := range []float64{0.1, 0.01, 1e-6} {
				f, other := newFilter(t, 10_000, rate, 0, c.end), newFilter(t, 10_000, rate, c.otherStart, c.otherEnd)
				snapshot, encodedBefore, otherEncodedBefore := f.Clone(), marshalFilter(t, f), marshalFilter(t, other)
				require.NoError(t, f.Union(other))
				require.NoError(t, f.Union(f))

				keys := max(c.end, c.otherEnd)
				requireContains(t, f, 0, keys)
				assert.InEpsilon(t, keys, f.Count(), rate+0.01)
				assert.NoError(t, new(Filter).UnmarshalBinary(marshalFilter(t, f)))

				f.AddBatch(makeKeys(-20_000, 0))
				assert.LessOrEqual(t, computeRateFromBits(f), rate)
				assert.Equal(t, encodedBefore, marshalFilter(t, snapshot))
				assert.Equal(t, otherEncodedBefore, marshalFilter(t, other))
			}
		})
	}
}

func TestFailedUnionLeavesFilterUnchanged(t *testing.T) {
	f := newFilter(t, 1000, 0.01, 0, 700)
	before := marshalFilter(t, f)
	assert.ErrorIs(t, f.Union(newFilter(t, 1001, 0.01, 0, 1)), ErrPlanMismatch)
	assert.ErrorIs(t, f.Union(newFilter(t, 1000, 0.02, 0, 1)), ErrPlanMismatch)
	assert.ErrorIs(t, f.Union(newFilter(t, 1000, 0.01, 700, 1100)), ErrOverfull)
	assert.ErrorIs(t, f.Union(newFilter(t, 1000, 0.01, 700, 9000)), ErrOverfull)
	assert.Equal(t, before, marshalFilter(t, f))
}
