// Package callback runs functions that the host program supplies, so that
// neither their panics nor the errors that they return can terminate it.
package callback

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrGoexit is the result of a function that called [runtime.Goexit].
var ErrGoexit = errors.New("the callback ended its goroutine with runtime.Goexit")

// A PanicError is the result of a function that panicked.
type PanicError struct {
	Detail string // the panic value and the stack trace
}

func (e PanicError) Error() string { return "panic: " + e.Detail }

// Call returns the result of fn after [Sanitize], or a [PanicError]. If fn
// calls [runtime.Goexit], Call does not return.
func Call(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = PanicError{fmt.Sprintf("%s\n\n%s", formatPanic(value), debug.Stack())}
		}
	}()
	return Sanitize(fn())
}

// Go runs [Call] in a new goroutine. The returned channel receives its result, or
// [ErrGoexit], and is buffered.
func Go(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		err := ErrGoexit
		defer func() { result <- err }()
		err = Call(fn)
	}()
	return result
}

// probeError is a target that no error matches, so a search for it visits the whole tree.
type probeError struct{}

func (probeError) Error() string { return "probe" }

// Sanitize returns err, unless an Error, Unwrap, Is or As method in its tree
// panics, as those of a typed nil pointer usually do. It then returns a plain
// error that has the type and the text of err.
func Sanitize(err error) (sanitized error) {
	if err == nil {
		return nil
	}
	text := "no text"
	defer func() {
		if value := recover(); value != nil {
			sanitized = fmt.Errorf("error of type %T (%s) panicked when inspected: %s", err, text, formatPanic(value))
		}
	}()
	text = err.Error()
	_ = errors.Is(err, probeError{})
	_, _ = errors.AsType[probeError](err)
	return err
}

// formatPanic formats a panic value. Package fmt recovers from a panic in an Error
// or String method, but not from a second one while it formats the first.
func formatPanic(value any) (text string) {
	defer func() {
		if recover() != nil {
			text = fmt.Sprintf("unprintable value of type %T", value)
		}
	}()
	return fmt.Sprint(value)
}
