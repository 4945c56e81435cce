package bench

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bench/internal/report"
)

// formatMedian formats the median of system's values for unit, or a dash if there are none.
func formatMedian(results report.Results, group, system, unit string) string {
	return formatResult(results, group, system, unit, mediansOnly)
}

// A detailLevel selects whether a table shows ranges. The overview page has one value per cell,
// and the detail page has the ranges.
type detailLevel bool

const (
	mediansOnly detailLevel = false
	withRanges  detailLevel = true
)

// trim collapses the range of s to its median, unless level is withRanges.
func (level detailLevel) trim(s report.Summary) report.Summary {
	if level == mediansOnly {
		s.Min, s.Max = s.Median, s.Median
	}
	return s
}

// formatResult formats system's values for unit, or a dash if there are none.
func formatResult(results report.Results, group, system, unit string, level detailLevel) string {
	if s, ok := results.Summarize(group, system, unit); ok {
		return level.trim(s).String()
	}
	return "–"
}

// formatBoldIf makes text bold if it missed its target.
func formatBoldIf(missesTarget bool, text string) string {
	if missesTarget {
		return "**" + text + "**"
	}
	return text
}

func formatCode(text string) string { return "`" + text + "`" }

// A targetResult compares one system of a target with the target's best peer system.
type targetResult struct {
	performanceTarget
	system, peer string
	ratio        report.Summary
}

// collectTargetResults returns a result for each system of targets that was measured in the same
// run as a peer system.
func collectTargetResults(results report.Results, targets []performanceTarget) (list []targetResult) {
	for _, t := range targets {
		peer, hasPeer := t.findBestPeer(results)
		for _, system := range t.systems {
			if ratio, ok := results.Speedup(t.group, system, peer, t.unit); hasPeer && ok {
				list = append(list, targetResult{t, system, peer, ratio})
			}
		}
	}
	return list
}

func (r targetResult) formatRatio(level detailLevel) string {
	return formatBoldIf(r.ratio.Median < r.minRatio, level.trim(r.ratio).FormatRatio())
}

// buildTargetTable returns a table with one row per system of each target, and one value per cell.
// The columns for the caller location and the target are omitted if no row needs them.
func buildTargetTable(targets []performanceTarget) func(report.Results) *report.Table {
	hasLocations := slices.ContainsFunc(targets, func(t performanceTarget) bool { return len(t.systems) > 1 })
	hasMinRatios := slices.ContainsFunc(targets, func(t performanceTarget) bool { return t.minRatio > 0 })
	selectColumns := func(cells ...string) []string {
		if !hasMinRatios {
			cells = cells[:len(cells)-1]
		}
		if !hasLocations {
			cells = slices.Delete(cells, 1, 2)
		}
		return cells
	}
	return func(results report.Results) *report.Table {
		table := report.NewTable(selectColumns("Workload", "Callers in", "Tenon", "Peer system", "Peer result", "Ratio", "Target")...)
		for _, r := range collectTargetResults(results, targets) {
			minRatio := ""
			if r.minRatio > 0 {
				minRatio = report.FormatNumber(r.minRatio) + "x"
			}
			table.AddRow(selectColumns(r.label, getCallerLocation(r.system), formatMedian(results, r.group, r.system, r.unit),
				formatCode(r.peer), formatMedian(results, r.group, r.peer, r.unit), r.formatRatio(mediansOnly), minRatio)...)
		}
		return table
	}
}

// getCallerLocation names the process in which the callers of system run.
func getCallerLocation(system string) string {
	switch system {
	case tenonLeader:
		return "leader"
	case tenonFollower:
		return "follower"
	case tenonRemote:
		return "remote client"
	case portLeader, portDisk:
		return "Redis client"
	}
	return "same process"
}

// buildTargetDetailTable returns a table with the ratio ranges and p99 latencies that
// buildTargetTable omits.
func buildTargetDetailTable(targets []performanceTarget) func(report.Results) *report.Table {
	return func(results report.Results) *report.Table {
		table := report.NewTable("Workload", "System", "Peer system", "Ratio (range)", "Tenon p99, µs", "Peer p99, µs")
		for _, r := range collectTargetResults(results, targets) {
			table.AddRow(r.label, formatCode(r.system), formatCode(r.peer), r.formatRatio(withRanges),
				formatMedian(results, r.group, r.system, p99Unit), formatMedian(results, r.group, r.peer, p99Unit))
		}
		return table
	}
}

func TestTargetTables(t *testing.T) {
	f := report.Results{}
	for system, rounds := range map[string]map[string][]float64{
		tenonLeader: {throughputUnit: {9000, 1000, 3000}, p99Unit: {7, 8, 9}, "ms": {2}},
		tenonRemote: {throughputUnit: {6000, 2000, 4000}},
		"slow":      {throughputUnit: {100, 100, 100}, "ms": {30}},
		"fast":      {throughputUnit: {3000, 1000, 2000}, "ms": {10}},
	} {
		f.Put(report.Record{Group: "Work", System: system, Rounds: rounds})
	}
	targets := []performanceTarget{
		{"Throughput", "Work", throughputUnit, []string{tenonLeader, "absent", tenonRemote}, []string{"slow", "fast"}, 2},
		{"Latency", "Work", "ms", []string{tenonLeader}, []string{"fast", "slow"}, 5},
		{"No peer", "Work", throughputUnit, []string{tenonLeader}, []string{"absent"}, 1},
	}
	render := func(table *report.Table) string { return strings.ReplaceAll(table.Markdown(), "`", "") }

	require.Equal(t, `| Workload | Callers in | Tenon | Peer system | Peer result | Ratio | Target |
|---|---|---|---|---|---|---|
| Throughput | leader | 3k | fast | 2k | **1.5x** | 2x |
| Throughput | remote client | 4k | fast | 2k | 2x | 2x |
| Latency | leader | 2 | fast | 10 | 5x | 5x |
`, render(buildTargetTable(targets)(f)))

	require.Equal(t, `| Workload | System | Peer system | Ratio (range) | Tenon p99, µs | Peer p99, µs |
|---|---|---|---|---|---|
| Throughput | tenon-leader | fast | **1.5x (1–3)** | 8 | – |
| Throughput | tenon-remote | fast | 2x | – | – |
| Latency | tenon-leader | fast | 5x | 8 | – |
`, render(buildTargetDetailTable(targets)(f)))
}
