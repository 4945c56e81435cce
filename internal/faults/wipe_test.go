//go:build linux && faults

package faults

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/faults/history"
	"github.com/tenon/tenon/internal/faults/process"
	"github.com/tenon/tenon/internal/faults/workload"
	"github.com/tenon/tenon/raftstore"
)

// The faults in this file restart members on empty data directories, with their previous
// configuration, as a supervisor does.

// wipeOneMember requires a wiped member to rejoin automatically.
func (c *testCluster) wipeOneMember() {
	name := c.getKillableMembers()[0]
	heal := c.maybeDegradeLinks()
	c.killProcesses(name)
	c.logEvent("wipe %s", name)
	c.startWithEmptyDataDir(c.specs[name])
	c.waitAndHeal(heal)
	c.waitUntilVoter(name)
}

// wipeTwoMembers requires two wiped members to wait and to log the recovery command, and to rejoin
// automatically once the third has been recovered.
func (c *testCluster) wipeTwoMembers() {
	c.killProcesses(c.members...)
	survivor := c.findLongestLog()
	wiped := excludeNames(c.members, survivor)
	c.logEvent("wipe %v", wiped)
	logSizes := map[string]int{}
	for _, name := range wiped {
		logSizes[name] = len(c.readLog(name))
		c.createProcess(c.specs[name])
	}
	time.Sleep(c.randomDuration(0, time.Second))
	c.startProcesses(survivor)
	for _, name := range wiped {
		c.waitUntil(name+" logs the recovery command", func() bool { return strings.Contains(c.readLog(name)[logSizes[name]:], "tenon recover") })
	}

	c.killProcesses(survivor)
	c.logEvent("recover %s", survivor)
	_, err := raftstore.Recover(c.t.Context(), raftstore.RecoverConfig{Dir: c.getPath(survivor), LongestLease: workload.LongestLease})
	require.NoError(c.t, err)
	c.recordNewCluster()
	c.startProcesses(survivor)
	c.connectOperator() // an Admin is bound to its first cluster ID
	for _, name := range wiped {
		c.waitUntilVoter(name)
	}
}

// findLongestLog returns a stopped member that has every acknowledged write. A
// recovery from any other may lose some, which the checks would report.
func (c *testCluster) findLongestLog() string {
	var logs []raftstore.Recovery
	for _, name := range c.members {
		log, err := raftstore.Recover(c.t.Context(), raftstore.RecoverConfig{Dir: c.getPath(name), DryRun: true})
		require.NoError(c.t, err)
		logs = append(logs, log)
	}
	c.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
	return slices.MaxFunc(logs, func(a, b raftstore.Recovery) int {
		return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Index, b.Index))
	}).ID
}

func (c *testCluster) readLog(name string) string {
	text, err := os.ReadFile(c.getPath(name + ".log"))
	require.NoError(c.t, err)
	return string(text)
}

// recordNewCluster must be called while no member applies entries.
func (c *testCluster) recordNewCluster() {
	c.recorder.RecordObservation(process.Now(), history.Op{Client: operatorName, Kind: history.NewCluster})
}

// unmountVolumes kills all members, runs two of them on empty data directories, and then restarts
// all on their original directories. The checkers detect any request that the two have served.
func (c *testCluster) unmountVolumes(first, second string) {
	c.killProcesses(c.members...)
	c.logEvent("unmount the volumes of %s and %s", first, second)
	unmounted := []string{first, second}
	for _, name := range unmounted {
		require.NoError(c.t, os.Rename(c.getPath(name), c.getPath(name+".unmounted")))
	}
	c.startProcesses(unmounted...)
	time.Sleep(time.Second + c.randomFaultDuration())
	c.killProcesses(unmounted...)
	for _, name := range unmounted {
		require.NoError(c.t, os.RemoveAll(c.getPath(name)))
		require.NoError(c.t, os.Rename(c.getPath(name+".unmounted"), c.getPath(name)))
	}
	c.startProcesses(c.members...)
}

func (c *testCluster) unmountRandomVolumes() {
	members := c.shuffleTargets(c.members)
	c.unmountVolumes(members[0], members[1])
}
