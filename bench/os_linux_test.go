package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// getCPUTime returns the CPU time that this process has used.
func getCPUTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A highResTimer supports sleeps below one millisecond, which an idle Go program would round up. It
// is not safe for concurrent use.
type highResTimer struct {
	*os.File
	fd int
}

func newHighResTimer() (highResTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return highResTimer{os.NewFile(uintptr(fd), "timer"), fd}, err
}

func (t highResTimer) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expiries [8]byte
	return discardResult(t.Read(expiries[:]))
}
