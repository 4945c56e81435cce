package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

const (
	initialStock = 100
	// idempotencyWindow is how long a request ID is kept only to detect duplicates.
	idempotencyWindow = 10 * time.Minute
)

// paymentTimeouts maps each customer type to the time allowed for payment.
var paymentTimeouts = map[string]time.Duration{"regular": 10 * time.Second, "vip": 20 * time.Second, "enterprise": 30 * time.Second}

var (
	errInvalidCustomer = errors.New("the customer must be regular, vip or enterprise")
	errProductNotFound = errors.New("product not found")
	errOrderNotFound   = errors.New("order not found")
	errSoldOut         = errors.New("sold out")
	errCancelled       = errors.New("the order was cancelled")
	errIDInUse         = errors.New("the request ID belongs to an order for another product")
)

type orderState string

const (
	unpaid    orderState = "unpaid"
	paid      orderState = "paid"
	cancelled orderState = "cancelled"
)

type order struct {
	ID        string     `json:"id"`
	ProductID string     `json:"good"`
	State     orderState `json:"state"`
}

// A shop keeps all its state in Tenon, so any instance can serve any request.
type shop struct {
	engine   *engine.Engine
	catalog  catalog
	products *engine.Cache[product]
	orders   engine.Keys[order]
	timeouts engine.Queue[struct{}] // the message ID is the order ID
	visits   engine.Counter
	visitIDs engine.Keys[struct{}] // IDs of the requests already counted
}

// openShop creates the shop and sets the initial stock, unless another instance or an earlier run
// has set it.
func openShop(ctx context.Context, e *engine.Engine, c catalog) (*shop, error) {
	filter := e.Filter("goods")
	if _, err := filter.Create(ctx, 100_000, 0.01); err != nil {
		return nil, err
	}
	if _, err := filter.AddBatch(ctx, c.listIDs()); err != nil {
		return nil, err
	}
	products, err := engine.NewCache(e, "goods", engine.JSON[product](), engine.CacheConfig{Guard: "goods"})
	if err != nil {
		return nil, err
	}
	s := &shop{
		engine: e, catalog: c, products: products,
		orders:   engine.NewKeys(e, engine.JSON[order]()),
		timeouts: engine.NewQueue(e, "timeouts", engine.JSON[struct{}]()),
		visits:   e.Counter("visits"),
		visitIDs: engine.NewKeys(e, engine.JSON[struct{}]()),
	}
	for _, id := range c.listIDs() {
		if _, err := s.getStockCounter(id).SetIfAbsent(ctx, initialStock); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *shop) getStockCounter(productID string) engine.Counter {
	return s.engine.Counter("stock:" + productID)
}

// lookupProduct reads the catalog through a cache that all instances share. The Bloom filter
// rejects unknown IDs without a catalog read.
func (s *shop) lookupProduct(ctx context.Context, id string) (product, error) {
	p, found, err := s.products.Get(ctx, id, s.catalog.load)
	if err == nil && !found {
		err = errProductNotFound
	}
	return p, err
}

// placeOrder atomically decrements the stock, stores the order and schedules its payment timeout.
// The order ID is the request ID, so a duplicate request returns the existing order and has no
// effect.
func (s *shop) placeOrder(ctx context.Context, id, productID, customer string) (o order, isDuplicate bool, err error) {
	timeout, ok := paymentTimeouts[customer]
	if !ok {
		return o, false, errInvalidCustomer
	}
	if _, err := s.lookupProduct(ctx, productID); err != nil {
		return o, false, err
	}
	o = order{ID: id, ProductID: productID, State: unpaid}

	tx := s.engine.Begin()
	isNew := s.orders.In(tx).RequireAbsent("order:" + id)
	inStock := s.getStockCounter(productID).In(tx).Subtract(1)
	s.orders.In(tx).Set("order:"+id, o, engine.Forever)
	s.timeouts.In(tx).Offer(id, struct{}{}, timeout)

	switch err = tx.Commit(ctx); {
	case isNew.Refused():
		if o, err = s.lookupOrder(ctx, id); err == nil && o.ProductID != productID {
			err = errIDInUse
		}
	case inStock.Refused():
		err = errSoldOut
	}
	return o, isNew.Refused(), err
}

func (s *shop) lookupOrder(ctx context.Context, id string) (order, error) {
	o, found, err := s.orders.Get(ctx, "order:"+id)
	if err == nil && !found {
		err = errOrderNotFound
	}
	return o, err
}

// payOrder marks an order as paid, and is idempotent. payOrder and cancelOrder both read the order
// in their transaction, so only one of them can commit a change to an unpaid order.
func (s *shop) payOrder(ctx context.Context, id string) (o order, err error) {
	err = s.engine.Update(ctx, func(tx *engine.Tx) error {
		var found bool
		switch o, found, err = s.orders.In(tx).Get(ctx, "order:"+id); {
		case err != nil:
			return err
		case !found:
			return errOrderNotFound
		case o.State == cancelled:
			return errCancelled
		}
		o.State = paid
		s.orders.In(tx).Set("order:"+id, o, engine.Forever)
		s.timeouts.In(tx).Cancel(id)
		return nil
	})
	return o, err
}

// cancelUnpaidOrders runs on every instance until ctx is done. It retries without limit, because a
// dead letter would never restore its order's stock.
func (s *shop) cancelUnpaidOrders(ctx context.Context) error {
	return s.timeouts.Work(ctx, engine.Worker[struct{}]{
		Handler:    s.cancelOrder,
		Visibility: 5 * time.Second,
		MaxCrashes: math.MaxInt,
		Retry:      retry.Policy{Attempts: math.MaxInt, Backoff: retry.Fixed(time.Second)},
	})
}

func (s *shop) cancelOrder(ctx context.Context, timeout engine.Delivery[struct{}]) error {
	key := "order:" + timeout.ID
	return s.engine.Update(ctx, func(tx *engine.Tx) error {
		o, _, err := s.orders.In(tx).Get(ctx, key)
		if err != nil {
			return err
		}
		if o.State == unpaid {
			o.State = cancelled
			s.orders.In(tx).Set(key, o, idempotencyWindow)
			s.getStockCounter(o.ProductID).In(tx).Add(1)
		}
		s.timeouts.In(tx).Ack(timeout)
		return nil
	})
}

// countVisit counts each request ID once and returns the total. Counter.Add would need no lock;
// this shows how a lock protects a read-modify-write.
func (s *shop) countVisit(ctx context.Context, id string) (count int64, isDuplicate bool, err error) {
	lease, err := s.engine.Lock("visits").Acquire(ctx)
	if err != nil {
		return 0, false, err
	}
	defer lease.Release()
	if count, err = s.visits.Get(ctx); err != nil {
		return 0, false, err
	}

	tx := s.engine.Begin()
	isNew := s.visitIDs.In(tx).RequireAbsent("visit:" + id)
	s.visitIDs.In(tx).Set("visit:"+id, struct{}{}, idempotencyWindow)
	s.visits.In(tx).Set(count + 1)
	lease.In(tx).Release() // the commit fails if the lease was lost, and otherwise releases the lock

	if err = tx.Commit(ctx); isNew.Refused() {
		return count, true, nil
	}
	return count + 1, false, err
}
