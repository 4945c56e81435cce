//go:build linux || darwin

package suspend

import (
	"time"

	"golang.org/x/sys/unix"
)

func readSystemBounds() (lower, upper time.Duration) {
	before, total, after := readClock(awakeClock), readClock(totalClock), readClock(awakeClock)
	return total - after, total - before
}

func readClock(id int32) time.Duration {
	var reading unix.Timespec
	_ = unix.ClockGettime(id, &reading) // every system that Go supports has both clocks
	return time.Duration(reading.Nano())
}
