package retry

import (
	"errors"

	"github.com/tenon/tenon/internal/callback"
)

// Permanent marks err as not retryable by the innermost policy that receives it.
// It returns nil if err is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{callback.Sanitize(err)}
}

// IsPermanent reports whether err, or an error that it wraps, is marked by [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// clearPermanent returns err without the marks of Permanent.
func clearPermanent(err error) error {
	if marked, ok := err.(permanentError); ok { //nolint:errorlint // only the outermost error can be removed
		err = marked.error
	}
	if IsPermanent(err) {
		return unmarkedError{err}
	}
	return err
}

// An unmarkedError matches all that its error matches, except permanentError. It
// has no Unwrap method, through which errors.As would find the mark.
type unmarkedError struct{ error }

func (e unmarkedError) Is(target error) bool { return errors.Is(e.error, target) }

func (e unmarkedError) As(target any) bool {
	_, isMark := target.(*permanentError)
	return !isMark && errors.As(e.error, target)
}
