package demo

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	chartColumns   = 70 // the maximum; with margins, a chart is then no wider than a table
	columnsPerTick = 10 // on the time axis
	nameWidth      = 14
)

// A Chart counts events over time, in series that share both axes.
type Chart struct {
	Title  string   `json:"title"`
	StepMS int64    `json:"step_ms"` // the bucket width; the first bucket starts at 0
	Series []Series `json:"series"`

	height int // of each series, in lines
}

// A Series is one histogram of a chart.
type Series struct {
	Name   string `json:"name"`
	Counts []int  `json:"counts"`
}

// An eventSeries holds the times of events, in any order.
type eventSeries struct {
	name  string
	times []time.Duration
}

// newChart builds a histogram of each series, with the smallest round bucket width at which all
// events fit in chartColumns.
func newChart(title string, height int, series ...eventSeries) Chart {
	var last time.Duration
	for _, t := range series {
		last = max(last, slices.Max(append([]time.Duration{0}, t.times...)))
	}
	step := roundUpStep(last / chartColumns)
	columns := (int(last/step)/columnsPerTick + 1) * columnsPerTick
	chart := Chart{Title: title, StepMS: step.Milliseconds(), height: height}
	for _, t := range series {
		counts := make([]int, columns)
		for _, at := range t.times {
			counts[at/step]++
		}
		chart.Series = append(chart.Series, Series{t.name, counts})
	}
	return chart
}

// roundUpStep returns the smallest duration above lowerBound that is 1, 2, 4 or 5 ms times a power
// of ten.
func roundUpStep(lowerBound time.Duration) time.Duration {
	for unit := time.Millisecond; ; unit *= 10 {
		for _, step := range []time.Duration{unit, 2 * unit, 4 * unit, 5 * unit} {
			if step > lowerBound {
				return step
			}
		}
	}
}

func (c Chart) render(b *strings.Builder) {
	step, maxCount := time.Duration(c.StepMS)*time.Millisecond, 1
	for _, s := range c.Series {
		maxCount = max(maxCount, slices.Max(s.Counts))
	}
	writeLine := func(name, scale, content string) {
		b.WriteString(strings.TrimRight(fmt.Sprintf("  %-*s%6s %s", nameWidth, name, scale, content), " ") + "\n")
	}
	fmt.Fprintf(b, "\n  %s (a column is %v)\n\n", c.Title, step)
	ticks := len(c.Series[0].Counts) / columnsPerTick
	for _, s := range c.Series {
		names := []string{s.Name, "peak " + formatNumber(slices.Max(s.Counts))}
		writeLine(names[0], formatNumber(maxCount), "┤"+s.formatBars(c.height-1, c.height, maxCount))
		writeLine(names[1], "", "│"+s.formatBars(c.height-2, c.height, maxCount))
		for level := c.height - 3; level >= 0; level-- {
			writeLine("", "", "│"+s.formatBars(level, c.height, maxCount))
		}
		writeLine("", "0", "└"+strings.Repeat("┬"+strings.Repeat("─", columnsPerTick-1), ticks)+"┬")
	}
	var times strings.Builder
	for tick := range ticks + 1 {
		fmt.Fprintf(&times, "%-*s", columnsPerTick, fmt.Sprintf("%.4gs", (step*columnsPerTick*time.Duration(tick)).Seconds()))
	}
	writeLine("", "", " "+times.String())
}

// formatBars renders row level of the histogram, where 0 is the bottom row. Heights are rounded up,
// so that every nonzero count is visible.
func (s Series) formatBars(level, height, maxCount int) string {
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	var line []rune
	for _, n := range s.Counts {
		eighths := (n*height*8 + maxCount - 1) / maxCount
		line = append(line, blocks[min(max(eighths-8*level, 0), 8)])
	}
	return string(line)
}
