package failpoint

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWallMovesOnlyTheWallReading(t *testing.T) {
	defer Set(Settings{})
	now := time.Now()
	for _, offset := range []time.Duration{0, time.Hour, -24 * time.Hour} {
		Set(Settings{WallOffset: offset})
		require.EqualValues(t, offset, ShiftWallClock(now).UnixNano()-now.UnixNano())
		require.Zero(t, ShiftWallClock(now).Sub(now))
	}
}

func TestClockDriftAccumulatesAcrossRateChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := ApplyClockDrift(time.Now())
		for _, fraction := range []float64{0.05, 0.01, 0} {
			SetClockDrift(fraction)
			time.Sleep(time.Second)
		}
		require.Equal(t, 2940*time.Millisecond, ApplyClockDrift(time.Now()).Sub(start))
	})
}
