package engine_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenon/tenon/engine"
)

// newMemoryEngine returns an in-memory engine. An engine from raftstore.Open or client.Dial has the
// same API.
func newMemoryEngine() *engine.Engine {
	e, err := engine.New(engine.Config{})
	exitOnError(err)
	return e
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	e, err := engine.New(engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()

	visits, err := e.Counter("visits").Add(ctx, 1)
	fmt.Println(visits, err)
	// Output: 1 <nil>
}

func ExampleKeys() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	type user struct{ Name string }
	users := engine.NewKeys(e, engine.JSON[user]())
	exitOnError(users.Set(ctx, "user:7", user{"Ann"}, time.Hour))
	fmt.Println(users.Get(ctx, "user:7"))
	fmt.Println(users.CompareAndSet(ctx, "user:7", user{"Bob"}, user{"Eve"}, engine.Forever))
	// Output:
	// {Ann} true <nil>
	// false <nil>
}

func ExampleCounter_Subtract() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	stock := e.Counter("stock")
	exitOnError(stock.Set(ctx, 3))
	for range 2 {
		remaining, ok, err := stock.Subtract(ctx, 2)
		exitOnError(err)
		if ok {
			fmt.Println("sold 2, with", remaining, "left")
		} else {
			fmt.Println("too few left")
		}
	}
	// Output:
	// sold 2, with 1 left
	// too few left
}

func ExampleFilter() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	products := e.Filter("products")
	_, err := products.Create(ctx, 1_000_000, 0.001)
	exitOnError(err)
	_, err = products.AddBatch(ctx, []string{"tea", "coffee"})
	exitOnError(err)
	fmt.Println(products.Contains(ctx, "tea"))
	fmt.Println(products.Contains(ctx, "gravel"))
	// Output:
	// true <nil>
	// false <nil>
}

// A Bloom filter cannot delete a key, so build a new filter and replace the old one.
func ExampleFilter_Replace() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()

	rebuilt := e.Filter("products-next")
	_, err := rebuilt.Create(ctx, 1000, 0.001)
	exitOnError(err)
	_, err = rebuilt.Add(ctx, "tea")
	exitOnError(err)
	exitOnError(e.Filter("products").Replace(ctx, "products-next"))
	fmt.Println(e.Filter("products").Contains(ctx, "tea"))
	// Output: true <nil>
}

// A transaction without reads never conflicts, so it suits a hot key such as the stock counter of a
// flash sale.
func ExampleEngine_Begin() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	stock, orders := e.Counter("stock"), engine.NewKeys(e, engine.String())
	timeouts := engine.NewQueue(e, "timeouts", engine.String())
	exitOnError(stock.Set(ctx, 1))

	for _, order := range []string{"order:1", "order:2"} {
		tx := e.Begin()
		take := stock.In(tx).Subtract(1)
		orders.In(tx).Set(order, "unpaid", engine.Forever)
		timeouts.In(tx).Offer(order, "tea", 15*time.Minute)
		if err := tx.Commit(ctx); take.Refused() {
			fmt.Println(order, "sold out")
		} else {
			exitOnError(err)
			fmt.Println(order, "placed")
		}
	}
	// Output:
	// order:1 placed
	// order:2 sold out
}

// The acknowledgement, the cancellation and the stock increment commit atomically, exactly once.
func ExampleEngine_Update() {
	ctx, e := context.Background(), newMemoryEngine()
	defer e.Close()
	stock, orders := e.Counter("stock"), engine.NewKeys(e, engine.String())
	timeouts := engine.NewQueue(e, "timeouts", engine.String())
	exitOnError(orders.Set(ctx, "order:1", "unpaid", engine.Forever))
	_, err := timeouts.Offer(ctx, "order:1", "tea", 0)
	exitOnError(err)

	d, err := timeouts.Take(ctx, time.Minute)
	exitOnError(err)
	exitOnError(e.Update(ctx, func(tx *engine.Tx) error {
		status, _, err := orders.In(tx).Get(ctx, d.ID)
		if err != nil {
			return err
		}
		if status == "unpaid" {
			orders.In(tx).Set(d.ID, "cancelled", engine.Forever)
			stock.In(tx).Add(1)
		}
		timeouts.In(tx).Ack(d)
		return nil
	}))
	fmt.Println(orders.Get(ctx, "order:1"))
	fmt.Println(stock.Get(ctx))
	// Output:
	// cancelled true <nil>
	// 1 <nil>
}
