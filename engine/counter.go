package engine

import (
	"context"
	"errors"
	"strconv"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/kv"
)

// A Counter is a key whose value is a decimal integer. A missing key counts as zero. Reading or
// adding to any other value fails with [ErrWrongType], and overflowing int64 fails with
// [ErrTooLarge]. Updates preserve the key's TTL, which [Keys.Expire] sets.
type Counter struct {
	reader
	key machine.Key
}

// Counter returns the counter stored under key.
func (e *Engine) Counter(key string) Counter {
	return Counter{reader{engine: e}, machine.Key{Name: key}}
}

// Local returns a copy of c that allows stale reads; see [Keys.Local].
func (c Counter) Local() Counter {
	c.allowStale = true
	return c
}

// Get returns the counter's value.
func (c Counter) Get(ctx context.Context) (int64, error) {
	return c.parseCount(c.readLeased(ctx, machine.OpGet, c.key))
}

func (c Counter) parseCount(stored machine.Value, err error) (int64, error) {
	if err != nil || !stored.Found {
		return 0, err
	}
	n, err := kv.ParseCount(stored.Value)
	if stored.Type != kv.String {
		err = kv.ErrWrongType
	}
	return n, machine.WrapKeyError(c.key.Name, err)
}

// Set sets the counter to n.
func (c Counter) Set(ctx context.Context, n int64) error {
	return c.engine.callNoResult(ctx, machine.OpSet, c.newSet(n))
}

// SetIfAbsent sets the counter to n only if it does not exist, so every instance of a program may
// call it to initialize the counter. It reports whether it wrote.
func (c Counter) SetIfAbsent(ctx context.Context, n int64) (bool, error) {
	set := c.newSet(n)
	set.If.Kind = machine.IfAbsent
	return c.engine.callBool(ctx, machine.OpSet, set)
}

func (c Counter) newSet(n int64) machine.Set {
	return machine.Set{Key: c.key, Value: strconv.FormatInt(n, 10), KeepTTL: true}
}

// Add adds n, which may be negative, and returns the new value.
func (c Counter) Add(ctx context.Context, n int64) (int64, error) {
	sum, err := c.engine.call(ctx, machine.OpAdd, machine.Add{Key: c.key, Amount: n})
	return int64(sum), err
}

// Subtract subtracts n if the counter is at least n, and returns the new value. Otherwise it
// changes nothing and returns false.
func (c Counter) Subtract(ctx context.Context, n int64) (remaining int64, ok bool, err error) {
	result, err := c.engine.call(ctx, machine.OpAdd, machine.Add{Key: c.key, Amount: n, Subtract: true})
	if errors.Is(err, ErrRefused) {
		return 0, false, nil
	}
	return int64(result), err == nil, err
}

// TxCounter is a [Counter] within a transaction.
type TxCounter struct {
	counter Counter
	tx      *Tx
}

// In returns a handle that adds the counter's operations to tx.
func (c Counter) In(tx *Tx) TxCounter { return TxCounter{c, tx.checkEngine(c.engine)} }

// Get reads the counter immediately; see [TxKeys.Get]. Concurrent transactions that read and update
// one counter conflict, while those that only call Add or Subtract do not.
func (c TxCounter) Get(ctx context.Context) (int64, error) {
	return c.counter.parseCount(c.tx.readAndGuard(ctx, c.counter.key, machine.OpGet, c.counter.key))
}

// Set adds a step that sets the counter to n.
func (c TxCounter) Set(n int64) {
	c.tx.markWritten(c.counter.key).addStep(machine.OpSet, c.counter.newSet(n))
}

// Add adds a step that adds n. Its result is the new value.
func (c TxCounter) Add(n int64) Result[int64] { return c.add(machine.Add{Amount: n}) }

// Subtract adds a step that subtracts n. Its result is the new value. If the counter is less than
// n, the transaction fails with [ErrRefused].
func (c TxCounter) Subtract(n int64) Result[int64] {
	return c.add(machine.Add{Amount: n, Subtract: true})
}

func (c TxCounter) add(a machine.Add) Result[int64] {
	a.Key = c.counter.key
	return c.tx.markWritten(a.Key).addIntStep(machine.OpAdd, a)
}
