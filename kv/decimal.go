package kv

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// Errors of [AddDecimals].
var (
	ErrNotDecimal = errors.New("the value is not a valid float")
	ErrInfinite   = errors.New("increment would produce NaN or Infinity")
	// ErrFirstNotDecimal wraps ErrNotDecimal, with the same text, if the first operand is invalid.
	ErrFirstNotDecimal = fmt.Errorf("%w", ErrNotDecimal)
)

// The precision and exponent range of an 80-bit float, and the maximum input length.
const (
	decimalBits        = 64
	decimalMaxExponent = 16384
	decimalMinExponent = -16444
	decimalMaxBytes    = 5 << 10
)

// AddDecimals adds two numbers such as "1.5" and "2e3" as 80-bit floats, and formats the sum with
// at most 17 decimal places. It uses integer arithmetic, so the result is the same on every
// platform.
func AddDecimals(a, b string) (string, error) {
	x, y := parseDecimal(a), parseDecimal(b)
	if x == nil {
		return "", ErrFirstNotDecimal
	}
	if y == nil {
		return "", ErrNotDecimal
	}
	if x.IsInf() || y.IsInf() || x.Add(x, y).MantExp(nil) > decimalMaxExponent {
		return "", ErrInfinite
	}
	sum := strings.TrimSuffix(strings.TrimRight(x.Text('f', 17), "0"), ".")
	if sum == "-0" {
		return "0", nil
	}
	return sum, nil
}

// parseDecimal returns nil if text is not a number or is out of range.
func parseDecimal(text string) *big.Float {
	_, exponent, _ := strings.Cut(strings.ToLower(text[:min(len(text), decimalMaxBytes)]), "e")
	if len(text) > decimalMaxBytes || len(exponent) > 6 || strings.ContainsAny(text, "pP") {
		return nil
	}
	f, _, err := big.ParseFloat(text, 10, decimalBits, big.ToNearestEven)
	if err != nil || f.MantExp(nil) > decimalMaxExponent || f.MantExp(nil) < decimalMinExponent {
		return nil
	}
	return f
}
