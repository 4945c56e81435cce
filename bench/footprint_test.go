package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bench/internal/report"
	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/testutil/testports"
)

const entryBytesUnit = "B/entry"

// An entryKind is a type of entry whose memory footprint is measured.
type entryKind struct {
	label   string
	dataset *callSpec
}

func listEntryKinds() []entryKind {
	return []entryKind{{"Key", newKeysDataset()}, {"Hash field", newHashFieldsDataset()}, {"Held lock", newHeldLocksDataset()}, {"Pending message", newPendingMessagesDataset()}}
}

// BenchmarkFootprint records the memory per entry, with 100,000 and with a million entries.
func BenchmarkFootprint(b *testing.B) {
	for _, kind := range listEntryKinds() {
		b.Run(kind.dataset.name, func(b *testing.B) {
			runner := newComparison(b, getGroupName(b))
			runner.addSystem(smallDataset, newFootprintWorkload(b, wrapTenon(b, startMemoryEngine(b)), *kind.dataset, getLargeEntryCount()/10))
			runner.addSystem(largeDataset, newFootprintWorkload(b, wrapTenon(b, startMemoryEngine(b)), *kind.dataset, getLargeEntryCount()))
			if isAvailable(redisDefault) {
				runner.addSystem(redisDefault, newFootprintWorkload(b, wrapRedis(b, dialRedis(b, redisServer.start(b), 0)), *kind.dataset, getLargeEntryCount()))
			}
			runner.run(1)
		})
	}
}

// newFootprintWorkload loads dataset into the empty system s, and returns a workload that reports
// the memory growth per entry.
func newFootprintWorkload(b *testing.B, s *matrixSystem, dataset callSpec, entries int) workload {
	getUsedMemory := s.tenon.heapBytes
	if s.redis.Client != nil {
		getUsedMemory = func() int64 { return s.redis.getUsedMemory(b) }
	}
	in := newCallInputs(dataset, newSingleCallerCase(entries))
	before := getUsedMemory()
	s.loadDataset(b, dataset, in)
	bytesPerEntry := float64(getUsedMemory()-before) / float64(entries)
	runtime.KeepAlive(in)
	return workload{runRound: func() roundMetrics { return roundMetrics{entryBytesUnit: bytesPerEntry} }}
}

func buildFootprintTable(results report.Results) *report.Table {
	table := report.NewTable("Bytes per entry", "100,000 entries", "A million entries", "Redis, a million entries", "Entries per GiB")
	for _, kind := range listEntryKinds() {
		group := "Footprint/" + kind.dataset.name
		if size, ok := results.Summarize(group, largeDataset, entryBytesUnit); ok {
			table.AddRow(kind.label, formatMedian(results, group, smallDataset, entryBytesUnit), formatMedian(results, group, largeDataset, entryBytesUnit),
				formatMedian(results, group, redisDefault, entryBytesUnit), report.FormatNumber(1<<30/size.Median))
		}
	}
	return table
}

// BenchmarkStart measures the time from starting `tenon serve` on empty data directories to the
// first successful write.
func BenchmarkStart(b *testing.B) {
	runner, path := newComparison(b, getGroupName(b)), buildTenon(b)
	addSystem := func(name string, start func() []serverProcess) {
		runner.addSystem(name, workload{runRound: func() roundMetrics {
			startTime := time.Now()
			nodes := start()
			defer func() {
				for _, node := range nodes {
					node.kill()
				}
			}()
			return roundMetrics{"ms": toMilliseconds(time.Since(startTime))}
		}})
	}
	addSystem(portMemory, func() []serverProcess { return []serverProcess{path.startSingleNode(b, "", "--memory")} })
	addSystem(portDisk, func() []serverProcess { return []serverProcess{path.startSingleNode(b, "")} })
	addSystem(portFollower, func() []serverProcess {
		leader, followers := path.startCluster(b)
		return append(followers, leader)
	})
	runner.run(getMatrixRounds())
}

// BenchmarkIdle records the CPU usage of an idle node, as a percentage of one core.
func BenchmarkIdle(b *testing.B) {
	if getCPUTime() == 0 {
		b.Skip("CPU time is measured only on Linux")
	}
	runner, c := newComparison(b, getGroupName(b)), startCluster(b, nil)
	c.dialClient(b)
	leader := c.waitForConvergence(b).Leader
	addSystem := func(name string, node childProcess) {
		node.query(b, requestHeap) // Wait for startup, and force a GC of the startup garbage.
		runner.addSystem(name, workload{runRound: func() roundMetrics {
			before, span := node.query(b, requestCPU), 3*settings.window
			time.Sleep(span)
			return roundMetrics{"%core": 100 * float64(node.query(b, requestCPU)-before) / float64(span)}
		}})
	}
	addSystem(tenonDisk, spawnChild(b, childSpec{Dir: b.TempDir(), Tenon: &memberSpec{}}))
	addSystem(tenonLeader, c.members[leader])
	delete(c.members, leader)
	for _, follower := range c.members {
		addSystem(tenonFollower, follower)
		break
	}
	runner.run(getMatrixRounds())
}

// BenchmarkBloomAdd runs `tenon bloom add` on a file of a million keys.
func BenchmarkBloomAdd(b *testing.B) {
	runner, path := newComparison(b, getGroupName(b)), buildTenon(b)
	node := path.startSingleNode(b, testports.Reserve(b, 1)[0])
	e, err := client.Dial(b.Context(), client.Config{Addrs: []string{node.addr}})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, e.Close()) })
	keys, file := makeIDs(getLargeEntryCount()), filepath.Join(b.TempDir(), "keys")
	require.NoError(b, os.WriteFile(file, []byte(strings.Join(keys, "\n")), 0o600))

	runner.addSystem(tenonDisk, workload{runRound: func() roundMetrics {
		f := e.Filter("seen")
		require.NoError(b, checkTrue(f.Create(b.Context(), len(keys), bloomErrorRate)))
		elapsed := measureDuration(func() {
			out, err := exec.CommandContext(contextWithTimeout(b), string(path), "bloom", "add", "seen", file, "--addr", node.addr).CombinedOutput()
			require.NoError(b, err, "%s", out)
		})
		require.NoError(b, checkTrue(f.Contains(b.Context(), keys[len(keys)-1])))
		require.NoError(b, checkTrue(f.Delete(b.Context())))
		return roundMetrics{"ms": toMilliseconds(elapsed)}
	}})
	runner.run(settings.rounds)
}

func buildStartupTable(results report.Results) *report.Table {
	table := report.NewTable("Measurement", "Tenon")
	for _, row := range []struct{ label, group, system, unit string }{
		{"`tenon serve` until the first write, in memory", "Start", portMemory, "ms"},
		{"`tenon serve` until the first write, empty data directory", "Start", portDisk, "ms"},
		{"`tenon serve` until the first write, three new nodes", "Start", portFollower, "ms"},
		{"`tenon bloom add` of a million keys, on disk", "BloomAdd", tenonDisk, "ms"},
		{"CPU usage of an idle node on disk", "Idle", tenonDisk, "%core"},
		{"CPU usage of an idle leader with one client", "Idle", tenonLeader, "%core"},
		{"CPU usage of an idle follower", "Idle", tenonFollower, "%core"},
	} {
		if s, ok := results.Summarize(row.group, row.system, row.unit); ok {
			table.AddRow(row.label, fmt.Sprint(s, " ", strings.Replace(row.unit, "%", "% of a ", 1)))
		}
	}
	return table
}
