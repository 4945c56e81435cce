package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bench/internal/report"
)

const (
	readerKillWorkload = "ReaderKill"

	minPortRatio    = 0.9 // for reads on the leader's Redis port, and unpipelined writes on disk
	maxWriteDelayMS = 500 // for the first write after a lease holder is killed
)

// listWorkloadTargets returns the ratio targets of BenchmarkWorkloads.
func listWorkloadTargets() (list []performanceTarget) {
	var (
		cluster, leader, others = listClusterSystems(), []string{tenonLeader}, []string{tenonFollower, tenonRemote}

		replicated = []string{redisGroupCommit, valkeyGroupCommit}
		cached     = []string{redisClientCache, valkeyClientCache}
		synced     = []string{redisSynced, valkeySynced}
		volatile   = []string{redisDefault, valkeyDefault}
	)
	addTarget := func(label, name, unit string, systems, peers []string, minRatio float64) {
		list = append(list, performanceTarget{label, getWorkloadGroup(name), unit, systems, peers, minRatio})
	}
	for _, row := range []struct{ label, name string }{{"Hot keys", "HotKey"}, {"Hot hash fields", "HotField"}, {"Hot cache entries", "HotCache"}} {
		addTarget(row.label, row.name, throughputUnit, cluster, replicated, 10)
		addTarget(row.label+", against client-side caching", row.name, throughputUnit, cluster, cached, 1)
	}
	addTarget("Filter lookup of absent keys, against GET", "AbsentKeys", throughputUnit, cluster, replicated, 10)
	addTarget("YCSB-B", "YCSB-B", throughputUnit, cluster, replicated, 2)
	for _, row := range []struct{ label, name string }{{"Uniform reads", "Uniform"}, {"Uniform reads, one caller", "UniformOneCaller"}} {
		addTarget(row.label, row.name, throughputUnit, leader, replicated, 10)
		addTarget(row.label, row.name, throughputUnit, others, replicated, 0.8)
	}
	for _, row := range []struct{ label, name string }{
		{"Refused `TryAcquire`", "RefusedLock"},
		{"Denied limiter call", "DeniedLimiter"},
		{"Queue lookup", "QueueLookup"},
		{"Queue counts, one caller", "QueueCounts"},
		{"Queue listing of 100, one caller", "QueueList"},
		{"Publish and receive", "Publish"},
		{"`Update` on skewed keys", "Update"},
	} {
		addTarget(row.label, row.name, throughputUnit, cluster, replicated, 0.8)
	}
	addTarget("`Update` on skewed keys, on disk", "Update", throughputUnit, []string{tenonDisk}, synced, 0.8)
	addTarget("GET on the leader's port", "PortGet", throughputUnit, []string{portLeader}, replicated, minPortRatio)
	addTarget("HGET on the leader's port", "PortHashGet", throughputUnit, []string{portLeader}, replicated, minPortRatio)
	for _, command := range []string{"SET", "INCR"} {
		addTarget(command+" without pipelining, on disk", "PortWrites", command+"/s", []string{portDisk}, synced, minPortRatio)
	}
	for _, system := range cluster {
		list = append(list, performanceTarget{"One lock, three engines", getSharedLockGroup(system), throughputUnit, []string{system}, []string{oneCaller}, 10})
	}
	addTarget("Inventory, ms", "Inventory", "ms", cluster, replicated, 2.5)
	addTarget("Penetration, ms", "Penetration", "ms", cluster, replicated, 2.5)
	addTarget("Bytes per key, in memory", "KeyBytes", entryBytesUnit, []string{tenonMemory}, volatile, 1/1.2)
	addTarget("Bytes per hash field, in memory", "FieldBytes", entryBytesUnit, []string{tenonMemory}, volatile, 1/1.2)
	return list
}

// listLatencyTargets returns the rows of BenchmarkWorkloads that have no peer system.
func listLatencyTargets() (list []performanceTarget) {
	for _, system := range listClusterSystems() {
		list = append(list, performanceTarget{label: "One lock, three engines: p99 wait, ms", group: getSharedLockGroup(system), unit: "p99-ms", systems: []string{system}})
	}
	group := getWorkloadGroup(readerKillWorkload)
	return append(list,
		performanceTarget{label: "First write after a reader is killed, maximum, ms", group: group, unit: firstWriteUnit, systems: listClusterSystems()},
		performanceTarget{label: "Second write after a reader is killed, maximum, ms", group: group, unit: secondWriteUnit, systems: listClusterSystems()})
}

// buildWorkloadTable lists the ratios of BenchmarkWorkloads, and then its latencies.
func buildWorkloadTable(results report.Results) *report.Table {
	table := buildTargetTable(listWorkloadTargets())(results)
	for _, t := range listLatencyTargets() {
		for _, system := range t.systems {
			latency, ok := results.Summarize(t.group, system, t.unit)
			if !ok {
				continue
			}
			value, target := report.FormatNumber(latency.Median), ""
			switch t.unit {
			case firstWriteUnit:
				value = formatBoldIf(latency.Max >= maxWriteDelayMS, report.FormatNumber(latency.Max))
				target = "under " + report.FormatNumber(maxWriteDelayMS)
			case secondWriteUnit:
				value = report.FormatNumber(latency.Max)
			}
			table.AddRow(t.label, getCallerLocation(system), value, "", "", "", target)
		}
	}
	return table
}

func TestWorkloadTableUsesFasterPeerAndMarksMissedTargets(t *testing.T) {
	results := report.Results{}
	put := func(name, system string, rounds map[string][]float64) {
		results.Put(report.Record{Group: getWorkloadGroup(name), System: system, Rounds: rounds})
	}
	for system, throughput := range map[string]float64{tenonRemote: 900, redisGroupCommit: 50, valkeyGroupCommit: 100, redisClientCache: 450} {
		put("HotKey", system, map[string][]float64{throughputUnit: {throughput}})
	}
	put(readerKillWorkload, tenonLeader, map[string][]float64{firstWriteUnit: {100, 200, 500}, secondWriteUnit: {1, 3, 2}})

	require.Equal(t, `| Workload | Callers in | Tenon | Peer system | Peer result | Ratio | Target |
|---|---|---|---|---|---|---|
| Hot keys | remote client | 900 | valkey-grouped | 100 | **9x** | 10x |
| Hot keys, against client-side caching | remote client | 900 | redis-cached | 450 | 2x | 1x |
| First write after a reader is killed, maximum, ms | leader | **500** |  |  |  | under 500 |
| Second write after a reader is killed, maximum, ms | leader | 3 |  |  |  |  |
`, strings.ReplaceAll(buildWorkloadTable(results).Markdown(), "`", ""))
}
