package lock_test

import (
	"fmt"
	"time"

	"github.com/tenon/tenon/lock"
)

// When a lease expires, the first waiter gets the lock with a higher fencing token.
func Example() {
	table := lock.Table{OnGrant: func(c lock.Claim, waited time.Duration) {
		fmt.Println(c.Label, "holds token", c.Token, "after", waited)
	}}
	request := lock.Request{Label: "ada", Capacity: 1, Weight: 1, Lease: time.Minute}
	ada, _ := table.Acquire(0, "report", request, true)
	fmt.Println("ada holds token", ada.Token)

	request.Label = "grace"
	_, _ = table.Acquire(10*time.Second, "report", request, true)

	now := table.Next()
	table.Expire(now, 100)
	fmt.Println("ada still held it:", table.Release(now, "report", ada.Token))
	// Output:
	// ada holds token 1
	// grace holds token 3 after 50s
	// ada still held it: false
}

// Readers share a lock, but a new reader queues behind a waiting writer.
func Example_readWrite() {
	var table lock.Table
	reader := lock.Request{Label: "reader", Capacity: lock.Whole, Weight: 1}
	writer := lock.Request{Label: "writer", Capacity: lock.Whole, Weight: lock.Whole}
	for _, request := range []lock.Request{reader, reader, writer, reader} {
		c, _ := table.Acquire(0, "index", request, true)
		fmt.Println(c.Label, "holds:", c.Token != 0)
	}
	// Output:
	// reader holds: true
	// reader holds: true
	// writer holds: false
	// reader holds: false
}
