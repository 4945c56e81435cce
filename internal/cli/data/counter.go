package data

import (
	"context"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// Counter has the subcommands for counters.
type Counter struct {
	Get      counterGet      `cmd:"" help:"Print a counter's value. A missing key is 0."`
	Set      counterSet      `cmd:"" help:"Set a counter's value."`
	Add      counterAdd      `cmd:"" help:"Add to a counter, and print the new value."`
	Subtract counterSubtract `cmd:"" help:"Subtract from a counter unless it would become negative, and print the new value."`
}

type incrementArg struct {
	N int64 `arg:"" default:"1" help:"The amount. Default: 1."`
}

type counterGet struct{ keyArg }

func (c *counterGet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	count, err := e.Counter(c.Key).Get(ctx)
	return printNumber(out, "count", count, err)
}

type counterSet struct {
	keyArg
	N int64 `arg:"" help:"The new value."`
}

func (c *counterSet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	return printNumber(out, "count", c.N, e.Counter(c.Key).Set(ctx, c.N))
}

type counterAdd struct {
	keyArg
	incrementArg
}

func (c *counterAdd) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	count, err := e.Counter(c.Key).Add(ctx, c.N)
	return printNumber(out, "count", count, err)
}

type counterSubtract struct {
	keyArg
	N int64 `arg:"" default:"1" help:"The amount. Default: 1."`
}

func (c *counterSubtract) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	remaining, ok, err := e.Counter(c.Key).Subtract(ctx, c.N)
	if err != nil || !ok {
		return newBoolResult(ok, err).print(out, "subtracted", "the counter %q is less than %d", c.Key, c.N)
	}
	return out.Print(console.Object{"subtracted": true, "count": remaining}, remaining)
}
