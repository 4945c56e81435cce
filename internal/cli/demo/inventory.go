package demo

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/engine"
)

const (
	productCount    = 10
	unitsPerProduct = 10
	totalUnits      = productCount * unitsPerProduct
	purchaseCount   = 1000
)

func runInventory(ctx context.Context, env *environment) (Output, error) {
	env.logProgress("%s purchases with no lock, with one, and with the leader killed", formatNumber(purchaseCount))
	control, err := (&sale{environment: env, skipLock: true}).run(ctx)
	if err != nil {
		return Output{}, err
	}
	baseline, err := (&sale{environment: env}).run(ctx)
	if err != nil {
		return Output{}, err
	}
	failover, err := (&sale{environment: env, killLeaderAt: totalUnits / 2}).run(ctx)
	if err != nil {
		return Output{}, err
	}
	return Output{
		Description: "1,000 concurrent purchases of ten products with ten units each. Each locks its product.",
		Control:     "the same purchases without the lock.",
		Checks: slices.Concat(
			setSection("With all nodes up", baseline.buildChecks(control)...),
			setSection("With the leader killed at the 50th sale", failover.buildChecks(control)...),
		),
	}, env.restartKilledNode(ctx)
}

// A sale is one run of all the purchases.
type sale struct {
	*environment
	skipLock     bool
	killLeaderAt int64 // the purchase count at which the leader is killed; 0 for never

	stock            *database
	records, soldOut atomic.Int64
}

func (s *sale) run(ctx context.Context) (saleResult, error) {
	s.stock = newDatabase(productCount, unitsPerProduct, time.Millisecond)
	err := runParallel(ctx, purchaseCount, func(ctx context.Context, buyer int) error {
		product := 1 + buyer%productCount
		if s.skipLock {
			return s.purchase(ctx, product, noToken)
		}
		lock := s.getEngine(buyer).Lock(fmt.Sprint("inventory/", product))
		return lock.Do(ctx, func(ctx context.Context, lease *engine.Lease) error {
			return s.purchase(ctx, product, lease.Token())
		})
	})

	result := saleResult{records: int(s.records.Load()), soldOut: int(s.soldOut.Load())}
	for product := 1; product <= productCount; product++ {
		remaining, _ := s.stock.read(product)
		result.depletedProducts += boolToInt(remaining == 0)
	}
	return result, err
}

func (s *sale) purchase(ctx context.Context, product int, token uint64) error {
	remaining, _ := s.stock.read(product)
	if remaining == 0 {
		s.soldOut.Add(1)
		return nil
	}
	if err := s.stock.write(product, remaining-1, token); err != nil {
		return err
	}
	if s.records.Add(1) == s.killLeaderAt {
		return s.killLeader(ctx) // while this buyer holds a lock, and hundreds wait
	}
	return nil
}

type saleResult struct{ records, depletedProducts, soldOut int }

func (r saleResult) buildChecks(control saleResult) []Check {
	return []Check{
		checkEqual("purchase records", totalUnits, r.records).withControl(control.records),
		checkEqual("products whose stock ends at 0", productCount, r.depletedProducts).withControl(control.depletedProducts),
		checkEqual(`buyers told "sold out"`, purchaseCount-totalUnits, r.soldOut).withControl(control.soldOut),
	}
}
