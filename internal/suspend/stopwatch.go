// Package suspend measures time that includes system suspend. Go's monotonic clock
// stops during suspend on Linux and macOS, so a lease measured with it would outlast
// the cluster's.
package suspend

import (
	"sync/atomic"
	"time"
)

// refreshInterval is how long, in monotonic time, a reading of the suspended time
// is reused. The monotonic clock runs for longer than this while the kernel suspends
// and resumes, so the first reading after a resume is a new one.
const refreshInterval = time.Millisecond

// readBounds returns bounds of the total time that the system has been suspended.
// They differ by the time between its clock readings. Tests replace it.
var readBounds = readSystemBounds

// A Stopwatch measures the time since it started. It never runs ahead of the true
// time. It is safe for concurrent use, and must not be copied.
type Stopwatch struct {
	start       time.Time
	baseline    time.Duration // the upper bound of the system's suspended time at start
	refreshedAt atomic.Int64  // in monotonic time since start
	suspended   atomic.Int64  // since start
}

// Start starts the stopwatch at now, a current reading of [time.Now]. It must
// precede any other call.
func (s *Stopwatch) Start(now time.Time) {
	s.start = now
	_, s.baseline = readBounds()
}

// Elapsed returns the time since Start, with the time suspended.
func (s *Stopwatch) Elapsed() time.Duration { return s.addSuspended(time.Since(s.start)) }

// ElapsedAt is Elapsed for now, a current reading of [time.Now].
func (s *Stopwatch) ElapsedAt(now time.Time) time.Duration { return s.addSuspended(now.Sub(s.start)) }

// Suspended returns how much of the latest Elapsed the system was suspended.
func (s *Stopwatch) Suspended() time.Duration { return time.Duration(s.suspended.Load()) }

func (s *Stopwatch) addSuspended(monotonic time.Duration) time.Duration {
	if int64(monotonic)-s.refreshedAt.Load() >= int64(refreshInterval) {
		s.refresh(monotonic)
	}
	return monotonic + s.Suspended()
}

func (s *Stopwatch) refresh(monotonic time.Duration) {
	lower, _ := readBounds()
	for previous := s.suspended.Load(); previous < int64(lower-s.baseline); previous = s.suspended.Load() {
		s.suspended.CompareAndSwap(previous, int64(lower-s.baseline))
	}
	s.refreshedAt.Store(int64(monotonic))
}
