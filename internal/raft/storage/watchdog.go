package storage

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// diskTimeout is how long a file system call may take before the disk counts as failed.
const diskTimeout = 30 * time.Second

// ErrDiskTimeout means that a file system call exceeded diskTimeout.
var ErrDiskTimeout = errors.New("the disk does not respond")

// A Watchdog stops the node when its disk fails or hangs. Otherwise a leader with a hung disk would
// keep sending heartbeats, and never be replaced.
type Watchdog func(error)

// WrapFS returns a file system on which any call that exceeds diskTimeout stops the node.
func (w Watchdog) WrapFS(fsys vfs.FS) vfs.FS {
	return vfs.Intercept(fsys, func(op vfs.Op, path string, call func() error) error {
		defer time.AfterFunc(diskTimeout, func() {
			w(fmt.Errorf("cannot %s %s in %v: %w", op, path, diskTimeout, ErrDiskTimeout))
		}).Stop()
		return call()
	})
}

// StopOnError stops the node if err is not nil, and returns err wrapped with action.
func (w Watchdog) StopOnError(action string, err error) error {
	if err != nil {
		err = fmt.Errorf("cannot %s: %w", action, err)
		w(err)
	}
	return err
}

// StopAndExitGoroutine handles an error on which hashicorp/raft would panic and crash the host
// process. It stops the node and exits the calling Raft goroutine, so that the goroutine can
// neither panic nor continue.
func (w Watchdog) StopAndExitGoroutine(err error) {
	w(err)
	runtime.Goexit()
}
