//go:build unix

package supervisor

import (
	"errors"
	"syscall"
)

// sendSignal signals pid, which is a process group if negative. SIGCONT follows,
// because a stopped process would not handle s.
func sendSignal(pid int, s syscall.Signal) {
	_ = syscall.Kill(pid, s) // it fails if the process has exited, or belongs to another user
	_ = syscall.Kill(pid, syscall.SIGCONT)
}

// hasGroup reports whether the command's process group has a member.
func (t processTree) hasGroup() bool {
	return t.group > 0 && !errors.Is(syscall.Kill(-t.group, 0), syscall.ESRCH)
}
