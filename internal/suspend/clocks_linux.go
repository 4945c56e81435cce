package suspend

import "golang.org/x/sys/unix"

// The two clocks tick at the same rate, but awakeClock stops during suspend.
const (
	awakeClock = unix.CLOCK_MONOTONIC
	totalClock = unix.CLOCK_BOOTTIME
)
