package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A processTree is the descendants of this process, which is a child subreaper:
// it adopts orphans, so no descendant can leave the tree.
type processTree struct {
	group     int       // the command's process group
	inherited []process // children from before the tree was created, which are not in it
}

// A process is an entry of /proc.
type process struct {
	pid, parent, group int
	state              rune
}

func newProcessTree() (processTree, error) {
	// The PIDs in another namespace's /proc would name the wrong processes.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return processTree{}, errors.New("/proc is not mounted for this PID namespace")
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return processTree{}, os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", err)
	}
	if err := unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); errors.Is(err, unix.ECHILD) {
		return processTree{}, nil // the usual case, which needs no scan of /proc
	}
	return processTree{inherited: listProcessesByParent()[os.Getpid()]}, nil
}

// listProcessesByParent omits a process that exits while /proc is read.
func listProcessesByParent() map[int][]process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		_, fields, _ := bytes.CutLast(stat, []byte(") ")) // the name before it can contain anything
		p := process{pid: pid}
		if _, err := fmt.Sscanf(string(fields), "%c %d %d", &p.state, &p.parent, &p.group); err == nil {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	return children
}

// listProcesses returns the tree, parents first.
func (t processTree) listProcesses() []process {
	children := listProcessesByParent()
	descendants := slices.DeleteFunc(children[os.Getpid()], func(child process) bool {
		return slices.ContainsFunc(t.inherited, func(p process) bool { return p.pid == child.pid })
	})
	for i := 0; i < len(descendants); i++ {
		descendants = append(descendants, children[descendants[i].pid]...)
	}
	return descendants
}

// signalGroup signals the command's process group, unless that has no descendant
// left: its ID may then have been reused.
func (t processTree) signalGroup(s syscall.Signal) {
	if slices.ContainsFunc(t.listProcesses(), func(p process) bool { return p.group == t.group }) {
		sendSignal(-t.group, s)
	}
}

// signalAll signals each descendant once. The command's group gets one call, which
// also reaches a child that is forked meanwhile.
func (t processTree) signalAll(s syscall.Signal) {
	groupSignalled := false
	for _, p := range t.listProcesses() {
		switch {
		case p.group != t.group || t.group == 0:
			sendSignal(p.pid, s)
		case !groupSignalled:
			sendSignal(-t.group, s)
			groupSignalled = true
		}
	}
}

// isEmpty reports whether only zombies are left.
func (t processTree) isEmpty() bool {
	return !slices.ContainsFunc(t.listProcesses(), func(p process) bool { return p.state != 'Z' })
}

// waitForOrphans does nothing, as orphans are children, which reapChildren waits for.
func (processTree) waitForOrphans() {}

// setParentDeathSignal ends the command even if the supervisor and the calling
// process are killed together.
func setParentDeathSignal(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// getExecutable returns a path that stays valid if an upgrade replaces the file.
func getExecutable() (string, error) { return "/proc/self/exe", nil }
