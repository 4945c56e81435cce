package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
	"github.com/tenon/tenon/internal/validate"
)

// A Tx is a transaction: a list of steps, on any primitives, that are applied atomically. Add steps
// through a handle's In method. They are buffered until [Tx.Commit], and each sees the effects of
// the earlier ones. A Tx can be committed once, and is not safe for concurrent use.
//
// Concurrency control is optimistic. A transaction that reads keys commits only if they have not
// changed since. One without reads never conflicts, even on hot keys.
type Tx struct {
	engine       *Engine
	err          error // the first error while building the transaction
	insideUpdate bool  // Update's function is running

	mayJoinBatch  bool             // see updateBatcher
	startsWithGet bool             // its first access to a key was OpGet
	membership    *batchMembership // nil unless it has received a batchOffer

	steps        []machine.Call
	accessedKeys keyAccessSet
	guards       []machine.Call   // version checks of the keys that were read
	releases     []*Lease         // leases to release on commit
	acks         []*responseState // of the worker deliveries that the commit acknowledges

	cacheWrites []cacheWrite // to invalidate if the commit gets no reply

	readCount   int
	committed   bool
	refusedStep int // 1-based number of the step whose condition failed, or 0

	// Inline storage, which avoids allocations in a typical transaction.
	inlineSteps  [4]machine.Call
	inlineGuards [1]machine.Call
}

// Begin starts a transaction. An uncommitted transaction needs no rollback.
func (e *Engine) Begin() *Tx {
	tx := &Tx{engine: e}
	tx.steps, tx.guards = tx.inlineSteps[:0], tx.inlineGuards[:0]
	return tx
}

// Commit applies the transaction. If a step's condition is false, it fails with [ErrRefused], and
// [Step.Refused] identifies the step. If a key that was read has changed, it fails with
// [ErrConflict]. In both cases no step is applied.
func (tx *Tx) Commit(ctx context.Context) error {
	if tx.insideUpdate {
		tx.err = cmp.Or(tx.err, validate.NewInvalidError("the function passed to Update must not call Commit"))
	}
	if tx.err != nil {
		return tx.err
	}
	tx.err = errTxUsed
	if len(tx.steps)+len(tx.guards) == 0 {
		return nil
	}
	releaseModes := tx.beginReleases()
	for _, ack := range tx.acks {
		ack.begin()
	}
	guardsAndSteps := slices.Insert(tx.steps, 0, tx.guards...)
	tx.steps = guardsAndSteps[len(tx.guards):] // Insert may have moved them in place
	outcome, err := tx.execute(ctx, machine.Atomic, guardsAndSteps)
	tx.committed = err == nil && outcome.RefusedStep == 0
	tx.refusedStep = max(outcome.RefusedStep-len(tx.guards), 0)
	tx.endReleases(releaseModes, err)
	tx.invalidateOnNoReply(err)
	for _, ack := range tx.acks {
		ack.end(tx.committed)
	}
	if err == nil && !tx.committed {
		return ErrRefused
	}
	return err
}

var errTxUsed = validate.NewInvalidError("Commit was already called on the transaction")

// execute sends steps, which start with the guards, and stores each step's result in it.
func (tx *Tx) execute(ctx context.Context, mode machine.CommitMode, steps []machine.Call) (machine.CommitResult, error) {
	outcome, err := tx.engine.call(ctx, machine.OpCommit, machine.Commit{Mode: mode, Steps: steps})
	if err == nil && outcome.RefusedStep == 0 {
		err = outcome.DecodeStepResults(steps)
	}
	return outcome, err
}

// readAndGuard applies the read op to key, or to one of its fields, and adds a guard for key.
func (tx *Tx) readAndGuard[A any](ctx context.Context, key machine.Key, op *machine.Op[A, machine.Value], args A) (machine.Value, error) {
	if tx.err != nil {
		return machine.Value{}, tx.err
	}
	tx.declineBatch() // a transaction with a second read is not batchable
	access := tx.accessedKeys.get(key)
	if access == keyWritten { // the guard needs the key's version before the steps
		stored, err := reader{engine: tx.engine}.read(ctx, machine.OpGet, key)
		if err != nil {
			return stored, err
		}
		tx.addGuard(key, stored)
	}
	if access&keyWritten != 0 {
		get := op.Bind(args)
		err := tx.dryRun(ctx, get)
		return get.Result, err
	}
	stored, err := tx.readStored(ctx, key, op, args)
	if err == nil {
		tx.addGuard(key, stored)
	}
	return stored, err
}

// readStored applies the read op to key, which no step of the transaction writes.
func (tx *Tx) readStored[A any](ctx context.Context, key machine.Key, op *machine.Op[A, machine.Value], args A) (machine.Value, error) {
	if len(tx.steps)+tx.readCount == 0 && tx.membership == nil {
		if tx.startsWithGet = op.Code() == machine.OpGet.Code(); tx.startsWithGet && tx.mayJoinBatch {
			if b := tx.engine.updateBatchers.get(key); b != nil {
				return tx.getThroughBatcher(ctx, b, key)
			}
		}
	}
	return reader{engine: tx.engine}.read(ctx, op, args)
}

// addGuard adds a check that key still has stored.Version at commit time. Only the first read of a
// key adds one: if a later read sees another version, that check fails.
func (tx *Tx) addGuard(key machine.Key, stored machine.Value) {
	tx.readCount++
	if tx.accessedKeys.add(key, keyRead)&keyRead != 0 {
		return
	}
	unchanged := machine.Condition{Kind: machine.IfUnchanged, Version: stored.Version}
	tx.guards = append(tx.guards, machine.OpRequire.Bind(machine.Require{Key: key, If: unchanged}))
}

// dryRun evaluates the read get after the steps so far, without applying them.
func (tx *Tx) dryRun(ctx context.Context, get machine.Call) error {
	outcome, err := tx.execute(ctx, machine.DryRun, slices.Concat(tx.guards, tx.steps, []machine.Call{get}))
	switch {
	case errors.Is(err, ErrConflict):
		tx.err = err
	case errors.Is(err, ErrUnknown): // a dry run has no effects
		err = session.NewNotAppliedError(cmp.Or(ctx.Err(), context.Cause(tx.engine.client.Context()), validate.ErrSessionEnded))
	case err == nil && outcome.RefusedStep != 0:
		err = ErrRefused
	}
	return err
}

func (tx *Tx) checkEngine(e *Engine) *Tx {
	if e != tx.engine {
		tx.err = cmp.Or(tx.err, validate.NewInvalidError("the handle and the transaction belong to different engines"))
	}
	return tx
}

func (tx *Tx) markWritten(key machine.Key) *Tx {
	tx.accessedKeys.add(key, keyWritten)
	return tx
}

// addStep appends a step, and returns it with a pointer to its future result.
func (tx *Tx) addStep[A, R any](op *machine.Op[A, R], args A) (Step, *R) {
	call := op.Bind(args)
	tx.steps = append(tx.steps, call)
	return Step{tx, len(tx.steps)}, &call.Result
}

func (tx *Tx) addBoolStep[A any](op *machine.Op[A, machine.Bool], args A) Result[bool] {
	step, result := tx.addStep(op, args)
	return Result[bool]{step, (*bool)(result)}
}

func (tx *Tx) addIntStep[A any](op *machine.Op[A, machine.Int], args A) Result[int64] {
	step, n := tx.addStep(op, args)
	return Result[int64]{step, (*int64)(n)}
}

// A Step is one step of a transaction.
type Step struct {
	tx     *Tx
	number int
}

// Refused reports whether this step's condition caused the commit to fail with [ErrRefused].
func (s Step) Refused() bool { return s.tx.refusedStep == s.number }

// A Result is a [Step] that produces a value.
type Result[T any] struct {
	Step
	value *T
}

// Value returns the step's result, or the zero value if the transaction has not committed.
func (r Result[T]) Value() (value T) {
	if r.tx.committed {
		value = *r.value
	}
	return value
}
