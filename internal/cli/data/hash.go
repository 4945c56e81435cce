package data

import (
	"context"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// Hash has the subcommands for hashes.
type Hash struct {
	Get    hashGet    `cmd:"" help:"Print a field's value."`
	Set    hashSet    `cmd:"" help:"Write a field."`
	Add    hashAdd    `cmd:"" help:"Add to a field that is an integer, and print the sum."`
	Delete hashDelete `cmd:"" help:"Remove a field."`
	List   hashList   `cmd:"" help:"Print each field and its value, in order."`
}

const noFieldFormat = "%q has no field %q"

func (k keyArg) getHash(e *engine.Engine) engine.Hash[string] {
	return engine.NewHash(e, k.Key, engine.String())
}

type fieldArgs struct {
	keyArg
	Field string `arg:"" help:"The field."`
}

type hashGet struct{ fieldArgs }

func (c *hashGet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	value, found, err := c.getHash(e).Get(ctx, c.Field)
	return printValue(out, value, newBoolResult(found, err), noFieldFormat, c.Key, c.Field)
}

type hashSet struct {
	fieldArgs
	writeArgs
}

func (c *hashSet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	return c.writeValue(ctx, c.getHash(e), c.Field, out)
}

type hashAdd struct {
	fieldArgs
	incrementArg
}

func (c *hashAdd) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	count, err := c.getHash(e).Add(ctx, c.Field, c.N)
	return printNumber(out, "count", count, err)
}

type hashDelete struct{ fieldArgs }

func (c *hashDelete) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	return newBoolResult(c.getHash(e).Delete(ctx, c.Field)).print(out, "deleted", noFieldFormat, c.Key, c.Field)
}

type hashList struct{ keyArg }

func (c *hashList) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	for field, err := range c.getHash(e).Fields(ctx) {
		if err == nil {
			err = out.Print(console.Object{"field": console.Data(field.Name), "value": console.Data(field.Value)}, field.Name, field.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
