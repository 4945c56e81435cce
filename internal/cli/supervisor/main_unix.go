//go:build unix

package supervisor

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/tenon/tenon/internal/cli/console"
)

// Main is the body of a supervisor process. It returns a [console.ExitError] with
// the command's exit status once every descendant has exited.
func Main(args []string) error {
	notifyForwardedSignals(make(chan os.Signal, 1)) // the calling process decides what is forwarded

	flags := flag.NewFlagSet(Subcommand, flag.ContinueOnError)
	controlFD, grace, foreground := flags.Int("control", -1, ""), flags.Duration("grace", 0, ""), flags.Bool("foreground", false, "")
	if err := flags.Parse(args); err != nil || *controlFD < 0 || flags.NArg() == 0 {
		return errInternalSubcommand
	}
	syscall.CloseOnExec(*controlFD)
	control := os.NewFile(uintptr(*controlFD), "control")

	tree, err := newProcessTree()
	if err != nil {
		return err
	}
	cmd := Config{}.newCommand(flags.Arg(0), flags.Args()[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: *foreground, Ctty: syscall.Stdin}
	setParentDeathSignal(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return newStartError(err)
	}
	tree.group = cmd.Process.Pid
	_, _ = fmt.Fprintln(control, tree.group) // serveRequests sees the EOF if the calling process has died

	go serveRequests(control, tree, *grace)
	status := reapChildren(cmd.Process.Pid)
	tree.waitForOrphans()
	return &console.ExitError{Status: toExitStatus(status)}
}

// serveRequests runs until the supervisor exits.
func serveRequests(control *os.File, tree processTree, grace time.Duration) {
	killAll := func() {
		for ; ; time.Sleep(pollInterval) { // a process can fork between being listed and being killed
			tree.signalAll(syscall.SIGKILL)
		}
	}
	for request := make([]byte, 1); ; {
		if _, err := control.Read(request); err != nil {
			killAll()
		}
		switch s := syscall.Signal(request[0]); s {
		case stopRequest:
			time.AfterFunc(grace, killAll)
			tree.signalAll(syscall.SIGTERM)
		case syscall.SIGUSR1, syscall.SIGUSR2: // these have a meaning only to the command
			tree.signalGroup(s)
		default:
			tree.signalAll(s)
		}
	}
}

// reapChildren waits until this process has no children, adopted ones included,
// and returns the status of the child with commandPID.
func reapChildren(commandPID int) (commandStatus syscall.WaitStatus) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return commandStatus
		case pid == commandPID:
			commandStatus, commandPID = status, 0 // the PID can be reused
		}
	}
}
