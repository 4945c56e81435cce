package failpoint

import (
	"sync"
	"time"
)

// A drifting clock is only ever slow. That is the worst case for the holder of a lease, while the
// timers that wait for the lease to expire run at the true rate. It also makes no message or expiry
// early on the history's clock.
var drift struct {
	sync.Mutex
	fraction  float64
	changedAt time.Time
	lag       time.Duration // at changedAt
}

// SetClockDrift makes the clock of [ApplyClockDrift] slow by fraction from now on.
func SetClockDrift(fraction float64) {
	drift.Lock()
	defer drift.Unlock()
	now := time.Now()
	drift.fraction, drift.changedAt, drift.lag = fraction, now, computeLag(now)
}

// ApplyClockDrift converts now, a current result of time.Now, to a reading of the drifting clock.
func ApplyClockDrift(now time.Time) time.Time {
	drift.Lock()
	defer drift.Unlock()
	return now.Add(-computeLag(now))
}

func computeLag(now time.Time) time.Duration {
	return drift.lag + time.Duration(drift.fraction*float64(now.Sub(drift.changedAt)))
}
