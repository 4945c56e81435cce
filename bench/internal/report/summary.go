package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Summary is the median and range of a set of measurements.
type Summary struct{ Median, Min, Max float64 }

func summarize(values []float64) (Summary, bool) {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	if n == 0 {
		return Summary{}, false
	}
	return Summary{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}, true
}

// FormatRatio formats s as a ratio with its range, such as "2.5x (2.1–2.6)".
func (s Summary) FormatRatio() string { return FormatNumber(s.Median) + "x" + s.formatRange() }

// String formats s as a median with its range, such as "25k (21k–26k)".
func (s Summary) String() string { return FormatNumber(s.Median) + s.formatRange() }

func (s Summary) formatRange() string {
	if low, high := FormatNumber(s.Min), FormatNumber(s.Max); low != high {
		return fmt.Sprintf(" (%s–%s)", low, high)
	}
	return ""
}

// RoundToDigits rounds value to the given number of significant digits.
func RoundToDigits(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // The output of FormatFloat always parses.
	return rounded
}

// FormatNumber formats value with three significant digits, and the suffix k for thousands or M for
// millions.
func FormatNumber(value float64) string {
	value, suffix := RoundToDigits(value, 3), ""
	switch size := math.Abs(value); {
	case size >= 1e6:
		value, suffix = value/1e6, "M"
	case size >= 1e3:
		value, suffix = value/1e3, "k"
	case size < 1 && size >= 0.1:
		value = RoundToDigits(value, 2)
	}
	return strconv.FormatFloat(RoundToDigits(value, 3), 'f', -1, 64) + suffix
}
