// Package validate has the error values of operations, the limits on their arguments, and
// the checks of those limits.
package validate

import (
	"errors"
	"fmt"
)

// The errors of operations. Package engine documents those that users see. Their texts are stored
// in replicated results, so they must not change.
var (
	ErrInvalid       = errors.New("tenon: invalid argument")
	ErrTooLarge      = errors.New("tenon: over a limit")
	ErrFull          = errors.New("tenon: memory limit reached")
	ErrUnsupported   = errors.New("tenon: unsupported operation")
	ErrSessionEnded  = errors.New("tenon: session ended")
	ErrMismatch      = errors.New("tenon: settings differ")
	ErrNotFound      = errors.New("tenon: not found")
	ErrWrongType     = errors.New("tenon: wrong type of value")
	ErrNotHeld       = errors.New("tenon: lease not held")
	ErrStaleReceipt  = errors.New("tenon: stale receipt")
	ErrRefused       = errors.New("tenon: a condition does not hold")
	ErrConflict      = errors.New("tenon: a key changed after it was read")
	ErrResultEvicted = errors.New("tenon: its result was lost on the way, and there was no room to keep it")
)

// NewInvalidError returns an error that wraps ErrInvalid with a formatted reason.
func NewInvalidError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
