//go:build linux && faults

package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/faults/workload"
)

var (
	seed           = flag.Uint64("seed", 1, "random seed of the fault schedule and the workload")
	minRunDuration = flag.Duration("for", 0, "minimum run time; every kind of fault is injected at least once")
	minFaults      = flag.Int("faults", 0, "minimum number of faults to inject into each of the two clusters")
	kindPattern    = flag.String("kinds", "", "a regular expression that selects the kinds of fault; by default all")
)

// TestGuaranteesHoldUnderFaults checks the guarantees on two clusters in parallel. One gets every fault. The other
// is a soak test: two of its members are never killed, so that a leak can accumulate.
func TestGuaranteesHoldUnderFaults(t *testing.T) {
	program := buildChild(t, currentRoot, instrumentationPatches)
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		newTestCluster(t, clusterConfig{program: program}).runSchedule(func() {})
	})
	t.Run("soak", func(t *testing.T) {
		t.Parallel()
		c := newTestCluster(t, clusterConfig{program: program, protectedMembers: nodeNames[:2]})
		samplesByName := usageSamples{}
		c.runSchedule(func() { samplesByName.addSample(c) })
		report, err := samplesByName.checkForLeaks()
		t.Logf("\n%v", report)
		require.NoError(t, err)
	})
}

// runSchedule injects every kind of fault in shuffled rounds, at least minFaults faults in total,
// and then checks the history.
func (c *testCluster) runSchedule(afterEach func()) {
	kinds := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return !regexp.MustCompile(*kindPattern).MatchString(f.name) || f.killCount > len(c.members)-len(c.protectedMembers) || f.largeState && len(c.protectedMembers) > 0
	})
	if len(kinds) == 0 {
		c.t.Skipf("-kinds %q selects no fault for this cluster", *kindPattern)
	}
	round, random := slices.Clone(kinds), rand.New(rand.NewPCG(*seed, 0))
	checkMessages := c.monitorRPCTypes()
	counts, steps, start := map[string]int{}, 0, time.Now()
	for ; steps < max(len(round), *minFaults) || time.Since(start) < *minRunDuration; steps++ {
		if steps%len(round) == 0 {
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		}
		f := round[steps%len(round)]
		c.injectFault(steps+1, f)
		counts[f.name]++
		afterEach()
	}
	elapsed := time.Since(start)
	checkMessages()
	c.finishRun()

	report := newTable("fault", "injected")
	for _, f := range kinds {
		report.addRow(f.name, counts[f.name])
	}
	report.addRow("all", steps)
	c.checkHistory(report, steps)
	_, term := c.findLeader(c.members)
	c.killProcesses(c.getAllProcesses()...)
	c.checkLeaseCounts(report, steps)
	c.t.Logf("seed %d: %v, %d terms, %d snapshots installed\n%v", *seed, elapsed.Round(time.Second), term, c.snapshotInstalls, report)
}

// checkHistory runs every checker, and adds its counts to report. Each checker must have at least
// minCompleted completed calls.
func (c *testCluster) checkHistory(report *table, minCompleted int) {
	report.addRow("\ncheck", "completed", "unknown")
	for _, v := range c.readHistory().Check() {
		report.addRow(v.Check, v.Completed, v.Unknown)
		assert.NoError(c.t, v.Err, v.Check)
		assert.GreaterOrEqual(c.t, v.Completed, minCompleted, "the %s checker has too few completed calls", v.Check)
	}
}

// checkLeaseCounts requires each kind of lease to have served reads, so that a run cannot pass by
// never leasing. It adds the counts to report. All processes must have been killed.
func (c *testCluster) checkLeaseCounts(report *table, faultCount int) {
	const minReadsPerFault = 100
	report.addRow("\nleases", "count")
	for _, row := range []struct {
		name            string
		count, perFault int64
	}{
		{"reads under a leader lease", c.leaseStats.LeaderReads, minReadsPerFault},
		{"reads under a follower's engine lease", c.leaseStats.FollowerReads, minReadsPerFault},
		{"reads under a remote engine lease", c.leaseStats.RemoteReads, minReadsPerFault},
		{"invalidations", c.leaseStats.Invalidations, 1},
	} {
		report.addRow(row.name, row.count)
		assert.GreaterOrEqual(c.t, row.count, row.perFault*int64(faultCount), "too few %s", row.name)
	}
}

// finishRun stops the workload, runs the final reads, and waits until all replicas record a digest
// at the same index.
func (c *testCluster) finishRun() {
	c.logEvent("finish")
	c.setLoad(false)
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*recoveryTimeout)
	defer cancel()
	require.NoError(c.t, workload.RunFinalReads(ctx, c.engine, c.recorder, c.readHistory()))

	end := c.getReport(c.waitForLeader()).Status.Applied
	c.waitUntil("all replicas have a digest at the same final index", func() bool {
		var digestIndexes []uint64
		for _, name := range c.members {
			digestIndexes = append(digestIndexes, c.getReport(name).LastDigestIndex)
		}
		for range 16 {
			c.commitEntry()
		}
		return digestIndexes[0] >= end && slices.Min(digestIndexes) == slices.Max(digestIndexes)
	})
}

// A table formats text in aligned columns.
type table struct {
	text    strings.Builder
	columns *tabwriter.Writer
}

func newTable(headings ...any) *table {
	t := new(table)
	t.columns = tabwriter.NewWriter(&t.text, 0, 0, 2, ' ', 0)
	t.addRow(headings...)
	return t
}

func (t *table) addRow(cells ...any) {
	fmt.Fprintf(t.columns, strings.Repeat("%v\t", len(cells))+"\n", cells...)
}

func (t *table) String() string {
	_ = t.columns.Flush() // writes to a Builder never fail
	return t.text.String()
}
