package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenon/tenon/engine"
)

func runFencing(ctx context.Context, env *environment) (Output, error) {
	lease := env.scaleDelay(3 * time.Second)
	env.logProgress("a holder stalls past its lease of %v", lease)
	actual, err := stallWithLock(ctx, env, lease)
	if err != nil {
		return Output{}, err
	}
	control, err := stallWithKey(ctx, env, lease)
	return Output{
		Description: fmt.Sprintf("A holder stalls past its %v lease and another takes the lock. Then the first resumes.", lease),
		Control:     "a lock made of a key that expires, with no token.",
		Checks:      actual.buildChecks(control),
	}, err
}

func stallWithLock(ctx context.Context, env *environment, lease time.Duration) (stallResult, error) {
	const name, key = "fencing/lock", "fencing/value"
	db := newDatabase(1, 0, time.Millisecond)
	// A holder that has detected the loss of its lease sends nothing. This one checks its lease
	// before it stalls, so that only the database and the cluster can reject its write.
	prepare := func(e *engine.Engine, heldLease *engine.Lease, value int) (write func() error) {
		tx := e.Begin()
		heldLease.In(tx).Fence()
		e.Counter(key).In(tx).Set(int64(value))
		return func() error {
			return errors.Join(tx.Commit(ctx), db.write(1, value, heldLease.Token()))
		}
	}

	first, err := env.getEngine(0).Lock(name).WithLease(lease).Acquire(ctx)
	if err != nil {
		return stallResult{}, err
	}
	lateWrite := prepare(env.getEngine(0), first, staleValue)
	if first.Context().Err() != nil {
		env.logProgress("the lease expired before its holder was ready; retrying with %v", 2*lease)
		return stallWithLock(ctx, env, 2*lease)
	}
	second, err := env.getEngine(1).Lock(name).Acquire(ctx) // blocks until the first lease expires
	if err != nil {
		return stallResult{}, err
	}
	if err := prepare(env.getEngine(1), second, freshValue)(); err != nil {
		return stallResult{}, err
	}

	// The first holder resumes, unaware that its lease has expired.
	lateWriteErr := lateWrite()
	if err := first.Release(); err != nil && !errors.Is(err, engine.ErrNotHeld) {
		return stallResult{}, err
	}

	// The second holder must still hold the lock, until its engine closes.
	_, lockReleased, err := env.getEngine(2).Lock(name).TryAcquire(ctx)
	if err != nil {
		return stallResult{}, err
	}
	result, err := readStallResult(ctx, db, env.getEngine(2).Counter(key), lockReleased)
	result.rowRejected, result.keyRejected = errors.Is(lateWriteErr, errStaleToken), errors.Is(lateWriteErr, engine.ErrNotHeld)
	return result, err
}

func stallWithKey(ctx context.Context, env *environment, lease time.Duration) (stallResult, error) {
	const name, key = "fencing/control/lock", "fencing/control/value"
	db := newDatabase(1, 0, time.Millisecond)
	locks := func(holder int) engine.Keys[string] { return engine.NewKeys(env.getEngine(holder), engine.String()) }
	acquire := func(holder int, ttl time.Duration) error {
		for {
			if taken, err := locks(holder).SetIfAbsent(ctx, name, "taken", ttl); taken || err != nil {
				return err
			}
			if err := sleepContext(ctx, lease/10); err != nil {
				return err
			}
		}
	}
	write := func(holder, value int) error {
		return errors.Join(db.write(1, value, noToken), env.getEngine(holder).Counter(key).Set(ctx, int64(value)))
	}

	if err := errors.Join(acquire(0, lease), acquire(1, engine.Forever), write(1, freshValue), write(0, staleValue)); err != nil {
		return stallResult{}, err
	}
	if _, err := locks(0).Delete(ctx, name); err != nil {
		return stallResult{}, err
	}
	lockReleased, err := locks(2).SetIfAbsent(ctx, name, "taken", lease)
	if err != nil {
		return stallResult{}, err
	}
	return readStallResult(ctx, db, env.getEngine(2).Counter(key), lockReleased)
}

// A stallResult records the effects of the first holder's late write and release.
type stallResult struct{ rowRejected, keyRejected, rowOverwritten, keyOverwritten, lockReleased bool }

func readStallResult(ctx context.Context, db *database, key engine.Counter, lockReleased bool) (stallResult, error) {
	row, _ := db.read(1)
	value, err := key.Get(ctx)
	return stallResult{rowOverwritten: row != freshValue, keyOverwritten: value != freshValue, lockReleased: lockReleased}, err
}

func (r stallResult) buildChecks(control stallResult) []Check {
	return []Check{
		checkEqual("late writes rejected by the database (stale token)", 1, boolToInt(r.rowRejected)).withControl(boolToInt(control.rowRejected)),
		checkEqual("late writes rejected by the cluster (expired lease)", 1, boolToInt(r.keyRejected)).withControl(boolToInt(control.keyRejected)),
		checkEqual("database rows that its late write overwrote", 0, boolToInt(r.rowOverwritten)).withControl(boolToInt(control.rowOverwritten)),
		checkEqual("Tenon keys that its late write overwrote", 0, boolToInt(r.keyOverwritten)).withControl(boolToInt(control.keyOverwritten)),
		checkEqual("locks that its late release freed", 0, boolToInt(r.lockReleased)).withControl(boolToInt(control.lockReleased)),
	}
}
