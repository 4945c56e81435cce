package demo

import (
	"context"
	"time"

	"github.com/tenon/tenon/engine"
)

// An order reserves one unit of stock until it is paid or its timeout expires.
type order struct {
	ID      string
	Basket  int // the index of the submission that contained it
	Kind    string
	Timeout time.Duration
}

// The states of an order.
const (
	unpaid    = "unpaid"
	paid      = "paid"
	cancelled = "cancelled"
)

// A shop keeps stock, orders and their timeouts in Tenon, and changes them only
// in transactions. It is safe for concurrent use.
type shop struct {
	engine   *engine.Engine
	stock    engine.Counter
	states   engine.Keys[string] // by order id
	timeouts engine.Queue[order]
}

func newShop(e *engine.Engine) shop {
	return shop{
		engine:   e,
		stock:    e.Counter("orders/stock"),
		states:   engine.NewKeys(e, engine.String()),
		timeouts: engine.NewQueue(e, "orders/timeouts", engine.JSON[order]()),
	}
}

// placeOrders atomically reserves stock, creates the orders and schedules their timeouts.
func (s shop) placeOrders(ctx context.Context, orders ...order) error {
	return s.engine.Update(ctx, func(tx *engine.Tx) error {
		for _, o := range orders {
			s.stock.In(tx).Subtract(1)
			s.states.In(tx).Set(o.ID, unpaid, engine.Forever)
			s.timeouts.In(tx).Offer(o.ID, o, o.Timeout)
		}
		return nil
	})
}

// payOrder fails with [engine.ErrRefused] if the order has been cancelled.
func (s shop) payOrder(ctx context.Context, id string) error {
	return s.engine.Update(ctx, func(tx *engine.Tx) error {
		s.states.In(tx).Require(id, unpaid)
		s.states.In(tx).Set(id, paid, engine.Forever)
		s.timeouts.In(tx).Cancel(id)
		return nil
	})
}

// expireOrder acknowledges timeout. If the order is still unpaid, it also cancels the order and
// returns its stock, so a redelivery is idempotent.
func (s shop) expireOrder(ctx context.Context, timeout engine.Delivery[order]) error {
	return s.engine.Update(ctx, func(tx *engine.Tx) error {
		s.timeouts.In(tx).Ack(timeout)
		state, _, err := s.states.In(tx).Get(ctx, timeout.ID)
		if err != nil || state != unpaid {
			return err
		}
		s.states.In(tx).Set(timeout.ID, cancelled, engine.Forever)
		s.stock.In(tx).Add(1)
		return nil
	})
}

// countInState returns how many of orders are in the expected state.
func (s shop) countInState(ctx context.Context, expected string, orders []order) (n int, err error) {
	for _, o := range orders {
		state, _, err := s.states.Get(ctx, o.ID)
		if err != nil {
			return 0, err
		}
		n += boolToInt(state == expected)
	}
	return n, nil
}
