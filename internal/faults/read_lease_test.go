//go:build linux && faults

package faults

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/history"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/faults/process"
)

// The faults in this file let writes commit as early as possible while a process that is not
// notified of them may still hold a read lease.

// maxReadLease bounds the duration of a leader lease and of an engine lease.
const maxReadLease = 400 * time.Millisecond

// shortenElectionTimeout makes followers campaign so often that only the vote hold delays an
// election.
func (c *testCluster) shortenElectionTimeout(followers ...string) (restore func()) {
	c.setFailpoints(failpoint.Settings{ElectionTimeout: 30 * time.Millisecond}, followers...)
	return func() { c.setFailpoints(failpoint.Settings{}, followers...) }
}

// partitionLeaseHolder isolates an engine other than the leader's, so that it receives no
// invalidation.
func (c *testCluster) partitionLeaseHolder() {
	holder := c.shuffleTargets(append(excludeNames(c.members, c.waitForLeader()), "remote"))[0]
	defer c.isolateProcess(holder, c.members...)()
	time.Sleep(maxReadLease * 3 / 2)
}

// transferWithPartitionedHolder transfers leadership while the remote engine is isolated.
func (c *testCluster) transferWithPartitionedHolder() {
	defer c.isolateProcess("remote", c.members...)()
	c.transferLeadership()
	time.Sleep(maxReadLease)
}

// delayTimeoutNow delivers a TimeoutNow only after its sender has abandoned the transfer and resumed
// serving. The sender is isolated then, and does not learn of the election.
func (c *testCluster) delayTimeoutNow() {
	leader := c.waitForLeader()
	deliver := c.addNetworkFault("TimeoutNow is delayed", network.Rule{
		Match: func(f network.Flow) bool { return f.From == leader && !f.Reply }, MatchChunk: isTimeoutNow, Block: true,
	})
	ctx, cancel := context.WithTimeout(c.t.Context(), recoveryTimeout)
	defer cancel()
	_ = c.admin.StepDown(ctx) // the fault makes it fail
	c.commitEntry()
	time.Sleep(maxReadLease / 2)
	defer c.isolateProcess(leader, c.getAllProcesses()...)()
	deliver()
	time.Sleep(maxReadLease * 3 / 2)
}

// restartLeaseVoter restarts the only follower that the leader lease depends on, and has it campaign
// at once. The other follower's vote hold has expired by then.
func (c *testCluster) restartLeaseVoter() {
	voter := c.getKillableMembers()[0]
	for c.waitForLeader() == voter {
		c.transferLeadership()
	}
	leader := c.waitForLeader()
	otherFollower := excludeNames(c.members, leader, voter)[0]
	defer c.isolateProcess(otherFollower, leader)()
	defer c.shortenElectionTimeout(otherFollower)()
	time.Sleep(maxReadLease)

	defer c.isolateProcess(leader, c.getAllProcesses()...)()
	c.killProcesses(voter)
	c.startProcesses(voter)
	defer c.shortenElectionTimeout(voter)()
	time.Sleep(maxReadLease * 2)
}

// partitionLeaseGranter isolates the leader from its followers, and from the remote engine only just
// before the leader lease expires. The engine can renew its lease until then.
func (c *testCluster) partitionLeaseGranter() {
	leader := c.waitForLeader()
	followers := excludeNames(c.members, leader)
	defer c.isolateProcess(leader, followers...)()
	defer c.shortenElectionTimeout(followers...)()
	time.Sleep(maxReadLease * 3 / 4)
	defer c.isolateProcess("remote", c.members...)()
	time.Sleep(maxReadLease * 3 / 2)
}

// driftClocks slows the clocks of the leader or of other lease holders by the bound of read leases,
// and injects another fault meanwhile. That exceeds the bound of sessions.
func (c *testCluster) driftClocks() {
	start := process.Now()
	engines := c.shuffleTargets(append(slices.Clone(c.members), "remote"))
	slowEngines := engines[:1+c.IntN(len(engines)-1)]
	c.setClockDrift(process.MaxReadLeaseDrift, slowEngines)
	time.Sleep(maxReadLease)
	concurrentFaults := []func(){c.partitionLeaseHolder, c.partitionLeaseGranter, c.transferWithPartitionedHolder, c.delayTimeoutNow, c.pauseProcess}
	concurrentFaults[c.IntN(len(concurrentFaults))]()
	c.setClockDrift(0, slowEngines)
	lag := time.Duration(float64(process.Now()-start) * process.MaxReadLeaseDrift)
	c.recorder.RecordObservation(start, history.Op{Client: operatorName, Kind: history.ClockDrift, Duration: lag})
}

func (c *testCluster) setClockDrift(fraction float64, names []string) {
	c.logEvent("set the clock drift of %v to %v", names, fraction)
	for _, name := range names {
		require.NoError(c.t, c.runningProcesses[name].SetClockDrift(fraction))
	}
}
