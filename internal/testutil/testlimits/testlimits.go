// Package testlimits reads the manual's table of limits, so that tests take their
// numbers from it and it cannot drift from the code.
package testlimits

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Limit is a row of the table. It is a plain value.
type Limit struct {
	LastAllowed, FirstRejected int64  // the last allowed value, and the first rejected value
	Outcome                    string // the documented result for FirstRejected
}

// unitScales converts each unit to bytes or nanoseconds.
var unitScales = map[string]float64{
	"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30,
	"ms": float64(time.Millisecond), "s": float64(time.Second), "years": float64(365 * 24 * time.Hour),
}

// RateScale is the fixed-point scale of fractional limits: it represents a rate of 1.
const RateScale = 1e18

// Read returns the rows of scope, keyed by limit name, with the prefix "least: " for a lower limit.
// The root parameter is the path of the module's root directory.
func Read(t testing.TB, root, scope string) map[string]Limit {
	page, err := os.ReadFile(filepath.Join(root, "docs", "reference.md"))
	require.NoError(t, err)
	rows := map[string]Limit{}
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		if len(cells) != 4 || cells[0] != scope {
			continue
		}
		amount, isLowerLimit := strings.CutPrefix(cells[2], "at least ")
		if value := parseAmount(t, amount); isLowerLimit {
			rows["least: "+cells[1]] = Limit{value, value - 1, cells[3]}
		} else {
			rows[cells[1]] = Limit{value, value + 1, cells[3]}
		}
	}
	return rows
}

// ForEach calls visit for each row of scope in name order, with its probe. The test fails unless rows
// and probes match one to one.
func ForEach[P any](t testing.TB, root, scope string, probes map[string]P, visit func(name string, limit Limit, probe P)) {
	rows, probeNames := Read(t, root, scope), slices.Sorted(maps.Keys(probes))
	require.Equal(t, slices.Sorted(maps.Keys(rows)), probeNames, "the rows and the probes differ")
	for _, name := range probeNames {
		visit(name, rows[name], probes[name])
	}
}

func parseAmount(t testing.TB, amount string) int64 {
	number, unit, _ := strings.Cut(strings.ReplaceAll(amount, ",", ""), " ")
	require.Contains(t, unitScales, unit)
	exponent, isPowerOfTwo := strings.CutPrefix(number, "2^")
	n, err := strconv.ParseFloat(exponent, 64)
	require.NoError(t, err)
	switch {
	case isPowerOfTwo:
		return 1 << int(n)
	case n < 1:
		return int64(math.Round(n * RateScale))
	}
	return int64(n) * int64(unitScales[unit])
}
