// Package notation parses the numbers, sizes, durations and dates of the command line. It accepts
// the common notations, and rejects an ambiguous one with an error that names the cause. White
// space around a value is ignored.
package notation

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// decimal matches an unsigned decimal number, such as 12, 1.5, .5 or 1_000.
const decimal = `(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)`

var (
	integerPattern = regexp.MustCompile(`^([-+]?` + decimal + `)(e\+?\d{1,2})? ?([kmg]?)$`)
	prefixPattern  = regexp.MustCompile(`^[-+]?0[xob]`)
	ratioPattern   = regexp.MustCompile(`^(` + decimal + `(?:e[-+]?\d{1,2})?) ?(%|/ ?` + decimal + `)?$`)

	multipliers = map[string]int64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
)

// normalizeNumber trims text and converts it to lower case. It rejects a comma, which is a decimal
// point in some locales and a thousands separator in others.
func normalizeNumber(text string) (string, error) {
	if strings.Contains(text, ",") {
		return "", fmt.Errorf("%q has a comma, which is ambiguous; use a point for decimals, and no thousands separator", text)
	}
	return strings.ToLower(strings.TrimSpace(text)), nil
}

// scaleDecimal returns number times multiplier, with no rounding. number must
// match decimal, with an optional sign and exponent.
func scaleDecimal(number string, multiplier int64) *big.Rat {
	value, _ := new(big.Rat).SetString(strings.ReplaceAll(number, "_", ""))
	return value.Mul(value, big.NewRat(multiplier, 1))
}

// ParseInteger parses a decimal integer, ignoring leading zeros. It may have an exponent or a
// suffix k, M or G, as in 1e6 and 1.5M. Other bases need the prefix 0x, 0o or 0b.
func ParseInteger(text string) (*big.Int, error) {
	normalized, err := normalizeNumber(text)
	if err != nil {
		return nil, err
	}
	if prefixPattern.MatchString(normalized) {
		if value, ok := new(big.Int).SetString(normalized, 0); ok {
			return value, nil
		}
	}
	if match := integerPattern.FindStringSubmatch(normalized); match != nil {
		number, exponent, suffix := match[1], match[2], match[3]
		// 1.000 is a thousand in some locales, so a point needs a multiplier.
		if value := scaleDecimal(number+exponent, multipliers[suffix]); value.IsInt() && (exponent+suffix != "" || !strings.Contains(number, ".")) {
			return value.Num(), nil
		}
	}
	return nil, fmt.Errorf("%q is not an integer, such as 100, 10k or 1M", text)
}

// ParseRatio parses a number that is not negative, as 0.01, 1e-2, 1% or 1/100. All
// four give the same float64.
func ParseRatio(text string) (float64, error) {
	normalized, err := normalizeNumber(text)
	if err != nil {
		return 0, err
	}
	if match := ratioPattern.FindStringSubmatch(normalized); match != nil {
		divisor := big.NewRat(1, 1)
		if match[2] == "%" {
			divisor.SetInt64(100)
		} else if match[2] != "" {
			divisor = scaleDecimal(strings.TrimLeft(match[2], "/ "), 1)
		}
		if divisor.Sign() != 0 {
			value, _ := divisor.Quo(scaleDecimal(match[1], 1), divisor).Float64()
			return value, nil
		}
	}
	return 0, fmt.Errorf("%q is not a ratio, such as 0.01 or 1%%", text)
}

// ParseSize parses a positive number of bytes, such as 256MiB or 1.5G. The units
// without an i are powers of 1000.
func ParseSize(text string) (int64, error) {
	normalized, err := normalizeNumber(text) // humanize would drop a comma
	if err != nil {
		return 0, err
	}
	size, err := humanize.ParseBytes(normalized)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a positive size, such as 256MiB", text)
	}
	return int64(size), nil
}

// ParseBool parses true, yes, on or 1, or their opposites, in any letter case.
func ParseBool(text string) (bool, error) {
	switch normalized := strings.ToLower(strings.TrimSpace(text)); normalized {
	case "yes", "y", "on":
		return true, nil
	case "no", "n", "off":
		return false, nil
	default:
		if value, err := strconv.ParseBool(normalized); err == nil {
			return value, nil
		}
	}
	return false, fmt.Errorf("%q is not true or false", text)
}
