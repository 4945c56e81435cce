package demo

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func renderChart(c Chart) string {
	var b strings.Builder
	c.render(&b)
	return b.String()
}

func TestChart(t *testing.T) {
	const ms = time.Millisecond
	chart := newChart("Events", 2,
		eventSeries{"grouped", append(slices.Repeat([]time.Duration{2 * ms}, 32), slices.Repeat([]time.Duration{3 * ms}, 24)...)},
		eventSeries{"sparse", []time.Duration{12 * ms, 0}})
	assert.Equal(t, `
  Events (a column is 1ms)

  grouped           32 ┤  █▄
  peak 32              │  ██
                     0 └┬─────────┬─────────┬
  sparse            32 ┤
  peak 1               │▁           ▁
                     0 └┬─────────┬─────────┬
                        0s        0.01s     0.02s
`, renderChart(chart))
}

func TestChartCountsEveryEventWithin100Columns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		times := rapid.SliceOf(rapid.Map(rapid.Int64Range(0, int64(scenarioTimeout)), func(n int64) time.Duration {
			return time.Duration(n)
		})).Draw(t, "times")
		chart := newChart("Events", 3, eventSeries{"some", times})
		total := 0
		for _, n := range chart.Series[0].Counts {
			total += n
		}
		require.Len(t, times, total)
		for line := range strings.Lines(renderChart(chart)) {
			require.LessOrEqual(t, utf8.RuneCountInString(line), 100, line)
		}
	})
}
