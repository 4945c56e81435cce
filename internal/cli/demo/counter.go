package demo

import (
	"context"
	"time"

	"github.com/tenon/tenon/engine"
)

const (
	counterWorkers = 100
	incrementCount = 10_000
)

func runCounter(ctx context.Context, env *environment) (Output, error) {
	env.logProgress("%s increments with no lock, then under one", formatNumber(incrementCount))
	control, err := runIncrements(ctx, func(_ context.Context, _ int, db *database) error {
		return incrementRow(db, noToken)
	})
	if err != nil {
		return Output{}, err
	}
	total, err := runIncrements(ctx, func(ctx context.Context, worker int, db *database) error {
		return env.getEngine(worker).Lock("counter").Do(ctx, func(_ context.Context, lease *engine.Lease) error {
			return incrementRow(db, lease.Token())
		})
	})
	return Output{
		Description: "100 workers read a number, add one and write it back, 100 times each, under one lock.",
		Control:     "the same increments without the lock.",
		Checks:      []Check{checkEqual("final value", incrementCount, total).withControl(control)},
	}, err
}

// runIncrements calls step incrementCount times across the workers, and returns the row's final
// value.
func runIncrements(ctx context.Context, step func(ctx context.Context, worker int, db *database) error) (int, error) {
	db := newDatabase(1, 0, 10*time.Microsecond)
	err := runParallel(ctx, counterWorkers, func(ctx context.Context, worker int) error {
		for range incrementCount / counterWorkers {
			if err := step(ctx, worker, db); err != nil {
				return err
			}
		}
		return nil
	})
	total, _ := db.read(1)
	return total, err
}

func incrementRow(db *database, token uint64) error {
	n, _ := db.read(1)
	return db.write(1, n+1, token)
}
