package engine

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tenon/tenon/internal/callback"
)

// JSON returns a codec that uses encoding/json. A number in a value of type any
// decodes as a float64, except that an integer beyond ±2^53 decodes as a
// [json.Number], which keeps its digits.
func JSON[T any]() Codec[T] {
	// json.Marshal does not retain its result and json.Unmarshal does not modify its input, so
	// neither needs a copy.
	return Codec[T]{
		marshal: func(v T) (encoded string, err error) {
			err = callback.Call(func() error {
				data, err := json.Marshal(v)
				encoded = unsafe.String(unsafe.SliceData(data), len(data))
				return err
			})
			return encoded, err
		},
		unmarshal: func(data string) (v T, err error) {
			err = callback.Call(func() error { return unmarshalJSON(data, &v) })
			return v, err
		},
	}
}

func unmarshalJSON(encoded string, target any) error {
	data := unsafe.Slice(unsafe.StringData(encoded), len(encoded))
	if hasLongDigitRun(encoded) {
		return jsonv2.Unmarshal(data, target, exactIntegerOptions)
	}
	return json.Unmarshal(data, target)
}

// maxExactDigits is the number of digits up to which every integer is below 2^53.
const maxExactDigits = 15

// hasLongDigitRun reports whether text has over maxExactDigits consecutive digits.
// It scans each window from the end, so it skips most bytes.
func hasLongDigitRun(text string) bool {
	for len(text) > maxExactDigits {
		i := maxExactDigits
		for i >= 0 && '0' <= text[i] && text[i] <= '9' {
			i--
		}
		if i < 0 {
			return true
		}
		text = text[i+1:]
	}
	return false
}

var exactIntegerOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(unmarshalNumber)))

// unmarshalNumber decodes a number into target, and leaves other values to the default.
func unmarshalNumber(decoder *jsontext.Decoder, target *any) error {
	if decoder.PeekKind() != jsontext.KindNumber {
		return errors.ErrUnsupported
	}
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	literal := string(value)
	if isLargeInteger(literal) {
		*target = json.Number(literal)
		return nil
	}
	*target, err = strconv.ParseFloat(literal, 64)
	return err
}

// isLargeInteger reports whether a JSON number is an integer beyond ±2^53. Beyond
// 64 bits it excludes the encodings of float64 values, which have no exponent
// below 1e21.
func isLargeInteger(literal string) bool {
	digits := strings.TrimPrefix(literal, "-")
	if strings.ContainsAny(digits, ".eE") {
		return false
	}
	if magnitude, err := strconv.ParseUint(digits, 10, 64); err == nil {
		return magnitude > 1<<53
	}
	rounded, _ := strconv.ParseFloat(digits, 64) // +Inf if out of range
	return rounded >= 1e21 || strconv.FormatFloat(rounded, 'f', -1, 64) != digits
}
