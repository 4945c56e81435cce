package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/tenon/tenon/internal/cli/notation"
)

// getMappers returns the decoders of every flag and argument type. Two struct tags restrict a
// number: positive rejects values <= 0, and nonnegative rejects values < 0. A negative duration is
// always rejected.
func getMappers() []kong.Option {
	return []kong.Option{
		kong.KindMapper(reflect.String, newMapper("string", decodeString)),
		kong.KindMapper(reflect.Bool, boolMapper{newMapper("bool", ignoreField(notation.ParseBool))}),
		kong.KindMapper(reflect.Int, newMapper("integer", decodeInteger[int])),
		kong.KindMapper(reflect.Int64, newMapper("integer", decodeInteger[int64])),
		kong.KindMapper(reflect.Uint, newMapper("integer", decodeInteger[uint])),
		kong.KindMapper(reflect.Uint64, newMapper("integer", decodeInteger[uint64])),
		kong.KindMapper(reflect.Float64, newMapper("ratio", decodeRatio)),
		kong.TypeMapper(reflect.TypeFor[byteSize](), newMapper("size", ignoreField(notation.ParseSize))),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), newMapper("duration", decodeDuration)),
		kong.TypeMapper(reflect.TypeFor[time.Time](), newMapper("date", decodeTime)),
		kong.TypeMapper(reflect.TypeFor[slog.Level](), newMapper("level", decodeLogLevel)),
		kong.TypeMapper(reflect.TypeFor[address](), newMapper("address", decodeAddress)),
		kong.TypeMapper(reflect.TypeFor[addressList](), kong.MapperFunc(appendAddresses)),
	}
}

// newMapper adapts decode to a target of any type that T converts to.
func newMapper[T any](description string, decode func(text string, field *kong.Value) (T, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		text, err := popValue(ctx, description)
		if err != nil {
			return err
		}
		value, err := decode(text, ctx.Value)
		if err == nil {
			target.Set(reflect.ValueOf(value).Convert(target.Type()))
		}
		return err
	}
}

func ignoreField[T any](parse func(string) (T, error)) func(string, *kong.Value) (T, error) {
	return func(text string, _ *kong.Value) (T, error) { return parse(text) }
}

// popValue returns the next token's text. It preserves invalid UTF-8, which kong's own decoders
// would replace.
func popValue(ctx *kong.DecodeContext, description string) (string, error) {
	token, err := ctx.Scan.PopValue(description)
	return strings.TrimPrefix(token.String(), valueMarker), err
}

func decodeString(text string, field *kong.Value) (string, error) {
	if field.Enum != "" {
		return strings.ToLower(strings.TrimSpace(text)), nil
	}
	return text, nil
}

// A boolMapper decodes a flag whose value is optional.
type boolMapper struct{ decodeValue kong.MapperFunc }

func (boolMapper) IsBool() bool { return true }

func (m boolMapper) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	if ctx.Scan.Peek().Type == kong.FlagValueToken {
		return m.decodeValue(ctx, target)
	}
	target.SetBool(true)
	return nil
}

// checkSign applies the tags positive and nonnegative to a value with the given sign.
func checkSign(text string, sign int, field *kong.Value) error {
	switch {
	case sign <= 0 && field.Tag.Has("positive"):
		return fmt.Errorf("must be positive, not %q", text)
	case sign < 0 && field.Tag.Has("nonnegative"):
		return fmt.Errorf("must not be negative, but is %q", text)
	}
	return nil
}

func decodeInteger[T int | int64 | uint | uint64](text string, field *kong.Value) (T, error) {
	exact, err := notation.ParseInteger(text)
	if err != nil {
		return 0, err
	}
	value := T(exact.Int64())
	if exact.IsUint64() {
		value = T(exact.Uint64())
	}
	if err := checkSign(text, exact.Sign(), field); err != nil {
		return 0, err
	}
	if fmt.Sprint(value) != exact.String() {
		return 0, fmt.Errorf("%q is outside the range of %T", text, value)
	}
	return value, nil
}

func decodeRatio(text string, _ *kong.Value) (float64, error) {
	ratio, err := notation.ParseRatio(text)
	if err == nil && (ratio <= 0 || ratio >= 1) {
		err = fmt.Errorf("%q is not between 0 and 1; for one percent, give 1%% or 0.01", text)
	}
	return ratio, err
}

func decodeDuration(text string, field *kong.Value) (time.Duration, error) {
	duration, err := notation.ParseDuration(text)
	switch {
	case err != nil:
		return 0, err
	case duration < 0:
		return 0, fmt.Errorf("the duration %q is negative", text)
	}
	return duration, checkSign(text, cmp.Compare(duration, 0), field)
}

func decodeTime(text string, _ *kong.Value) (time.Time, error) {
	return notation.ParseTime(text, time.Local)
}

func decodeLogLevel(text string, _ *kong.Value) (level slog.Level, err error) {
	name := strings.Replace(strings.ToLower(strings.TrimSpace(text)), "warning", "warn", 1)
	if level.UnmarshalText([]byte(name)) != nil {
		return 0, fmt.Errorf("%q is not one of debug, info, warn and error", text)
	}
	return level, nil
}

// A byteSize is a positive number of bytes.
type byteSize int64

// An address is a HOST:PORT, or is empty.
type address string

func decodeAddress(text string, _ *kong.Value) (string, error) { return strings.TrimSpace(text), nil }

// An addressList is a flag of addresses or host names, separated by commas or white space. Repeated
// flags are concatenated.
type addressList []string

func appendAddresses(ctx *kong.DecodeContext, target reflect.Value) error {
	text, err := popValue(ctx, "address")
	list := target.Addr().Interface().(*addressList)
	*list = append(*list, strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
	return err
}
