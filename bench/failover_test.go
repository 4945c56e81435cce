package bench

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bench/internal/report"
)

// A failoverCluster is a cluster whose leader the benchmark kills.
type failoverCluster struct {
	members map[string]childProcess
	// prepare waits until the cluster is healthy. It returns the leader's key in members, and a
	// function that blocks until a write succeeds.
	prepare func() (leader string, write func())
}

// BenchmarkFailover kills the leader, and records the time until a client's next write succeeds.
// Both systems use their default timeouts.
func BenchmarkFailover(b *testing.B) {
	compareSystems(b, func(b *testing.B, f failoverCluster) workload {
		random := rand.New(rand.NewPCG(settings.seed, 0))
		return workload{runRound: func() roundMetrics {
			leader, write := f.prepare()
			write()
			time.Sleep(time.Duration(random.Int64N(int64(tickInterval)))) // Kill at a random offset in the heartbeat interval.
			outage := measureDuration(func() {
				f.members[leader].kill()
				write()
			})
			f.members[leader] = spawnChild(b, f.members[leader].spec)
			return roundMetrics{"ms": toMilliseconds(outage)}
		}}
	}, []system[failoverCluster]{{tenonRemote, newTenonFailover}, {etcdCluster, newEtcdFailover}})
}

func newTenonFailover(b *testing.B) failoverCluster {
	c := startCluster(b, nil)
	e := c.dialClient(b).Engine
	return failoverCluster{c.members, func() (string, func()) { return c.waitForConvergence(b).Leader, func() { waitForWrite(b, e) } }}
}

// newEtcdFailover connects its client only to the surviving members. A write forwarded to the dead
// leader would block for seconds, so each attempt has a short timeout and is retried.
func newEtcdFailover(b *testing.B) failoverCluster {
	members := spawnEtcd(b)
	return failoverCluster{members, func() (string, func()) {
		leader := members.waitForLeader(b)
		c := dialEtcd(b, slices.DeleteFunc(slices.Collect(maps.Keys(members)), func(addr string) bool { return addr == leader })...)
		return leader, func() {
			for start := time.Now(); ; {
				ctx, cancel := context.WithTimeout(b.Context(), max(25*time.Millisecond, time.Since(start)/50))
				_, err := c.Put(ctx, "ready", "1")
				if cancel(); err == nil || time.Since(start) > waitTimeout {
					require.NoError(b, err)
					return
				}
			}
		}
	}}
}

// BenchmarkBusyHost counts elections under load, while another process runs two busy threads per
// core.
func BenchmarkBusyHost(b *testing.B) {
	runner, c := newComparison(b, getGroupName(b)), startCluster(b, nil)
	pairs := newLockPairWorkload(b, defaultCallers, newTenonMutexFactory(b, c.dialClient(b)))
	term := c.waitForConvergence(b).Term
	runner.addSystem(tenonRemote, workload{runRound: func() roundMetrics {
		cpuHog := spawnChild(b, childSpec{Dir: b.TempDir(), CPUHog: true})
		elapsed := measureDuration(func() {
			for range 6 * settings.rounds {
				pairs.runRound()
			}
		})
		cpuHog.kill()
		before := term
		term = c.waitForConvergence(b).Term
		return roundMetrics{"elections": float64(term - before), "s": elapsed.Seconds()}
	}})
	runner.run(1)
}

// runCPUHog spins until the parent stops it, or for at most waitTimeout.
func runCPUHog() error {
	threads, start := 2*runtime.NumCPU(), time.Now()
	runtime.GOMAXPROCS(threads)
	for range threads {
		go func() {
			for time.Since(start) < waitTimeout {
				continue
			}
		}()
	}
	return waitForParentExit()
}

// buildPauseTable lists the events that block writes, with their baselines and targets.
func buildPauseTable(results report.Results) *report.Table {
	table := report.NewTable("Measurement", "Tenon", "Baseline", "Baseline result", "Target")
	addRow := func(label string, value float64, baselineName string, baseline, maxRatio float64) {
		table.AddRow(label, formatBoldIf(value > maxRatio*baseline, report.FormatNumber(value)), baselineName, report.FormatNumber(baseline),
			"at most "+report.FormatNumber(maxRatio)+"x the baseline")
	}
	if _, ok := results.Speedup("Failover", tenonRemote, etcdCluster, "ms"); ok {
		tenon, _ := results.Summarize("Failover", tenonRemote, "ms")
		etcd, _ := results.Summarize("Failover", etcdCluster, "ms")
		killCount := len(results.Get("Failover", tenonRemote).Rounds["ms"])
		addRow(fmt.Sprintf("Failover time, median of %d, ms", killCount), tenon.Median, formatCode(etcdCluster), etcd.Median, 1)
		addRow("Failover time, maximum, ms", tenon.Max, formatCode(etcdCluster), etcd.Max, 1)
	}
	if pause, ok := results.Summarize("Lifecycle", largeDataset, pauseTime); ok {
		baseline, _ := results.Summarize("Lifecycle", largeDataset, baselinePauseTime)
		addRow("Longest write during a snapshot of a million keys, ms", pause.Median, "no snapshot", baseline.Median, 2)
	}
	if elections, ok := results.Summarize("BusyHost", tenonRemote, "elections"); ok {
		table.AddRow("Elections in "+formatMedian(results, "BusyHost", tenonRemote, "s")+" s of load with a CPU hog",
			formatBoldIf(elections.Max > 0, report.FormatNumber(elections.Max)), "", "", "0")
	}
	return table
}
