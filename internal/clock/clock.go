// Package clock produces the timestamps that a leader assigns to batches before it replicates them,
// so that the state machine never reads a clock.
package clock

import (
	"time"

	"github.com/tenon/tenon/internal/suspend"
	"github.com/tenon/tenon/internal/wire"
)

// A Timestamp is the time of a batch. Lease time and due time both follow the leader's monotonic
// clock, and differ in how they treat cluster downtime.
type Timestamp struct {
	Lease time.Duration // pauses during downtime, so that no lease or session expires early
	Due   time.Duration // includes downtime; for messages and keys
	Wall  int64         // Unix nanoseconds; used only to convert a date to a duration
}

// Fields encodes or decodes t.
func (t *Timestamp) Fields(c *wire.Codec) {
	wire.Int(c, &t.Lease)
	wire.Int(c, &t.Due)
	wire.Int(c, &t.Wall)
}

const (
	wallCheckInterval = 10 * time.Millisecond
	// wallTolerance keeps the jitter of reading two clocks out of the timestamps, so that equal
	// dates give equal due times and ties stay in order.
	wallTolerance = time.Millisecond
)

// A Clock produces a leader's timestamps. Now and At modify it; the other methods are read-only.
type Clock struct {
	stopwatch     suspend.Stopwatch
	base          Timestamp // the timestamp at elapsed time 0
	lastWallCheck time.Duration
}

// Resume returns a clock that continues from last, the log's final timestamp.
//
// receivedAt is when this process received last from the leader that produced it, or zero if it did
// not. The time since receivedAt is at most the time since last, so adding it expires no lease
// early. If receivedAt is zero, the downtime is known only from the wall clock, and is added only
// to due time.
func Resume(last Timestamp, receivedAt time.Time) *Clock {
	now := time.Now()
	base := Timestamp{Lease: last.Lease, Due: last.Due, Wall: now.UnixNano()}
	switch {
	case !receivedAt.IsZero():
		base.Lease += now.Sub(receivedAt)
		base.Due += now.Sub(receivedAt)
	case last.Wall != 0:
		base.Due += max(0, time.Duration(base.Wall-last.Wall))
	}
	c := &Clock{base: base}
	c.stopwatch.Start(now)
	return c
}

// Elapsed reads the monotonic clock, which counts system suspend.
func (c *Clock) Elapsed() time.Duration { return c.stopwatch.Elapsed() }

// Now returns the current timestamp.
func (c *Clock) Now() Timestamp { return c.At(c.Elapsed()) }

// At returns the timestamp for elapsed, a recent result of Elapsed.
func (c *Clock) At(elapsed time.Duration) Timestamp {
	if elapsed-c.lastWallCheck > wallCheckInterval {
		c.syncWallClock()
	}
	return c.Extrapolate(elapsed)
}

// Extrapolate is At without resynchronizing with the wall clock.
func (c *Clock) Extrapolate(elapsed time.Duration) Timestamp {
	return Timestamp{Lease: c.base.Lease + elapsed, Due: c.base.Due + elapsed, Wall: c.base.Wall + int64(elapsed)}
}

func (c *Clock) syncWallClock() {
	now := time.Now()
	c.lastWallCheck = c.stopwatch.ElapsedAt(now)
	if wall := now.UnixNano() - int64(c.lastWallCheck); time.Duration(wall-c.base.Wall).Abs() > wallTolerance {
		c.base.Wall = wall
	}
}

// DiscountDrift returns a duration that ends on this host's clock before d ends on another's, if the
// rates of the clocks differ by at most 10%. A time daemon may slew a clock by a twelfth.
func DiscountDrift(d time.Duration) time.Duration { return d - d/8 }
