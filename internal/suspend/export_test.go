package suspend

import (
	"sync/atomic"
	"testing"
	"time"
)

// Simulate replaces the system's clocks for test t. The function that it returns
// acts as a suspend of the given duration: it wakes no timer.
func Simulate(t *testing.T) (suspendFor func(time.Duration)) {
	var total atomic.Int64
	readBounds = func() (lower, upper time.Duration) { return time.Duration(total.Load()), time.Duration(total.Load()) }
	t.Cleanup(func() { readBounds = readSystemBounds })
	return func(duration time.Duration) {
		total.Add(int64(duration))
		time.Sleep(refreshInterval)
	}
}
