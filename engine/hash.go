package engine

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/validate"
)

// A Hash is a key that maps fields to values of type T. Each field has its own TTL. The hash exists
// while it has at least one field. [Keys.Delete] and [Keys.Expire] apply to the whole hash. If the
// key holds another type, calls fail with [ErrWrongType].
type Hash[T any] struct {
	keys Keys[T]
	key  machine.Key
}

// NewHash returns the hash stored under key.
func NewHash[T any](e *Engine, key string, codec Codec[T]) Hash[T] {
	return Hash[T]{NewKeys(e, codec), machine.Key{Name: key}}
}

// Local returns a copy of h that allows stale reads; see [Keys.Local].
func (h Hash[T]) Local() Hash[T] {
	h.keys = h.keys.Local()
	return h
}

func (h Hash[T]) makeFieldKey(name string) machine.Field {
	return machine.Field{Key: h.key, Field: name}
}

// Get returns the value of field, or false if it does not exist.
func (h Hash[T]) Get(ctx context.Context, field string) (T, bool, error) {
	stored, err := h.keys.readLeased(ctx, machine.OpFieldGet, h.makeFieldKey(field))
	return h.keys.decode(h.key.Name, stored, err)
}

// Exists reports whether field exists.
func (h Hash[T]) Exists(ctx context.Context, field string) (bool, error) {
	stored, err := h.keys.readLeased(ctx, machine.OpFieldGet, h.makeFieldKey(field))
	return err == nil && stored.Found, err
}

// TTL returns the remaining time to live of field, or [Forever]. It returns false if the field does
// not exist.
func (h Hash[T]) TTL(ctx context.Context, field string) (time.Duration, bool, error) {
	return decodeTTL(h.keys.read(ctx, machine.OpFieldGet, h.makeFieldKey(field)))
}

// Len returns the number of fields.
func (h Hash[T]) Len(ctx context.Context) (int, error) {
	n, err := h.keys.read(ctx, machine.OpFieldCount, h.key)
	return int(n), err
}

// Set sets field to value. It expires after ttl, unless ttl is [Forever].
func (h Hash[T]) Set(ctx context.Context, field string, value T, ttl time.Duration) error {
	set, err := h.newFieldSet(field, value, ttl)
	if err != nil {
		return err
	}
	return h.keys.engine.callNoResult(ctx, machine.OpFieldSet, set)
}

// SetIfAbsent is [Hash.Set] only if field does not exist. It reports whether it wrote.
func (h Hash[T]) SetIfAbsent(ctx context.Context, field string, value T, ttl time.Duration) (bool, error) {
	set, err := h.newFieldSet(field, value, ttl)
	if set.IfAbsent = true; err != nil {
		return false, err
	}
	return h.keys.engine.callBool(ctx, machine.OpFieldSet, set)
}

func (h Hash[T]) newFieldSet(field string, value T, ttl time.Duration) (machine.FieldSet, error) {
	encoded, err := h.keys.codec.encode(value)
	ttl, ttlErr := encodeTTL(ttl)
	return machine.FieldSet{Field: h.makeFieldKey(field), Value: encoded, TTL: ttl}, cmp.Or(err, ttlErr)
}

// Add adds n to field and returns the new value, as [Counter.Add] does for a key. The field must be
// missing or hold a decimal integer, which is how the [JSON] codec encodes integer types.
func (h Hash[T]) Add(ctx context.Context, field string, n int64) (int64, error) {
	sum, err := h.keys.engine.call(ctx, machine.OpFieldAdd, machine.FieldAdd{Field: h.makeFieldKey(field), Amount: n})
	return int64(sum), err
}

// Delete removes a field, and reports whether it existed.
func (h Hash[T]) Delete(ctx context.Context, field string) (bool, error) {
	return h.keys.engine.callBool(ctx, machine.OpFieldDelete, h.makeFieldKey(field))
}

// Expire sets the time to live of field to ttl, which may be [Forever]. It reports whether the
// field exists.
func (h Hash[T]) Expire(ctx context.Context, field string, ttl time.Duration) (bool, error) {
	ttl, err := encodeTTL(ttl)
	if err != nil {
		return false, err
	}
	return h.keys.engine.callBool(ctx, machine.OpFieldExpire, machine.FieldExpire{Field: h.makeFieldKey(field), TTL: ttl})
}

// All returns a consistent snapshot of all fields. It fails with [ErrTooLarge] if the hash exceeds
// [MaxRequest] bytes; [Hash.Fields] reads a hash of any size.
func (h Hash[T]) All(ctx context.Context) (map[string]T, error) {
	page, err := h.keys.read(ctx, machine.OpFields, machine.PageArgs{DB: h.key.DB, Name: h.key.Name})
	if err = cmp.Or(validate.CheckName("key", h.key.Name), err); err != nil {
		return nil, err
	}
	all := make(map[string]T, len(page.Items))
	for _, item := range page.Items {
		if all[item.Name], err = h.decode(item); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// A Field is one field of a hash.
type Field[T any] struct {
	Name  string
	Value T
}

// Fields yields the fields in name order. It is paginated like [Keys.List]. The sequence ends after
// yielding an error.
func (h Hash[T]) Fields(ctx context.Context) iter.Seq2[Field[T], error] {
	return func(yield func(Field[T], error) bool) {
		if err := validate.CheckName("key", h.key.Name); err != nil {
			yield(Field[T]{}, err)
			return
		}
		scanItems(ctx, h.keys.reader, machine.OpFields, h.key)(func(item machine.Item, err error) bool {
			f := Field[T]{Name: item.Name}
			if err == nil {
				f.Value, err = h.decode(item)
			}
			return yield(f, err) && err == nil
		})
	}
}

func (h Hash[T]) decode(item machine.Item) (T, error) {
	value, err := h.keys.codec.decode(item.Value)
	if err != nil {
		err = fmt.Errorf("key %q, field %q: %w", h.key.Name, item.Name, err)
	}
	return value, err
}

// TxHash is a [Hash] within a transaction.
type TxHash[T any] struct {
	hash Hash[T]
	tx   *Tx
}

// In returns a handle that adds the hash's operations to tx.
func (h Hash[T]) In(tx *Tx) TxHash[T] { return TxHash[T]{h, tx.checkEngine(h.keys.engine)} }

// Get reads field immediately; see [TxKeys.Get]. A later change to any field of the hash is a
// conflict.
func (h TxHash[T]) Get(ctx context.Context, field string) (T, bool, error) {
	stored, err := h.tx.readAndGuard(ctx, h.hash.key, machine.OpFieldGet, h.hash.makeFieldKey(field))
	return h.hash.keys.decode(h.hash.key.Name, stored, err)
}

// Set adds a [Hash.Set] step.
func (h TxHash[T]) Set(field string, value T, ttl time.Duration) {
	set, err := h.hash.newFieldSet(field, value, ttl)
	h.tx.err = cmp.Or(h.tx.err, err)
	h.tx.markWritten(h.hash.key).addStep(machine.OpFieldSet, set)
}

// Add adds a [Hash.Add] step.
func (h TxHash[T]) Add(field string, n int64) Result[int64] {
	return h.tx.markWritten(h.hash.key).addIntStep(machine.OpFieldAdd, machine.FieldAdd{Field: h.hash.makeFieldKey(field), Amount: n})
}

// Delete adds a step that removes field. Its result is whether the field existed.
func (h TxHash[T]) Delete(field string) Result[bool] {
	return h.tx.markWritten(h.hash.key).addBoolStep(machine.OpFieldDelete, h.hash.makeFieldKey(field))
}
