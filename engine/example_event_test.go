package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenon/tenon/engine"
)

func ExampleChannel() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	prices := engine.NewChannel(e, "prices.tea", engine.JSON[int]())
	tea, err := prices.Subscribe(ctx)
	exitOnError(err)
	defer tea.Close()
	all, err := engine.SubscribePattern(ctx, e, "prices.*", engine.JSON[int]())
	exitOnError(err)
	defer all.Close()

	fmt.Println(prices.Publish(ctx, 4))
	fmt.Println(tea.Receive(ctx))
	fmt.Println(all.Receive(ctx))
	// Output:
	// 2 <nil>
	// {prices.tea 4} <nil>
	// {prices.tea 4} <nil>
}

// A subscriber whose buffer overflows receives a GapError with the number of dropped events.
func ExampleGapError() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	prices := engine.NewChannel(e, "prices", engine.JSON[int]())
	slow, err := prices.Subscribe(ctx, engine.Buffer(1))
	exitOnError(err)
	defer slow.Close()
	for price := range 4 {
		_, err := prices.Publish(ctx, price)
		exitOnError(err)
	}
	fmt.Println(slow.Receive(ctx))
	_, err = slow.Receive(ctx)
	if gap, ok := errors.AsType[*engine.GapError](err); ok {
		fmt.Println("missed", gap.Missed)
	}
	// Output:
	// {prices 0} <nil>
	// missed 3
}

func ExampleHash_Listen() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	online := engine.NewHash(e, "online", engine.String())
	changes, err := online.Listen(ctx, engine.AnyChange)
	exitOnError(err)
	defer changes.Close()
	exitOnError(online.Set(ctx, "ann", "phone", 10*time.Millisecond))
	for range 2 {
		event, err := changes.Receive(ctx)
		exitOnError(err)
		fmt.Println(event.Change, event.Field, event.Value)
	}
	// Output:
	// changed ann phone
	// expired ann phone
}

// Every instance of a program runs the same code, and only the elected leader listens, so each
// expiry runs one handler. The event is lost if a key expires while there is no leader.
func ExampleKeys_Listen_oneHandler() {
	ctx, stop := context.WithCancel(context.Background())
	e := newMemoryEngine()
	defer e.Close()
	carts, listening := engine.NewKeys(e, engine.String()), make(chan struct{})

	var instances sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		instances.Go(func() {
			lease, err := e.Election("cart-reminders").Campaign(ctx, name)
			if err != nil {
				return
			}
			defer lease.Release()
			expiries, err := carts.Listen(ctx, "cart:", engine.Expired)
			if err != nil {
				return
			}
			defer expiries.Close()
			close(listening)
			event, err := expiries.Receive(lease.Context())
			exitOnError(err)
			fmt.Println("remind", event.Key, "of", event.Value)
			stop()
		})
	}
	<-listening
	exitOnError(carts.Set(ctx, "cart:7", "tea", 10*time.Millisecond))
	instances.Wait()
	stop()
	// Output: remind cart:7 of tea
}

// A delayed message that is due when the key expires stays in the queue while no consumer runs, and
// is delivered to one instance. Even after a redelivery, only one consumer can acknowledge it.
func ExampleKeys_Listen_exactlyOnce() {
	ctx, stop := context.WithCancel(context.Background())
	e := newMemoryEngine()
	defer e.Close()
	carts, expiries := engine.NewKeys(e, engine.String()), engine.NewQueue(e, "cart-expiries", engine.String())

	const ttl = 10 * time.Millisecond
	exitOnError(e.Update(ctx, func(tx *engine.Tx) error {
		carts.In(tx).Set("cart:7", "tea", ttl)
		expiries.In(tx).Cancel("cart:7") // the message of an earlier write, if any
		expiries.In(tx).Offer("cart:7", "tea", ttl)
		return nil
	}))

	var instances sync.WaitGroup
	for range 3 {
		instances.Go(func() {
			d, err := expiries.Take(ctx, time.Minute)
			if err != nil {
				return
			}
			exitOnError(e.Update(ctx, func(tx *engine.Tx) error {
				e.Counter("abandoned:" + d.Payload).In(tx).Add(1)
				expiries.In(tx).Ack(d)
				return nil
			}))
			stop()
		})
	}
	instances.Wait()
	stop()
	fmt.Println(e.Counter("abandoned:tea").Get(context.Background()))
	// Output: 1 <nil>
}
