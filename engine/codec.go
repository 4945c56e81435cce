package engine

import (
	"fmt"

	"github.com/tenon/tenon/internal/callback"
	"github.com/tenon/tenon/internal/validate"
)

// A Codec encodes values of type T to bytes for storage, and decodes them. Create one with [JSON],
// [String], [Bytes] or [NewCodec]. Calls that use the zero Codec fail with [ErrInvalid].
type Codec[T any] struct {
	marshal   func(T) (string, error)
	unmarshal func(string) (T, error)
}

// NewCodec returns a codec that uses encode and decode, which must be safe for concurrent use.
// decode may retain its argument. If either returns an error or panics, the call fails with
// [ErrCodec].
func NewCodec[T any](encode func(T) ([]byte, error), decode func([]byte) (T, error)) Codec[T] {
	return Codec[T]{
		marshal: func(v T) (encoded string, err error) {
			err = callback.Call(func() error {
				data, err := encode(v)
				encoded = string(data)
				return err
			})
			return encoded, err
		},
		unmarshal: func(data string) (v T, err error) {
			err = callback.Call(func() (err error) {
				v, err = decode([]byte(data))
				return err
			})
			return v, err
		},
	}
}

// String returns a codec that stores strings unchanged, without copying.
func String() Codec[string] {
	identity := func(s string) (string, error) { return s, nil }
	return Codec[string]{identity, identity}
}

// Bytes returns a codec that stores a copy of a slice.
func Bytes() Codec[[]byte] {
	identity := func(b []byte) ([]byte, error) { return b, nil }
	return NewCodec(identity, identity)
}

func (c Codec[T]) encode(v T) (string, error) { return callCodecFunc(c.marshal, v) }
func (c Codec[T]) decode(s string) (T, error) { return callCodecFunc(c.unmarshal, s) }

var errNoCodec = validate.NewInvalidError("the codec is not set")

func (c Codec[T]) check() error {
	if c.unmarshal == nil {
		return errNoCodec
	}
	return nil
}

func callCodecFunc[From, To any](f func(From) (To, error), from From) (zero To, _ error) {
	if f == nil {
		return zero, errNoCodec
	}
	to, err := f(from)
	if err != nil {
		return zero, codecError(err)
	}
	return to, nil
}

func codecError(err error) error { return fmt.Errorf("%w: %w", ErrCodec, err) }
