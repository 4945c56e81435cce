// Package supervisor runs a command until it and all of its descendants have
// exited, and can stop them all. Descendants are tracked by a child subreaper on
// Linux, by a job object on Windows, and by process group elsewhere.
//
// On Unix the command's parent is a second process of this executable, the
// supervisor. It kills the descendants if the calling process dies, and has no
// other children, such as those that the caller inherited from a shell's exec.
package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/tenon/tenon/internal/cli/console"
)

// Subcommand is the first argument of a supervisor process. A program that calls
// [Run] must pass the arguments that follow it to [Main].
const Subcommand = "__supervise"

// pollInterval is the period of the checks for which the OS has no notification.
const pollInterval = 20 * time.Millisecond

var errInternalSubcommand = console.NewExitError(console.ExitUsage, "%s is internal to `tenon lock run`", Subcommand)

// Config describes a command, which gets this process's standard streams.
type Config struct {
	// Args is the command's name and its arguments.
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Stop, once closed, sends SIGTERM to the command and its descendants, and
	// SIGKILL after Grace. On Windows they are terminated at once.
	Stop  <-chan struct{}
	Grace time.Duration
}

// Run runs a command, forwards signals to it, and returns its exit status, as a
// shell would, once every descendant has exited too. ctx can only prevent the start.
func Run(ctx context.Context, config Config) (int, error) {
	signals := make(chan os.Signal, len(forwardedSignals))
	notifyForwardedSignals(signals)
	defer signal.Stop(signals)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	job, err := startJob(config)
	if err != nil {
		return 0, err
	}
	defer job.close()

	var status int
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		status, err = job.wait()
	}()
	for stop := config.Stop; ; {
		select {
		case s := <-signals:
			job.forwardSignal(s)
		case <-stop:
			job.stop()
			stop = nil
		case <-exited:
			return status, err
		}
	}
}

func notifyForwardedSignals(signals chan<- os.Signal) {
	for _, s := range forwardedSignals {
		if !signal.Ignored(s) { // as SIGHUP is under nohup
			signal.Notify(signals, s)
		}
	}
}

func (c Config) newCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), c.Env...)
	return cmd
}

// CheckCommand returns the error that [Run] would if name is not executable.
func CheckCommand(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return newStartError(err)
	}
	return nil
}

// newStartError wraps err with the exit status that a shell would return.
func newStartError(err error) error {
	status := console.ExitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = console.ExitNotFound
	}
	return console.NewExitError(status, "cannot run the command: %v", err)
}
