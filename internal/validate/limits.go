package validate

import (
	"fmt"
	"time"
)

// The limits of what a caller may send. Package engine documents them.
const (
	MaxName     = 4 << 10
	MaxHeader   = 32 << 10
	MaxValue    = 4 << 20
	MaxRequest  = 8 << 20 // also bounds a result
	MaxBatch    = 10_000  // steps of a transaction, and items of a list
	MaxDuration = 100 * 365 * 24 * time.Hour
	MinLease    = 10 * time.Millisecond
	MaxSlots    = 1 << 20
	MaxSessions = 1 << 16

	// MaxFrame bounds a request, a reply or a snapshot record, including its framing overhead.
	MaxFrame = MaxRequest + 1<<20

	// DefaultMaxMemory is the memory limit unless one is set.
	DefaultMaxMemory = 1 << 30
)

// ResolveMemoryLimit turns a configured limit, where 0 means the default, into bytes.
func ResolveMemoryLimit(configured int64) (int64, error) {
	switch {
	case configured < 0:
		return 0, NewInvalidError("the memory limit %d is negative", configured)
	case configured == 0:
		return DefaultMaxMemory, nil
	}
	return configured, nil
}

// CheckName returns an error if name is empty or longer than MaxName. The error calls it argument.
func CheckName(argument, name string) error {
	if name == "" || len(name) > MaxName {
		return newNameError(argument, name)
	}
	return nil
}

func newNameError(argument, name string) error {
	if name == "" {
		return NewInvalidError("the %s is empty", argument)
	}
	return CheckSize(argument, len(name), MaxName)
}

// CheckSize returns ErrTooLarge if size exceeds limit.
func CheckSize(argument string, size, limit int) error {
	if size > limit {
		return NewTooLargeError(argument, size, limit)
	}
	return nil
}

// NewTooLargeError returns an ErrTooLarge that names argument, size and limit. Errors are built in
// separate functions, so that the checks can be inlined.
func NewTooLargeError(argument string, size, limit int) error {
	return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", ErrTooLarge, argument, size, limit)
}

// CheckDuration returns an error if d is below minimum or above MaxDuration, which prevents
// overflow.
func CheckDuration(argument string, d, minimum time.Duration) error {
	if d < minimum || d > MaxDuration {
		return newDurationError(argument, d, minimum)
	}
	return nil
}

func newDurationError(argument string, d, minimum time.Duration) error {
	switch {
	case d < 0:
		return NewInvalidError("the %s %v is negative", argument, d)
	case d < minimum:
		return NewInvalidError("the %s %v is below the minimum of %v", argument, d, minimum)
	}
	return fmt.Errorf("%w: the %s %v exceeds the maximum of 100 years", ErrTooLarge, argument, d)
}

// CheckCount returns an error unless n is between 1 and MaxBatch.
func CheckCount(argument string, n int) error {
	switch {
	case n < 1:
		return NewInvalidError("the %s must be at least 1, not %d", argument, n)
	case n > MaxBatch:
		return fmt.Errorf("%w: the %s is %d, and the limit is %d", ErrTooLarge, argument, n, MaxBatch)
	}
	return nil
}

// FirstError returns the first non-nil error in errs.
func FirstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
