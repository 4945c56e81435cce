// Package data implements the tenon subcommands for locks, queues, keys and the other primitives.
// Each is a struct whose kong tags describe its arguments, and which [Run] executes. None is safe
// for concurrent use.
package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/admin"
	"github.com/tenon/tenon/internal/cli/console"
)

// A Command is a subcommand that runs against a cluster.
type Command interface {
	run(ctx context.Context, e *engine.Engine, out console.Printer) error
}

// Run connects to remote and executes c.
func Run(ctx context.Context, remote *admin.Remote, c Command) error {
	return remote.WithEngine(ctx, func(ctx context.Context, e *engine.Engine) error { return c.run(ctx, e, remote.Printer) })
}

// A boolResult is the return value of a call whose result is true or false.
type boolResult struct {
	ok  bool
	err error
}

func newBoolResult(ok bool, err error) boolResult { return boolResult{ok, err} }

// print prints r.ok as the JSON field named field. If r.ok is false, it returns an ExitNegative
// error with the formatted reason.
func (r boolResult) print(out console.Printer, field, reason string, args ...any) error {
	switch {
	case r.err != nil:
		return r.err
	case !r.ok:
		return printNegativeResult(out, console.Object{field: false}, reason, args...)
	}
	return out.Print(console.Object{field: true})
}

// printNegativeResult prints result, and returns an ExitNegative error with the formatted reason.
func printNegativeResult(out console.Printer, result console.Object, reason string, args ...any) error {
	if err := out.Print(result); err != nil {
		return err
	}
	return console.NewExitError(console.ExitNegative, reason, args...)
}

// printValue prints value if found is true, and otherwise returns found's error or a miss with the
// formatted reason.
func printValue(out console.Printer, value string, found boolResult, reason string, args ...any) error {
	if found.err != nil || !found.ok {
		return found.print(out, "found", reason, args...)
	}
	return out.Print(console.Object{"found": true, "value": console.Data(value)}, value)
}

// printSuccess prints the result of a call that returns only an error.
func printSuccess(out console.Printer, field string, err error) error {
	return newBoolResult(true, err).print(out, field, "")
}

// printNumber prints the result of a call that returns an integer.
func printNumber[N int | int64](out console.Printer, field string, n N, err error) error {
	if err != nil {
		return err
	}
	return out.Print(console.Object{field: n}, n)
}

// getWildcardHint returns a message suffix with hint if name contains "*", which is matched
// literally, and otherwise "".
func getWildcardHint(name, hint string) string {
	if !strings.Contains(name, "*") {
		return ""
	}
	return "; * is matched literally, so " + hint
}

// A valueArg is a literal argument, or "-" for the contents of standard input.
type valueArg string

func (v valueArg) read(ctx context.Context) (string, error) {
	if v != console.Stdin {
		return string(v), nil
	}
	in, err := console.Open(ctx, console.Stdin)
	if err != nil {
		return "", err
	}
	defer in.Close()
	content, err := io.ReadAll(io.LimitReader(in, engine.MaxValue+1))
	if len(content) > engine.MaxValue {
		return "", fmt.Errorf("standard input is too large: a value has at most %d bytes", engine.MaxValue)
	}
	return string(content), err
}

// callWithTimeout calls the blocking function wait with timeout, and reports whether it finished in
// time. If timeout is zero, it calls the non-blocking function try instead.
func callWithTimeout[T any](ctx context.Context, timeout time.Duration, try func(context.Context) (T, bool, error), wait func(context.Context) (T, error)) (T, bool, error) {
	if timeout <= 0 {
		return try(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return result, false, nil
	}
	return result, err == nil, err
}
