package delay_test

import (
	"fmt"
	"time"

	"github.com/tenon/tenon/delay"
)

func Example() {
	var q delay.Queue
	_, _ = q.Offer("order-7", "", "cancel if unpaid", 30*time.Minute)

	_, ok := q.Take(29*time.Minute, time.Minute, 0)
	fmt.Println("early:", ok)

	m, _ := q.Take(q.Next(), time.Minute, 0)
	fmt.Println(m.ID, m.Payload)
	fmt.Println("acknowledged:", q.Ack(m.Serial), "left:", q.Len())
	// Output:
	// early: false
	// order-7 cancel if unpaid
	// acknowledged: true left: 0
}

// An unacknowledged message is redelivered, and finally becomes a dead letter.
func ExampleQueue_Take() {
	var q delay.Queue
	_, _ = q.Offer("poison", "", "", 0)
	for now := range 3 {
		if m, ok := q.Take(time.Duration(now)*time.Minute, time.Minute, 2); ok {
			fmt.Println("attempt", m.Attempts)
		}
	}
	m, _ := q.Lookup("poison")
	fmt.Printf("%v: %s\n", m.State(time.Hour), m.Reason)
	// Output:
	// attempt 1
	// attempt 2
	// dead: no answer to 2 deliveries
}
