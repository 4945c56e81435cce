//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cli/console"
)

// workerScript prints its PID and runs until the file "finish" exists, or for about a minute. It
// traps and reports SIGTERM without exiting.
const workerScript = `trap 'echo terminated' TERM
echo "worker $$"
i=0
while [ ! -e finish ] && [ $((i += 1)) -lt 1200 ]; do sleep 0.05; done
`

// getWorkerCommands returns shell commands that run "$WORKER" as a descendant. Each
// prints the PIDs of the command and its parent first.
func getWorkerCommands() map[string]string {
	commands := map[string]string{
		"child":  `sh "$WORKER"; echo done`,
		"orphan": `sh "$WORKER" &`,
	}
	if runtime.GOOS == "linux" {
		commands["other process group"] = `timeout 60 sh "$WORKER"; echo done`
		commands["other session"] = `setsid -w sh "$WORKER"; echo done`
		commands["daemon"] = `setsid -f sh "$WORKER"`
	}
	for name, command := range commands {
		commands[name] = `echo "command $$ $PPID"; ` + command
	}
	return commands
}

// A lockRun is `tenon lock run` with a running worker.
type lockRun struct {
	*process
	shell                                shell
	lockName                             string
	commandPID, supervisorPID, workerPID int
}

// runWithEachWorker runs check as a subtest for each of getWorkerCommands.
func runWithEachWorker(t *testing.T, check func(*testing.T, lockRun)) {
	t.Parallel()
	node, _ := startMemoryNode(t)
	for name, command := range getWorkerCommands() {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t, node.waitForListenAddr(), "WORKER="+writeFile(t, workerScript))
			p := sh.start("lock", "run", name, "--grace", "300ms", "--", "sh", "-c", command)
			pids := p.waitForOutput(`command (\d+) (\d+)\n`)[0]
			run := lockRun{p, sh, name, atoi(t, pids[1]), atoi(t, pids[2]), atoi(t, p.waitForOutput(`worker (\d+)\n`)[0][1])}
			defer run.finishWorker()
			check(t, run)
		})
	}
}

func (r lockRun) finishWorker() {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "finish"), nil, 0o600))
}

// waitForExit waits until process pid no longer exists or is a zombie.
func waitForExit(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		state, _ := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
		return syscall.Kill(pid, 0) != nil || len(state) > 0 && state[0] == 'Z'
	}, 30*time.Second, 50*time.Millisecond, "process %d is still running", pid)
}

func TestLockRunHoldsLockUntilEveryDescendantExits(t *testing.T) {
	runWithEachWorker(t, func(t *testing.T, run lockRun) {
		if run.lockName == "orphan" || run.lockName == "daemon" {
			waitForExit(t, run.commandPID)
		}
		run.signal(syscall.SIGTERM)
		waitForExit(t, run.commandPID)
		run.shell.start("lock", "run", run.lockName, "--wait", "200ms", "--", "true").assertFailure(console.ExitLockTimeout, "was not free")
		run.waitForOutput("terminated")

		run.finishWorker()
		assert.Contains(t, []int{0, console.ExitSignal + int(syscall.SIGTERM)}, run.wait())
		run.shell.run("lock", "run", run.lockName, "--wait", "0", "--", "true")
	})
}

func TestLockRunStopsEveryDescendantWhenLockIsLost(t *testing.T) {
	runWithEachWorker(t, func(t *testing.T, run lockRun) {
		assert.Equal(t, "1\n", run.shell.run("lock", "force-release", run.lockName))
		waitForExit(t, run.workerPID)
		assert.Equal(t, console.ExitLockLost, run.wait())
	})
}

func TestLockRunKillsEveryDescendantWhenKilled(t *testing.T) {
	runWithEachWorker(t, func(t *testing.T, run lockRun) {
		_ = syscall.Kill(-run.cmd.Process.Pid, syscall.SIGKILL) // waitForExit reports a failure
		waitForExit(t, run.workerPID)
		waitForExit(t, run.supervisorPID)
	})
}

func TestLockRunKillsEveryDescendantWhenSupervisorIsKilled(t *testing.T) {
	runWithEachWorker(t, func(t *testing.T, run lockRun) {
		require.NoError(t, syscall.Kill(run.supervisorPID, syscall.SIGKILL))
		waitForExit(t, run.workerPID)
		assert.Equal(t, console.ExitSignal+int(syscall.SIGKILL), run.wait())
		assert.Contains(t, run.stderr.String(), "so the command was killed")
	})
}

// The shell's background job becomes a child of tenon, and exits only after tenon does.
func TestLockRunPassesDescriptorsAndIgnoresInheritedChildren(t *testing.T) {
	t.Parallel()
	node, _ := startMemoryNode(t)
	script := `mkfifo fifo; cat fifo & exec "$0" lock run l --addr "$1" -- sh -c 'echo through fd 3 >&3' 3>fifo`
	p := startTenonWith(t, func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script, binaryPath, node.waitForListenAddr()}
	})
	assert.Equal(t, "through fd 3\n", p.requireSuccess())
}

func TestLockRunReportsExecFailure(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	path := writeFile(t, "\x00 not a program")
	require.NoError(t, os.Chmod(path, 0o700))
	sh.start("lock", "run", "l", "--", path).assertFailure(console.ExitCannotRun, "cannot run the command")
}
