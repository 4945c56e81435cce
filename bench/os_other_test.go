//go:build !linux

package bench

import "time"

// getCPUTime returns 0, because CPU time is measured only on Linux.
func getCPUTime() time.Duration { return 0 }

// A highResTimer has the resolution of time.Sleep on this platform. The results report the delay
// that was actually added.
type highResTimer struct{}

func newHighResTimer() (highResTimer, error) { return highResTimer{}, nil }

func (highResTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (highResTimer) Close() error { return nil }
