package data

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// Publish is the subcommand that publishes a payload to a channel.
type Publish struct {
	Channel string   `arg:"" help:"The channel's name."`
	Payload valueArg `arg:"" help:"The payload, or - to read it from standard input."`
}

func (c *Publish) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	payload, err := c.Payload.read(ctx)
	if err != nil {
		return err
	}
	subscribers, err := engine.NewChannel(e, c.Channel, engine.String()).Publish(ctx, payload)
	return printNumber(out, "subscribers", subscribers, err)
}

// Subscribe is the subcommand that prints the payloads published to a channel.
type Subscribe struct {
	Channel string `arg:"" help:"The channel's name."`
	Pattern bool   `help:"Treat the name as a glob pattern, such as 'orders.*', and print each payload's channel before it."`
	Count   uint   `positive:"" placeholder:"N" help:"Exit after N payloads. Default: run until interrupted."`
}

func (c *Subscribe) run(ctx context.Context, e *engine.Engine, out console.Printer) error {
	subscription, err := c.subscribe(ctx, e) // closing the engine closes it
	if err != nil {
		return err
	}
	hint := ""
	if !c.Pattern {
		hint = getWildcardHint(c.Channel, "give --pattern for a wildcard")
	}
	fmt.Fprintf(os.Stderr, "subscribed to %q%s\n", c.Channel, hint)
	for received := uint(0); c.Count == 0 || received < c.Count; {
		event, err := subscription.Receive(ctx)
		if errors.Is(err, engine.ErrGap) {
			fmt.Fprintln(os.Stderr, err)
			continue
		}
		if err == nil {
			err = c.printEvent(out, event)
		}
		if err != nil {
			return err
		}
		received++
	}
	return nil
}

func (c *Subscribe) subscribe(ctx context.Context, e *engine.Engine) (*engine.Subscription[engine.Publication[string]], error) {
	if c.Pattern {
		return engine.SubscribePattern(ctx, e, c.Channel, engine.String())
	}
	return engine.NewChannel(e, c.Channel, engine.String()).Subscribe(ctx)
}

func (c *Subscribe) printEvent(out console.Printer, event engine.Publication[string]) error {
	result := console.Object{"channel": console.Data(event.Channel), "payload": console.Data(event.Payload)}
	if c.Pattern {
		return out.Print(result, event.Channel, event.Payload)
	}
	return out.Print(result, event.Payload)
}
