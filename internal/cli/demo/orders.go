package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/engine"
)

const (
	basketCount  = 6 // one per permutation of the three kinds
	unpaidOrders = 3 * basketCount
	paidOrders   = 6
	initialStock = 100

	expectedSequence = "regular, VIP, enterprise"
)

func runOrders(ctx context.Context, env *environment) (Output, error) {
	kinds := []order{
		{Kind: "regular", Timeout: env.scaleDelay(10 * time.Second)},
		{Kind: "VIP", Timeout: env.scaleDelay(20 * time.Second)},
		{Kind: "enterprise", Timeout: env.scaleDelay(30 * time.Second)},
	}
	var submitted [basketCount][]order
	var ordersToPay []order
	for basket, sequence := range [basketCount][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		for _, kind := range sequence {
			submitted[basket] = append(submitted[basket], kinds[kind].withBasket(basket, "unpaid"))
		}
		ordersToPay = append(ordersToPay, kinds[sequence[0]].withBasket(basket, "paid"))
	}

	env.logProgress("placing %d orders, of which %d get paid", unpaidOrders+paidOrders, paidOrders)
	var actual, control orderResult
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return actual.runShop(groupCtx, env, submitted, ordersToPay) })
	group.Go(func() error { return control.runFIFO(groupCtx, submitted) })
	if err := group.Wait(); err != nil {
		return Output{}, err
	}

	const columns = "%-28s%-28s%s"
	notes := []string{fmt.Sprintf(columns, "Submitted", "Tenon delivered", "Control delivered")}
	for basket, orders := range submitted {
		notes = append(notes, fmt.Sprintf(columns, formatKinds(orders), formatKinds(actual.delivered[basket]), formatKinds(control.delivered[basket])))
	}
	return Output{
		Description: fmt.Sprintf("Unpaid orders last %v (regular), %v (VIP) or %v (enterprise). The leader is killed midway.",
			kinds[0].Timeout, kinds[1].Timeout, kinds[2].Timeout),
		Control: "a FIFO queue with a TTL on each message, where only the head can expire.",
		Checks:  actual.buildChecks(&control),
		Notes:   notes,
	}, env.restartKilledNode(ctx)
}

// withBasket returns a copy of o in basket, with an ID that includes finalState.
func (o order) withBasket(basket int, finalState string) order {
	o.ID, o.Basket = fmt.Sprintf("orders/%d/%s/%s", basket, o.Kind, finalState), basket
	return o
}

func formatKinds(orders []order) string {
	var kinds []string
	for _, o := range orders {
		kinds = append(kinds, o.Kind)
	}
	return strings.Join(kinds, ", ")
}

// An orderResult holds the deliveries and final states of the orders. Only recordDelivery is safe
// for concurrent use.
type orderResult struct {
	mu              sync.Mutex
	placedAt        [basketCount]time.Time
	delivered       [basketCount][]order
	earlyDeliveries int

	cancelled, stillPaid, stock int
}

// recordDelivery records the first delivery of an order's timeout, and returns the number of orders
// recorded so far.
func (r *orderResult) recordDelivery(due order) (total int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.earlyDeliveries += boolToInt(time.Since(r.placedAt[due.Basket]) < due.Timeout)
	if !slices.Contains(r.delivered[due.Basket], due) {
		r.delivered[due.Basket] = append(r.delivered[due.Basket], due)
	}
	return len(slices.Concat(r.delivered[:]...))
}

func (r *orderResult) runShop(ctx context.Context, env *environment, submitted [basketCount][]order, ordersToPay []order) error {
	orderShop := newShop(env.getEngine(0))
	if _, err := orderShop.stock.Add(ctx, initialStock); err != nil {
		return err
	}
	err := runParallel(ctx, basketCount, func(ctx context.Context, basket int) error {
		r.placedAt[basket] = time.Now()
		if err := newShop(env.getEngine(basket)).placeOrders(ctx, append(submitted[basket], ordersToPay[basket])...); err != nil {
			return err
		}
		return newShop(env.getEngine(basket+1)).payOrder(ctx, ordersToPay[basket].ID)
	})
	if err != nil {
		return err
	}

	// The leader is killed between a delivery and its acknowledgement, with most orders pending.
	var killErr error
	kill := sync.OnceFunc(func() { killErr = env.killLeader(ctx) })
	consumer := engine.Worker[order]{Concurrency: 1, Handler: func(ctx context.Context, d engine.Delivery[order]) error {
		if r.recordDelivery(d.Payload) == basketCount {
			kill()
		}
		return orderShop.expireOrder(ctx, d)
	}}
	if _, err := drainQueue(ctx, consumer, orderShop.timeouts); err != nil {
		return err
	}
	if killErr != nil {
		return killErr
	}
	return r.readFinalState(ctx, newShop(env.getEngine(1)), slices.Concat(submitted[:]...), ordersToPay)
}

func (r *orderResult) readFinalState(ctx context.Context, orderShop shop, neverPaid, ordersToPay []order) (err error) {
	if r.cancelled, err = orderShop.countInState(ctx, cancelled, neverPaid); err != nil {
		return err
	}
	if r.stillPaid, err = orderShop.countInState(ctx, paid, ordersToPay); err != nil {
		return err
	}
	stock, err := orderShop.stock.Get(ctx)
	r.stock = int(stock)
	return err
}

// runFIFO simulates one FIFO queue per basket, in which only the head can expire.
func (r *orderResult) runFIFO(ctx context.Context, submitted [basketCount][]order) error {
	return runParallel(ctx, basketCount, func(ctx context.Context, basket int) error {
		r.placedAt[basket] = time.Now()
		for _, head := range submitted[basket] {
			if err := sleepContext(ctx, time.Until(r.placedAt[basket].Add(head.Timeout))); err != nil {
				return err
			}
			r.recordDelivery(head)
		}
		return nil
	})
}

func (r *orderResult) countInSequence() (n int) {
	for _, delivered := range r.delivered {
		n += boolToInt(formatKinds(delivered) == expectedSequence)
	}
	return n
}

func (r *orderResult) buildChecks(control *orderResult) []Check {
	return []Check{
		checkEqual("sequences delivered as "+expectedSequence, basketCount, r.countInSequence()).withControl(control.countInSequence()),
		checkEqual("timeouts delivered early", 0, r.earlyDeliveries).withControl(control.earlyDeliveries),
		checkEqual("unpaid orders cancelled", unpaidOrders, r.cancelled),
		checkEqual("paid orders that stayed paid", paidOrders, r.stillPaid),
		checkEqual("stock left of 100, with each unit returned once", initialStock-paidOrders, r.stock),
	}
}
