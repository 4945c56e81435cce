package demo

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
)

// The widths of a table's columns. With margins and borders they total 96.
const (
	labelWidth = 56
	countWidth = 9
)

func (r *Result) writeTable(out io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%s %s (%.1f s)\n  %s\n  Control: %s\n", formatStatus(r.OK), r.Name, r.Seconds, r.Description, r.Control)
	b.WriteString(formatBorder("┌", "┬", "┐"))
	b.WriteString(formatRow("", "Expected", "Tenon", "Control"))
	for i, check := range r.Checks {
		if i == 0 || check.Section != r.Checks[i-1].Section {
			b.WriteString(formatBorder("├", "┼", "┤"))
			if check.Section != "" {
				b.WriteString(formatRow(check.Section, "", "", ""))
			}
		}
		b.WriteString(check.formatRow())
	}
	b.WriteString(formatBorder("└", "┴", "┘"))
	for _, note := range r.Notes {
		fmt.Fprintf(&b, "  %s\n", note)
	}
	for _, chart := range r.Charts {
		chart.render(&b)
	}
	_, err := fmt.Fprintln(out, b.String())
	return err
}

func (c Check) formatRow() string {
	expected, control := formatNumber(c.Expected), "–"
	switch lower := c.Expected - c.Tolerance; {
	case c.Tolerance > 0 && lower == 0:
		expected = "≤ " + expected
	case c.Tolerance > 0:
		expected = formatNumber(lower) + "-" + expected
	}
	if c.Control != nil {
		control = formatNumber(*c.Control)
	}
	return formatRow(formatStatus(c.OK)+" "+c.Label, expected, formatNumber(c.Actual), control)
}

func formatRow(label, expected, actual, control string) string {
	return fmt.Sprintf("  │ %-*s │ %*s │ %*s │ %*s │\n", labelWidth, label, countWidth, expected, countWidth, actual, countWidth, control)
}

func formatBorder(remaining, junction, right string) string {
	return "  " + remaining + strings.Repeat("─", labelWidth+2) + strings.Repeat(junction+strings.Repeat("─", countWidth+2), 3) + right + "\n"
}

func (r *Report) writeSummary(out io.Writer) error {
	passedCount := countIf(r.Scenarios, func(result Result) bool { return result.OK })
	_, err := fmt.Fprintf(out, "%s %d of %d scenarios passed.\n", formatStatus(r.OK), passedCount, len(r.Scenarios))
	return err
}

func formatStatus(ok bool) string {
	if ok {
		return "✓"
	}
	return "✗"
}

func formatNumber(n int) string { return humanize.Comma(int64(n)) }
