package data

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// Key has the subcommands for keys.
type Key struct {
	Get    keyGet    `cmd:"" help:"Print a key's value."`
	Set    keySet    `cmd:"" help:"Write a key."`
	Delete keyDelete `cmd:"" help:"Remove a key of any type."`
	Expire keyExpire `cmd:"" help:"Set or remove a key's TTL."`
	TTL    keyTTL    `cmd:"" help:"Print a key's remaining TTL."`
	List   keyList   `cmd:"" help:"Print the keys of any type, in order."`
}

const noKeyFormat = "there is no key %q"

type keyArg struct {
	Key string `arg:"" help:"The key."`
}

// writeArgs holds the value and the options of a write to a key or a hash field.
type writeArgs struct {
	Value    valueArg      `arg:"" help:"The value, or - to read it from standard input."`
	TTL      time.Duration `positive:"" placeholder:"TIME" help:"The time to live, such as 90s or 12h. Default: no expiry."`
	IfAbsent bool          `help:"Write only if there is no value yet."`
}

// A valueStore is an [engine.Keys] or an [engine.Hash].
type valueStore interface {
	Set(ctx context.Context, name, value string, ttl time.Duration) error
	SetIfAbsent(ctx context.Context, name, value string, ttl time.Duration) (bool, error)
}

func (w writeArgs) writeValue(ctx context.Context, s valueStore, name string, out console.Printer) error {
	value, err := w.Value.read(ctx)
	if err != nil {
		return err
	}
	written := true
	if w.IfAbsent {
		written, err = s.SetIfAbsent(ctx, name, value, cmp.Or(w.TTL, engine.Forever))
	} else {
		err = s.Set(ctx, name, value, cmp.Or(w.TTL, engine.Forever))
	}
	return newBoolResult(written, err).print(out, "written", "%q has a value already", name)
}

func getKeys(e *engine.Engine) engine.Keys[string] { return engine.NewKeys(e, engine.String()) }

type keyGet struct{ keyArg }

func (c *keyGet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	value, found, err := getKeys(e).Get(ctx, c.Key)
	return printValue(out, value, newBoolResult(found, err), noKeyFormat, c.Key)
}

type keySet struct {
	keyArg
	writeArgs
}

func (c *keySet) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	return c.writeValue(ctx, getKeys(e), c.Key, out)
}

type keyDelete struct{ keyArg }

func (c *keyDelete) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	return newBoolResult(getKeys(e).Delete(ctx, c.Key)).print(out, "deleted", noKeyFormat, c.Key)
}

type keyExpire struct {
	keyArg
	TTL     *time.Duration `arg:"" optional:"" help:"Such as 90s, 12h or 7d."`
	Persist bool           `env:"-" help:"Remove the key's TTL, so that it never expires."`
}

func (c *keyExpire) Validate() error {
	switch {
	case c.Persist == (c.TTL != nil):
		return errors.New("give either a TTL, such as 90s, or --persist")
	case c.TTL != nil && *c.TTL == 0:
		return errors.New("the TTL must be positive; give --persist to remove the expiry, or use `tenon key delete`")
	}
	return nil
}

func (c *keyExpire) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	ttl := engine.Forever
	if c.TTL != nil {
		ttl = *c.TTL
	}
	return newBoolResult(getKeys(e).Expire(ctx, c.Key, ttl)).print(out, "found", noKeyFormat, c.Key)
}

type keyTTL struct{ keyArg }

func (c *keyTTL) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	ttl, found, err := getKeys(e).TTL(ctx, c.Key)
	switch {
	case err != nil || !found:
		return newBoolResult(found, err).print(out, "found", noKeyFormat, c.Key)
	case ttl == engine.Forever:
		return out.Print(console.Object{"found": true, "ttl_ms": nil}, "forever")
	}
	return out.Print(console.Object{"found": true, "ttl_ms": ttl.Milliseconds()}, ttl.Round(time.Millisecond))
}

type keyList struct {
	Prefix string `arg:"" optional:"" help:"List only the keys with this prefix."`
}

func (c *keyList) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	found := false
	for key, err := range getKeys(e).List(ctx, c.Prefix) {
		found = true
		if err == nil {
			err = out.Print(console.Object{"key": console.Data(key)}, key)
		}
		if err != nil {
			return err
		}
	}
	if hint := getWildcardHint(c.Prefix, "give only the prefix"); !found && hint != "" {
		return console.NewExitError(console.ExitNegative, "no key starts with %q%s", c.Prefix, hint)
	}
	return nil
}
