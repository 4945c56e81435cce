package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

func ExampleQueue() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	type email struct{ To string }
	reminders := engine.NewQueue(e, "reminders", engine.JSON[email]())

	_, err := reminders.Offer(ctx, "cart:7", email{"ann@example.com"}, 10*time.Millisecond, engine.Headers{"trace": "4bf9"})
	exitOnError(err)

	d, err := reminders.Take(ctx, time.Minute)
	exitOnError(err)
	fmt.Println(d.ID, d.Payload.To, d.Headers["trace"])
	exitOnError(d.Ack(ctx))
	// Output: cart:7 ann@example.com 4bf9
}

func ExampleQueue_OfferBatch() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	pages := engine.NewQueue(e, "pages", engine.String())

	fmt.Println(pages.OfferBatch(ctx, []engine.Offer[string]{
		{ID: "home", Payload: "/"},
		{ID: "shop", Payload: "/shop"},
		{ID: "blog", Payload: "/blog", Delay: time.Hour},
	}))
	due, err := pages.TakeBatch(ctx, 100, time.Minute)
	exitOnError(err)
	fmt.Println(pages.AckBatch(ctx, due))
	// Output:
	// [true true true] <nil>
	// [true true] <nil>
}

func ExampleQueue_List() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	timeouts := engine.NewQueue(e, "timeouts", engine.String())
	for _, id := range []string{"order:1", "order:2", "order:3"} {
		_, err := timeouts.Offer(ctx, id, "", time.Hour)
		exitOnError(err)
	}

	_, err := timeouts.Cancel(ctx, "order:1")
	exitOnError(err)
	_, err = timeouts.Reschedule(ctx, "order:2", 0)
	exitOnError(err)
	for message, err := range timeouts.List(ctx) {
		exitOnError(err)
		fmt.Println(message.ID, message.State)
	}
	// Output:
	// order:2 ready
	// order:3 delayed
}

func ExampleQueue_DeadLetters() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	emails := engine.NewQueue(e, "emails", engine.String())
	_, err := emails.Offer(ctx, "welcome:7", "ann@example.com", 0)
	exitOnError(err)
	d, err := emails.Take(ctx, time.Minute)
	exitOnError(err)
	exitOnError(d.Bury(ctx, "the mailbox is full"))

	for deadLetter, err := range emails.DeadLetters(ctx) {
		exitOnError(err)
		fmt.Println(deadLetter.ID, deadLetter.Reason)
	}
	_, err = emails.RequeueAll(ctx)
	exitOnError(err)
	counts, err := emails.Counts(ctx)
	exitOnError(err)
	fmt.Printf("%+v\n", counts)
	// Output:
	// welcome:7 the mailbox is full
	// {Delayed:0 Ready:1 Taken:0 Dead:0}
}

func ExampleQueue_Work() {
	e := newMemoryEngine()
	defer e.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	emails := engine.NewQueue(e, "emails", engine.String())
	_, err := emails.Offer(ctx, "welcome:7", "ann@example.com", 0)
	exitOnError(err)

	exitOnError(emails.Work(ctx, engine.Worker[string]{
		Concurrency: 4,
		Handler: func(_ context.Context, d engine.Delivery[string]) error {
			fmt.Println("sending to", d.Payload)
			stop() // a program would stop on a signal
			return nil
		},
	}))
	// Output: sending to ann@example.com
}

func ExampleQueue_Work_retry() {
	e := newMemoryEngine()
	defer e.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	charges := engine.NewQueue(e, "charges", engine.JSON[int]())
	_, err := charges.Offer(ctx, "order:7", 1250, 0)
	exitOnError(err)

	exitOnError(charges.Work(ctx, engine.Worker[int]{
		Handler: func(_ context.Context, d engine.Delivery[int]) error {
			fmt.Println("attempt", d.Attempt)
			return errors.New("the bank is down")
		},
		Retry: retry.Policy{
			Attempts: 2,
			Backoff:  retry.Exponential{First: time.Millisecond},
			Recover: func(ctx context.Context, last error) error {
				charge, _ := engine.MessageFrom[int](ctx)
				fmt.Println("sending an invoice for", charge.ID, "as", last)
				stop()
				return nil
			},
		},
	}))
	// Output:
	// attempt 1
	// attempt 2
	// sending an invoice for order:7 as the bank is down
}

func ExampleQueue_Schedule() {
	e := newMemoryEngine()
	defer e.Close()
	ctx, stop := context.WithCancel(context.Background())
	reports := engine.NewQueue(e, "reports", engine.String())

	var background sync.WaitGroup
	background.Go(func() {
		// For weekday mornings, set Cron to "0 7 * * MON-FRI" instead of Every.
		exitOnError(reports.Schedule(ctx, engine.Periodic[string]{Name: "sales", Payload: "sales.pdf", Every: 10 * time.Millisecond}))
	})
	for range 2 {
		d, err := reports.Take(ctx, time.Minute)
		exitOnError(err)
		fmt.Println("writing", d.Payload)
		exitOnError(d.Ack(ctx))
	}
	stop()
	background.Wait()
	// Output:
	// writing sales.pdf
	// writing sales.pdf
}
