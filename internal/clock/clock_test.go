package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestResumeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease, due = time.Hour, 2 * time.Hour
		now := time.Now()
		last := func(wall time.Duration) Timestamp { return Timestamp{lease, due, now.Add(wall).UnixNano()} }
		cases := map[string]struct {
			clock      *Clock
			lease, due time.Duration
		}{
			"a new cluster": {Resume(Timestamp{}, time.Time{}), 0, 0},
			"received from leader, wall clock behind": {Resume(last(time.Minute), now.Add(-time.Second)), lease + time.Second, due + time.Second},
			"received from leader, wall clock ahead":  {Resume(last(-time.Minute), now.Add(-time.Second)), lease + time.Second, due + time.Second},
			"replayed: only due time advances":        {Resume(last(-time.Minute), time.Time{}), lease, due + time.Minute},
			"replayed, wall clock behind":             {Resume(last(time.Minute), time.Time{}), lease, due},
		}
		for _, elapsed := range []time.Duration{0, time.Millisecond, time.Hour} {
			time.Sleep(time.Until(now.Add(elapsed)))
			for name, c := range cases {
				require.Equal(t, Timestamp{c.lease + elapsed, c.due + elapsed, time.Now().UnixNano()}, c.clock.Now(), name)
			}
		}
	})
}

func TestClockTracksWallClockJumpsAndIgnoresJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wallJump, expectedOffset := range map[time.Duration]time.Duration{time.Hour: 0, -time.Hour: 0, wallTolerance: wallTolerance} {
			c := Resume(Timestamp{}, time.Time{})
			c.base.Wall -= int64(wallJump) // as if the wall clock had been set forward since
			time.Sleep(time.Second)
			require.Equal(t, Timestamp{time.Second, time.Second, time.Now().Add(-expectedOffset).UnixNano()}, c.Now())
		}
	})
}
