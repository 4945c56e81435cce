package console

import "fmt"

// The nonzero exit statuses. Those from 126 up follow the shell's conventions.
const (
	ExitFailed      = 1
	ExitUsage       = 2
	ExitNegative    = 3  // the call succeeded, and its result is a miss or a denial
	ExitLockTimeout = 75 // a lock was not acquired within --wait
	ExitLockLost    = 76 // a lock was lost while its command ran
	ExitCannotRun   = 126
	ExitNotFound    = 127
	ExitSignal      = 128 // plus the signal's number
	ExitInterrupted = 130
	ExitBrokenPipe  = 141
)

// An ExitError makes the program exit with Status.
type ExitError struct {
	Status int
	Reason string // printed to stderr unless empty
}

// NewExitError returns an [ExitError] with status and a formatted Reason.
func NewExitError(status int, format string, args ...any) error {
	return &ExitError{status, fmt.Sprintf(format, args...)}
}

func (e *ExitError) Error() string { return e.Reason }
