package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenon/tenon/bench/internal/report"
)

// listMatrixSystemNames returns the Tenon configurations in the matrix.
func listMatrixSystemNames() []string {
	return []string{tenonMemory, tenonDisk, tenonFollower, tenonRemote, portMemory, portDisk, portFollower}
}

// getMatrixBaseline returns the Redis configuration with the same durability as system.
func getMatrixBaseline(system string) string {
	return map[string]string{inMemory: redisDefault, onDisk: redisSynced, onCluster: redisGroupCommit}[getDurabilityClass(system)]
}

// buildCallTable returns a table with a row for each call that has a non-empty cell.
func buildCallTable(header []string, cell func(c callSpec, column string) string) *report.Table {
	table := report.NewTable(append([]string{"Call"}, header...)...)
	for _, c := range listAllCalls() {
		row := []string{c.name}
		for _, column := range header {
			row = append(row, cell(c, column))
		}
		if slices.Max(row[1:]) != "" {
			table.AddRow(row...)
		}
	}
	return table
}

// buildTable lists each call's throughput in this case, and its ratio to the baseline.
func (s benchCase) buildTable(results report.Results) *report.Table {
	return buildCallTable(listMatrixSystemNames(), func(c callSpec, system string) string {
		group := getMatrixGroup(s, c)
		throughput, ok := results.Summarize(group, system, throughputUnit)
		if !ok {
			return ""
		}
		if ratio, ok := results.Speedup(group, system, getMatrixBaseline(system), throughputUnit); ok {
			return report.FormatNumber(throughput.Median) + ", " + formatBoldIf(ratio.Median < 1, ratio.FormatRatio())
		}
		return report.FormatNumber(throughput.Median)
	})
}

// buildMatrixLatencyTable lists each call's p99 latency in the base case, for Tenon and for the
// baseline.
func buildMatrixLatencyTable(results report.Results) *report.Table {
	return buildCallTable(listMatrixSystemNames(), func(c callSpec, system string) string {
		group := getMatrixGroup(listBenchCases()[0], c)
		if _, ok := results.Summarize(group, system, p99Unit); !ok {
			return ""
		}
		return formatMedian(results, group, system, p99Unit) + " / " + formatMedian(results, group, getMatrixBaseline(system), p99Unit)
	})
}

// buildAllocationTable lists each call's allocations in the base case.
func buildAllocationTable(results report.Results) *report.Table {
	return buildCallTable([]string{tenonMemory, tenonDisk, tenonFollower, tenonRemote}, func(c callSpec, system string) string {
		count, ok := results.Summarize(getMatrixGroup(listBenchCases()[0], c), system, allocsUnit)
		if !ok {
			return ""
		}
		return formatBoldIf(c.flags&zeroAlloc != 0 && system == tenonMemory && count.Median > 0, report.FormatNumber(count.Median))
	})
}

// buildGrowthTable marks the calls that cost at least three times as much with ten times the data.
func buildGrowthTable(results report.Results) *report.Table {
	table := report.NewTable("Call", "ns at 100,000", "ns at a million", "Growth")
	for _, c := range listAllCalls() {
		group := "Growth/" + c.name
		cost := func(system string) string {
			throughput, _ := results.Summarize(group, system, throughputUnit)
			return report.FormatNumber(1e9 / throughput.Median)
		}
		if growth, ok := results.Speedup(group, smallDataset, largeDataset, throughputUnit); ok {
			table.AddRow(c.name, cost(smallDataset), cost(largeDataset), formatBoldIf(growth.Median >= 3, growth.FormatRatio()))
		}
	}
	return table
}

// A matrixResult is the throughput ratio of one call in one case.
type matrixResult struct {
	call      callSpec
	benchCase benchCase
	ratio     report.Summary
}

func compareByCall(a, b matrixResult) int { return cmp.Compare(a.call.name, b.call.name) }

// listSortedMatrixResults returns all ratios of system in ascending order.
func listSortedMatrixResults(results report.Results, system string) (list []matrixResult) {
	for _, s := range listBenchCases() {
		for _, c := range listAllCalls() {
			if ratio, ok := results.Speedup(getMatrixGroup(s, c), system, getMatrixBaseline(system), throughputUnit); ok {
				list = append(list, matrixResult{c, s, ratio})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b matrixResult) int { return cmp.Compare(a.ratio.Median, b.ratio.Median) })
	return list
}

// buildMatrixSummaryTable summarizes the ratios of each system.
func buildMatrixSummaryTable(results report.Results) *report.Table {
	table := report.NewTable("System", "Baseline", "Cases", "Median ratio", "Cases where Redis is faster", "Of those, in every round")
	for _, system := range listMatrixSystemNames() {
		list := listSortedMatrixResults(results, system)
		var slowerCount, alwaysSlowerCount int
		for _, s := range list {
			if s.ratio.Median < 1 {
				slowerCount++
			}
			if s.ratio.Max < 1 {
				alwaysSlowerCount++
			}
		}
		if len(list) > 0 {
			table.AddRow(formatCode(system), formatCode(getMatrixBaseline(system)), fmt.Sprint(len(list)),
				report.FormatNumber(list[len(list)/2].ratio.Median)+"x", fmt.Sprint(slowerCount), fmt.Sprint(alwaysSlowerCount))
		}
	}
	return table
}

// buildSlowestCallsTable lists each system's three calls with the lowest ratios, each in its worst
// case.
func buildSlowestCallsTable(results report.Results) *report.Table {
	table := report.NewTable("System", "Call", "Case", "Tenon", "Redis", "Ratio")
	for _, system := range listMatrixSystemNames() {
		seen := map[string]bool{}
		for _, s := range listSortedMatrixResults(results, system) {
			if group := getMatrixGroup(s.benchCase, s.call); len(seen) < 3 && !seen[s.call.name] {
				seen[s.call.name] = true
				table.AddRow(formatCode(system), s.call.name, s.benchCase.name, formatMedian(results, group, system, throughputUnit),
					formatMedian(results, group, getMatrixBaseline(system), throughputUnit), formatBoldIf(s.ratio.Median < 1, mediansOnly.trim(s.ratio).FormatRatio()))
			}
		}
	}
	return table
}
