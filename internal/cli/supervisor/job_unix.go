//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/tenon/tenon/internal/cli/console"
)

var forwardedSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// The supervisor writes one line to the control socket: the command's process
// group. It then reads one byte for each request: a signal number to forward, or
// stopRequest. EOF means that the calling process has died.
const stopRequest = 0

// A job is the calling process's handle on a supervisor.
type job struct {
	supervisor   *exec.Cmd
	control      *os.File
	tree         processTree // what this process adopts if the supervisor is killed
	isForeground bool        // the command's process group becomes the terminal's foreground group
}

func startJob(config Config) (*job, error) {
	// Ctrl-Z would suspend either the command or the renewal of its lease, but not
	// both. The command inherits this disposition.
	signal.Ignore(syscall.SIGTSTP)

	j := &job{isForeground: ownsTerminal()}
	if err := j.startSupervisor(config); err != nil {
		return nil, fmt.Errorf("cannot start the supervisor of the command: %w", err)
	}
	return j, nil
}

func (j *job) startSupervisor(config Config) (err error) {
	if j.tree, err = newProcessTree(); err != nil {
		return err
	}
	executable, err := getExecutable()
	if err != nil {
		return err
	}
	// The supervisor inherits its end under the same number. Cmd.ExtraFiles would
	// overwrite descriptor 3, which the user may have opened for the command.
	socketFDs, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socketFDs[1])
	syscall.CloseOnExec(socketFDs[0])
	j.control = os.NewFile(uintptr(socketFDs[0]), "control")

	args := []string{Subcommand, "-control", strconv.Itoa(socketFDs[1]), "-grace", config.Grace.String(), "-foreground=" + strconv.FormatBool(j.isForeground), "--"}
	j.supervisor = config.newCommand(executable, append(args, config.Args...)...)
	j.supervisor.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that it survives a SIGKILL to this process group
	if err := j.supervisor.Start(); err != nil {
		return errors.Join(err, j.control.Close())
	}
	return nil
}

// ownsTerminal is false in a pipeline, whose other commands may need the terminal.
func ownsTerminal() bool {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp() && term.IsTerminal(syscall.Stdout)
}

func (j *job) forwardSignal(s os.Signal) { j.sendRequest(byte(s.(syscall.Signal))) }

func (j *job) stop() { j.sendRequest(stopRequest) }

func (j *job) sendRequest(request byte) {
	_, _ = j.control.Write([]byte{request}) // it fails only if the supervisor has exited
}

// wait returns the command's exit status once no descendant is left.
func (j *job) wait() (int, error) {
	_, _ = fmt.Fscanln(j.control, &j.tree.group) // it stays 0 if the command did not start
	exited := make(chan error, 1)
	go func() { exited <- j.supervisor.Wait() }()
	if j.isForeground {
		// Once the command's group is empty, Ctrl-C must reach this process, which
		// forwards it to the descendants in other groups.
		for len(exited) == 0 && j.tree.hasGroup() {
			time.Sleep(pollInterval)
		}
		reclaimTerminal()
	}
	if err := <-exited; j.supervisor.ProcessState == nil {
		return 0, err
	}
	status := j.supervisor.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		for ; !j.tree.isEmpty(); time.Sleep(pollInterval) {
			j.tree.signalAll(syscall.SIGKILL)
		}
		reason := "the supervisor process ended with the signal %q, so the command was killed"
		return 0, console.NewExitError(toExitStatus(status), reason, status.Signal())
	}
	return status.ExitStatus(), nil
}

func reclaimTerminal() {
	signal.Ignore(syscall.SIGTTOU) // which TIOCSPGRP raises in a background process
	_ = unix.IoctlSetPointerInt(syscall.Stdin, unix.TIOCSPGRP, syscall.Getpgrp())
}

func (j *job) close() { j.control.Close() }

func toExitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return console.ExitSignal + int(status.Signal())
	}
	return status.ExitStatus()
}
