//go:build unix && !linux

package supervisor

import (
	"os"
	"syscall"
	"time"
)

// A processTree is the command's process group. A descendant that leaves the
// group is not tracked.
type processTree struct{ group int }

func newProcessTree() (processTree, error) { return processTree{}, nil }

func (t processTree) signalGroup(s syscall.Signal) { sendSignal(-t.group, s) }

func (t processTree) signalAll(s syscall.Signal) { t.signalGroup(s) }

func (t processTree) isEmpty() bool { return !t.hasGroup() }

// waitForOrphans waits for the descendants that init has adopted.
func (t processTree) waitForOrphans() {
	for t.hasGroup() {
		time.Sleep(pollInterval)
	}
}

// setParentDeathSignal does nothing, as macOS has no such signal.
func setParentDeathSignal(*syscall.SysProcAttr) {}

func getExecutable() (string, error) { return os.Executable() }
