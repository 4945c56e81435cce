package report

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// A Chart plots ratios on a logarithmic axis.
type Chart struct {
	Caption string
	Rows    []ChartRow
}

// A ChartRow holds ratios, drawn from top to bottom, and their minimum target.
type ChartRow struct {
	Label  string
	Target float64
	Ratios []Summary
}

// Layout dimensions, in pixels.
const (
	chartWidth = 720
	plotRight  = chartWidth - 24
	plotTop    = 34
	rowHeight  = 26
	charWidth  = 6.4 // mean width of a character
)

// The chart paints its own background, in case the page ignores the reader's color scheme.
const chartStyle = `svg{--background:#fff;--foreground:#1f2328;--grid:#d8dee4;--met:#0969da;--miss:#bc4c00;font:12px sans-serif}
@media(prefers-color-scheme:dark){svg{--background:#0d1117;--foreground:#e6edf3;--grid:#30363d;--met:#58a6ff;--miss:#f0883e}}
rect{fill:var(--background)}text{fill:var(--foreground)}.grid{stroke:var(--grid)}.target{stroke:var(--foreground);stroke-width:2}
.met{stroke:var(--met);fill:var(--met)}.miss{stroke:var(--miss);fill:var(--background)}`

// SVG renders the chart, with light and dark color schemes.
func (c Chart) SVG() []byte {
	low, high, left := c.computeAxisExtent()
	x := func(ratio float64) float64 { return left + (plotRight-left)*math.Log(ratio/low)/math.Log(high/low) }
	bottom := plotTop + rowHeight*len(c.Rows)

	var out bytes.Buffer
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n", chartWidth, bottom+26)
	fmt.Fprintf(&out, "<style>%s</style>\n"+`<rect width="100%%" height="100%%" rx="6"/><text x="12" y="20">%s</text>`+"\n", chartStyle, html.EscapeString(c.Caption))
	for _, tick := range computeAxisTicks(low, high) {
		fmt.Fprintf(&out, `<path class="grid" d="M%.0f %dV%d"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%sx</text>`+"\n", x(tick), plotTop, bottom, bottom+16, FormatNumber(tick))
	}
	for i, row := range c.Rows {
		row.draw(&out, x, left, float64(plotTop+rowHeight*i))
	}
	out.WriteString("</svg>\n")
	return out.Bytes()
}

func (r ChartRow) draw(out *bytes.Buffer, x func(float64) float64, left, top float64) {
	fmt.Fprintf(out, `<text x="%.0f" y="%.0f" text-anchor="end">%s</text>`, left-10, top+rowHeight/2+4, html.EscapeString(r.Label))
	fmt.Fprintf(out, `<path class="target" d="M%.0f %.0fv%d"/>`+"\n", x(r.Target), top+3, rowHeight-6)
	radius := max(1.5, 4-float64(len(r.Ratios))/2)
	for i, s := range r.Ratios {
		class, y := "met", top+4+(rowHeight-8)*(float64(i)+0.5)/float64(len(r.Ratios))
		if s.Median < r.Target {
			class = "miss"
		}
		if s.Min < s.Max {
			fmt.Fprintf(out, `<path class="%s" d="M%.1f %.1fH%.1f"/>`, class, x(s.Min), y, x(s.Max))
		}
		fmt.Fprintf(out, `<circle class="%s" cx="%.1f" cy="%.1f" r="%g"/>`, class, x(s.Median), y, radius)
	}
	out.WriteByte('\n')
}

// computeAxisExtent returns the range of the axis, and its x offset to the right of the labels.
func (c Chart) computeAxisExtent() (low, high, left float64) {
	low, high = 1, 1
	for _, row := range c.Rows {
		left, low, high = max(left, charWidth*float64(len(row.Label))), min(low, row.Target), max(high, row.Target)
		for _, s := range row.Ratios {
			low, high = min(low, s.Min), max(high, s.Max)
		}
	}
	return low / 1.2, high * 1.2, left + 24
}

// computeAxisTicks returns the powers of ten in [low, high]. For a narrow range it also returns 2
// and 5 times each power.
func computeAxisTicks(low, high float64) (list []float64) {
	steps := []float64{1, 2, 5}
	if high/low > 2000 {
		steps = steps[:1]
	}
	for power := math.Floor(math.Log10(low)); power < math.Log10(high); power++ {
		for _, step := range steps {
			if tick := step * math.Pow(10, power); low <= tick && tick <= high {
				list = append(list, tick)
			}
		}
	}
	return list
}
