package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenon/tenon/internal/machine"
)

// A Channel is a pub/sub channel for payloads of type T. A payload is delivered to the current
// subscribers in the whole cluster, and is not stored for later ones. For stored messages, use a
// [Queue].
type Channel[T any] struct {
	engine *Engine
	name   string
	codec  Codec[T]
}

// A Publication is a payload received from a channel, with the channel's name.
type Publication[T any] struct {
	Channel string
	Payload T
}

// NewChannel returns the channel with the given name.
func NewChannel[T any](e *Engine, name string, codec Codec[T]) Channel[T] {
	return Channel[T]{e, name, codec}
}

// Publish sends payload, and returns the number of matching subscriptions.
func (c Channel[T]) Publish(ctx context.Context, payload T) (int64, error) {
	encoded, err := c.codec.encode(payload)
	if err != nil {
		return 0, err
	}
	return c.engine.dispatcher.Publish(ctx, machine.Publish{Channel: c.name, Payload: encoded})
}

// Subscribe subscribes to the channel. ctx applies only to this call, not to the subscription. The
// buffer size defaults to [DefaultBuffer].
func (c Channel[T]) Subscribe(ctx context.Context, buffer ...Buffer) (*Subscription[Publication[T]], error) {
	return c.engine.subscribe(ctx, machine.Source{Kind: machine.Channel, Name: c.name}, c.codec, buffer, c.decodePublication)
}

// SubscribePattern subscribes to every channel whose name matches pattern, a Redis glob of at most
// 1 KiB: * matches any sequence of bytes, ? matches one byte, [abc], [a-c] and [^a] are character
// classes, and \ escapes the next byte.
func SubscribePattern[T any](ctx context.Context, e *Engine, pattern string, codec Codec[T], buffer ...Buffer) (*Subscription[Publication[T]], error) {
	return e.subscribe(ctx, machine.Source{Kind: machine.Pattern, Name: pattern}, codec, buffer, Channel[T]{codec: codec}.decodePublication)
}

func (c Channel[T]) decodePublication(e machine.Event) (Publication[T], error) {
	payload, err := c.codec.decode(e.Value)
	if err != nil {
		err = fmt.Errorf("channel %q: %w", e.Name, err)
	}
	return Publication[T]{e.Name, payload}, err
}

// TxChannel is a [Channel] within a transaction.
type TxChannel[T any] struct {
	channel Channel[T]
	tx      *Tx
}

// In returns a handle that adds the channel's operations to tx.
func (c Channel[T]) In(tx *Tx) TxChannel[T] { return TxChannel[T]{c, tx.checkEngine(c.engine)} }

// Publish adds a [Channel.Publish] step.
func (c TxChannel[T]) Publish(payload T) Result[int64] {
	encoded, err := c.channel.codec.encode(payload)
	c.tx.err = cmp.Or(c.tx.err, err)
	return c.tx.addIntStep(machine.OpPublish, machine.Publish{Channel: c.channel.name, Payload: encoded})
}
