package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bench/internal/report"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testports"
	"github.com/tenon/tenon/raftstore"
)

// The units of BenchmarkLifecycle.
const (
	snapshotTime      = "snapshot-ms"
	snapshotSize      = "snapshot-MB"
	pauseTime         = "pause-ms"
	pausePercent      = "pause-%"
	baselinePauseTime = "quiet-ms"
	backupTime        = "backup-ms"
	catchUpTime       = "catch-up-ms"
	restartTime       = "restart-ms"
)

// BenchmarkLifecycle measures a snapshot, a backup, a new member's catch-up and a restart on a
// single node, with 100,000 and with a million keys.
func BenchmarkLifecycle(b *testing.B) {
	runner := newComparison(b, getGroupName(b))
	runner.addSystem(smallDataset, newLifecycleNode(b, getLargeEntryCount()/10).newWorkload())
	runner.addSystem(largeDataset, newLifecycleNode(b, getLargeEntryCount()).newWorkload())
	runner.run(getMatrixRounds())
}

const markerKey = "mark"

// A lifecycleNode is an on-disk node loaded with keys. It is not safe for concurrent use.
type lifecycleNode struct {
	b          *testing.B
	config     raftstore.Config
	node       *raftstore.Node
	writer     *caller
	inputs     callInputs
	marker     string // value of markerKey, changed after each snapshot
	backupPath string // path of the latest backup
}

func newLifecycleNode(b *testing.B, entries int) *lifecycleNode {
	in := newCallInputs(*newKeysDataset(), newSingleCallerCase(entries))
	addrs := testports.Reserve(b, 2)
	l := &lifecycleNode{b: b, config: raftstore.Config{Dir: b.TempDir(), Listen: addrs[0], MaxMemory: maxMemory}, writer: in.newCaller(0), inputs: in}
	l.open()
	require.NoError(b, l.node.Close())
	l.config.Join = addrs[1:] // a node accepts new members only if Join is not empty
	l.open()
	b.Cleanup(func() { require.NoError(b, l.node.Close()) })
	(&matrixSystem{tenon: tenonInstance{Engine: l.node.Engine()}}).loadDataset(b, *newKeysDataset(), in)
	return l
}

func (l *lifecycleNode) open() {
	node, err := raftstore.Open(l.b.Context(), l.config)
	require.NoError(l.b, err)
	l.node = node
	waitForWrite(l.b, node.Engine())
}

func (l *lifecycleNode) newWorkload() workload { return workload{l.runRound, l.verifyBackup} }

func (l *lifecycleNode) runRound() roundMetrics {
	metrics := l.measureSnapshot()
	l.marker = l.writer.ids.next()
	l.timeWrite(markerKey, l.marker)
	metrics[backupTime] = toMilliseconds(l.measureBackup())
	metrics[catchUpTime] = toMilliseconds(l.measureCatchUp())
	require.NoError(l.b, l.node.Close())
	metrics[restartTime] = toMilliseconds(measureDuration(l.open))
	l.requireData(l.node)
	return metrics
}

// requireData fails unless node's local replica has the latest marker and every key.
func (l *lifecycleNode) requireData(node *raftstore.Node) {
	keys := engine.NewKeys(node.Engine(), engine.String()).Local()
	checkValue := func(key, value string) error {
		actual, _, err := keys.Get(context.Background(), key)
		return checkResult(actual == value, err, "a key has an unexpected value")
	}
	waitUntil(l.b, "the latest write", func() error { return checkValue(markerKey, l.marker) })
	runConcurrently(l.b, l.inputs.entries, func(i int) error { return checkValue(string(l.inputs.appendKey(nil, i)), l.writer.value) })
}

// verifyBackup restores the latest backup to a new node and checks its data.
func (l *lifecycleNode) verifyBackup() {
	file, err := os.Open(l.backupPath)
	require.NoError(l.b, err)
	defer file.Close()
	dir := l.b.TempDir()
	require.NoError(l.b, discardResult(raftstore.Restore(l.b.Context(), raftstore.RestoreConfig{Dir: dir}, file)))
	node, err := raftstore.Open(l.b.Context(), raftstore.Config{Dir: dir, MaxMemory: maxMemory})
	require.NoError(l.b, err)
	defer func() { require.NoError(l.b, node.Close()) }()
	waitForWrite(l.b, node.Engine())
	l.requireData(node)
}

func (l *lifecycleNode) timeWrite(key, value string) time.Duration {
	keys := engine.NewKeys(l.node.Engine(), engine.String())
	return measureDuration(func() { require.NoError(l.b, keys.Set(context.Background(), key, value, engine.Forever)) })
}

// listSnapshots returns the paths in the snapshot directory, one per line.
func (l *lifecycleNode) listSnapshots() string {
	names, err := filepath.Glob(filepath.Join(l.config.Dir, "snapshots", "*"))
	require.NoError(l.b, err)
	return strings.Join(names, "\n") + "\n"
}

func (l *lifecycleNode) isSnapshotInProgress() bool {
	return strings.Contains(l.listSnapshots(), ".tmp\n")
}

// measureSnapshot writes until the log size triggers a snapshot. The pause is one caller's longest
// write latency, from just before the snapshot appears in the snapshot directory until just after
// it completes and the log is truncated.
func (l *lifecycleNode) measureSnapshot() roundMetrics {
	waitUntil(l.b, "an earlier snapshot", func() error { return checkResult(!l.isSnapshotInProgress(), nil, "still in progress") })
	l.measureLongestWrite(newDeadlinePredicate(tickInterval)) // Let that snapshot replace its predecessor.
	padding := strings.Repeat("p", 32<<10)
	var recentLatencies [4]time.Duration
	before, isBeforeDeadline := l.listSnapshots(), newDeadlinePredicate(waitTimeout)
	for i := 0; l.listSnapshots() == before; i++ {
		require.True(l.b, isBeforeDeadline(), "no snapshot started")
		recentLatencies[i%len(recentLatencies)] = l.timeWrite("padding", padding)
	}
	start := time.Now()
	pause := max(slices.Max(recentLatencies[:]), l.measureLongestWrite(l.isSnapshotInProgress))
	elapsed := time.Since(start)
	pause = max(pause, l.measureLongestWrite(newDeadlinePredicate(tickInterval)))
	return roundMetrics{
		snapshotTime:      toMilliseconds(elapsed),
		snapshotSize:      float64(l.node.Stats().SnapshotBytes) / 1e6,
		pauseTime:         toMilliseconds(pause),
		pausePercent:      100 * pause.Seconds() / elapsed.Seconds(),
		baselinePauseTime: toMilliseconds(l.measureLongestWrite(newDeadlinePredicate(elapsed + tickInterval))),
	}
}

func (l *lifecycleNode) measureLongestWrite(shouldContinue func() bool) (longest time.Duration) {
	for shouldContinue() {
		longest = max(longest, l.timeWrite(l.writer.nextKey(), l.writer.value))
	}
	return longest
}

// newDeadlinePredicate returns a condition that is true for duration d from now.
func newDeadlinePredicate(d time.Duration) func() bool {
	end := time.Now().Add(d)
	return func() bool { return time.Now().Before(end) }
}

func (l *lifecycleNode) measureBackup() time.Duration {
	l.backupPath = filepath.Join(l.b.TempDir(), "backup")
	file, err := os.Create(l.backupPath)
	require.NoError(l.b, err)
	return measureDuration(func() {
		require.NoError(l.b, errors.Join(discardResult(l.node.Backup(l.b.Context(), file, nil)), file.Sync(), file.Close()))
	})
}

// measureCatchUp returns the time that a new member takes to become a voter, and then removes the
// member.
func (l *lifecycleNode) measureCatchUp() time.Duration {
	ctx, cancel := context.WithTimeout(l.b.Context(), waitTimeout)
	defer cancel()
	id, start := l.writer.ids.next(), time.Now()
	joiner, err := raftstore.Open(ctx, raftstore.Config{
		Dir: l.b.TempDir(), ID: id, Listen: l.config.Join[0], Join: []string{l.config.Listen}, MaxMemory: maxMemory,
	})
	require.NoError(l.b, err)
	defer joiner.Close() // The error may report the member's removal.
	require.NoError(l.b, joiner.AwaitVote(ctx))
	elapsed := time.Since(start)
	l.requireData(joiner)
	require.NoError(l.b, l.node.RemoveMember(ctx, id))
	return elapsed
}

// buildLifecycleTable returns a table of the results at both dataset sizes. With withRanges it also
// has the write latencies that buildPauseTable summarizes.
func buildLifecycleTable(level detailLevel) func(report.Results) *report.Table {
	type metric struct{ label, unit string }
	metrics := []metric{
		{"Snapshot size, MB", snapshotSize},
		{"Snapshot time, ms", snapshotTime},
		{"Restart after a snapshot, until the first write, ms", restartTime},
		{"Backup to a file, with fsync, ms", backupTime},
		{"Catch-up of a new member, until it is a voter, ms", catchUpTime},
	}
	if level == withRanges {
		metrics = append(metrics,
			metric{"Longest write during a snapshot, ms", pauseTime},
			metric{"Longest write during a snapshot, % of the snapshot time", pausePercent},
			metric{"Longest write without a snapshot, ms", baselinePauseTime})
	}
	return func(results report.Results) *report.Table {
		table := report.NewTable("Single node on disk", "100,000 keys", "A million keys", "Growth")
		for _, m := range metrics {
			if growth, ok := results.Speedup("Lifecycle", smallDataset, largeDataset, m.unit); ok {
				// Linear growth is 10x. A higher median may be noise, unless every round exceeds 10x.
				table.AddRow(m.label, formatResult(results, "Lifecycle", smallDataset, m.unit, level), formatResult(results, "Lifecycle", largeDataset, m.unit, level),
					formatBoldIf(growth.Min > 10, level.trim(growth).FormatRatio()))
			}
		}
		return table
	}
}
