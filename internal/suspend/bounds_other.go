//go:build !linux && !darwin

package suspend

import "time"

// readSystemBounds reports no suspended time. On Windows, Go's monotonic clock is the interrupt
// time, which already includes suspend.
func readSystemBounds() (lower, upper time.Duration) { return 0, 0 }
