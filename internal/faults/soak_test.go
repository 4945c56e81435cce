//go:build linux && faults

package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/faults/process"
)

// growthTolerance is how much each resource may grow in addition to 20%. A leader needs more than a
// follower, and the log grows until the next snapshot.
var growthTolerance = process.Usage{
	process.Heap: 4 << 20, process.Resident: 12 << 20, process.Goroutines: 30, process.Descriptors: 20, process.Disk: 3 << 20,
}

// usageSamples has the resource samples of each process that is never killed.
type usageSamples map[string][]process.Usage

func (u usageSamples) addSample(c *testCluster) {
	for _, name := range slices.Concat(c.protectedMembers, clientNames) {
		usage, err := c.runningProcesses[name].GetUsage()
		require.NoError(c.t, err)
		u[name] = append(u[name], usage)
	}
}

// checkForLeaks compares the medians of the second and the last quarter of the samples. The first
// quarter is warm-up for buffers and caches.
func (u usageSamples) checkForLeaks() (report *table, err error) {
	report = newTable("process", "resource", "second quarter", "last quarter")
	for _, name := range slices.Sorted(maps.Keys(u)) {
		samples := u[name]
		n := len(samples)
		for _, resource := range slices.Sorted(maps.Keys(samples[0])) {
			early, late := computeMedian(samples[n/4:n/2], resource), computeMedian(samples[n*3/4:], resource)
			report.addRow(name, resource, early, late)
			if late > early+early/5+growthTolerance[resource] {
				err = errors.Join(err, fmt.Errorf("%s of %s rose from %d to %d", resource, name, early, late))
			}
		}
	}
	return report, err
}

func computeMedian(samples []process.Usage, resource string) int64 {
	values := make([]int64, len(samples))
	for i, usage := range samples {
		values[i] = usage[resource]
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func TestLeakCheckDistinguishesLeakFromSawtooth(t *testing.T) {
	u := usageSamples{}
	for i := range int64(400) {
		u["n1"] = append(u["n1"], process.Usage{process.Disk: i % 8 << 20, process.Goroutines: 50 + i/2})
	}
	_, err := u.checkForLeaks()
	require.EqualError(t, err, "goroutines of n1 rose from 125 to 225")
}
