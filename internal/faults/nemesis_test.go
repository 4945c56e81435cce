//go:build linux && faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/history"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/faults/process"
)

// A fault is one nemesis operation. inject starts with all members running, and heals the fault
// before it returns.
type fault struct {
	name      string
	inject    func(*testCluster)
	killCount int // how many members it must be allowed to kill; if over 1, the leader may be required among them
	// largeState is set if it stores megabytes, which the soak would measure as a leak.
	largeState bool
}

var faults = []fault{
	{name: "kill one", inject: func(c *testCluster) { c.crashMembers(1) }, killCount: 1},
	{name: "kill two", inject: func(c *testCluster) { c.crashMembers(2) }, killCount: 2},
	{name: "kill all", inject: func(c *testCluster) { c.crashMembers(3) }, killCount: 3},
	{name: "pause", inject: (*testCluster).pauseProcess},
	{name: "full partition", inject: (*testCluster).injectPartition},
	{name: "one-way partition", inject: (*testCluster).injectOneWayPartition},
	{name: "slow links", inject: func(c *testCluster) { c.waitAndHeal(c.delayLinks()) }},
	{name: "dropped replies", inject: func(c *testCluster) { c.waitAndHeal(c.dropReplies()) }},
	{name: "wall-clock jump", inject: (*testCluster).skewClocks},
	{name: "leadership transfer", inject: (*testCluster).transferLeadership},
	{name: "add and remove a member", inject: (*testCluster).changeMembers, killCount: 1},
	{name: "replace a disk", inject: (*testCluster).replaceDisk, killCount: 1},
	{name: "snapshot install", inject: (*testCluster).forceSnapshotInstall},
	{name: "stalled leader", inject: (*testCluster).stallLeader},
	{name: "stale tail", inject: (*testCluster).createDivergentLogTail},
	{name: "unsynced leader", inject: (*testCluster).killUnsyncedLeader, killCount: 3},
	{name: "wipe one", inject: (*testCluster).wipeOneMember, killCount: 1},
	{name: "wipe two", inject: (*testCluster).wipeTwoMembers, killCount: 3},
	{name: "unmounted volumes", inject: (*testCluster).unmountRandomVolumes, killCount: 3},
	{name: "interrupted transfer", inject: (*testCluster).interruptTransfer},
	{name: "follower partitioned from leader", inject: (*testCluster).partitionFollowerFromLeader},
	{name: "limited bandwidth", inject: (*testCluster).limitBandwidth, largeState: true},
	{name: "read flood", inject: (*testCluster).floodReads, largeState: true},
	{name: "partitioned lease holder", inject: (*testCluster).partitionLeaseHolder},
	{name: "partitioned lease granter", inject: (*testCluster).partitionLeaseGranter},
	{name: "transfer with a lease holder", inject: (*testCluster).transferWithPartitionedHolder},
	{name: "delayed TimeoutNow", inject: (*testCluster).delayTimeoutNow},
	{name: "restarted lease voter", inject: (*testCluster).restartLeaseVoter, killCount: 1},
	{name: "clock drift", inject: (*testCluster).driftClocks},
}

// injectFault runs f as the given step of the schedule. Each step has its own random generator, so
// its choices do not depend on earlier steps.
func (c *testCluster) injectFault(step int, f fault) {
	c.Rand = rand.New(rand.NewPCG(*seed, uint64(step)))
	c.logEvent("step %d: %s", step, f.name)
	f.inject(c)
	c.waitForRecovery()
}

// shuffleTargets returns names in random order, but with the leader first half the time.
func (c *testCluster) shuffleTargets(names []string) []string {
	names = slices.Clone(names)
	c.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	if first, i := c.IntN(2) == 0, slices.Index(names, c.waitForLeader()); first && i >= 0 {
		names[0], names[i] = names[i], names[0]
	}
	return names
}

func (c *testCluster) getKillableMembers() []string {
	return c.shuffleTargets(excludeNames(c.members, c.protectedMembers...))
}
func (c *testCluster) getAllProcesses() []string { return slices.Concat(c.members, clientNames) }

// randomFaultDuration may be shorter than an election, or longer than the session timeout.
func (c *testCluster) randomFaultDuration() time.Duration {
	return c.randomDuration(200*time.Millisecond, 2200*time.Millisecond)
}

func (c *testCluster) waitAndHeal(heal func()) {
	time.Sleep(c.randomFaultDuration())
	heal()
}

// maybeDegradeLinks injects a network fault with probability 1/3, so that faults also overlap.
func (c *testCluster) maybeDegradeLinks() (heal func()) {
	switch c.IntN(6) {
	case 0:
		return c.delayLinks()
	case 1:
		return c.dropReplies()
	}
	return func() {}
}

func (c *testCluster) addNetworkFault(description string, rule network.Rule) (heal func()) {
	c.logEvent("%s", description)
	match := rule.Match
	rule.Match = func(f network.Flow) bool { return f.From != operatorName && f.To != operatorName && match(f) }
	removeRule := c.proxy.AddRule(rule)
	return func() {
		removeRule()
		c.logEvent("healed: %s", description)
	}
}

// matchBetween matches the flows between name and others, in both directions.
func matchBetween(name string, others ...string) func(network.Flow) bool {
	return func(f network.Flow) bool {
		return f.From == name && slices.Contains(others, f.To) || f.To == name && slices.Contains(others, f.From)
	}
}

func (c *testCluster) isolateProcess(name string, others ...string) (heal func()) {
	return c.addNetworkFault(fmt.Sprint(name, " is partitioned from ", others), network.Rule{Match: matchBetween(name, others...), Block: true})
}

func (c *testCluster) delayLinks() (heal func()) {
	name, delay := c.shuffleTargets(c.getAllProcesses())[0], c.randomDuration(5*time.Millisecond, 150*time.Millisecond)
	return c.addNetworkFault(fmt.Sprint(name, "'s links are delayed by ", delay), network.Rule{Match: matchBetween(name, c.getAllProcesses()...), Delay: delay})
}

func (c *testCluster) dropReplies() (heal func()) {
	oneIn := 4 + c.IntN(12)
	return c.addNetworkFault(fmt.Sprint("one reply in ", oneIn, " is dropped"), network.Rule{
		Match: func(f network.Flow) bool { return f.Reply },
		Drop:  func([]byte) bool { return rand.N(oneIn) == 0 },
	})
}

func (c *testCluster) crashMembers(n int) {
	targets := c.getKillableMembers()[:n]
	defer c.maybeDegradeLinks()()
	time.Sleep(c.randomDuration(0, 200*time.Millisecond))
	c.killProcesses(targets...)
	time.Sleep(c.randomFaultDuration() / time.Duration(n))
	c.startProcesses(targets...)
}

func (c *testCluster) pauseProcess() {
	name, d := c.shuffleTargets(c.getAllProcesses())[0], c.randomFaultDuration()+500*time.Millisecond
	defer c.maybeDegradeLinks()()
	c.logEvent("pause %s for %v", name, d)
	c.runningProcesses[name].Pause(d)
}

// injectPartition isolates a process from all others, from the members, or from one member.
func (c *testCluster) injectPartition() {
	name := c.shuffleTargets(c.getAllProcesses())[0]
	others := [][]string{c.getAllProcesses(), c.members, c.shuffleTargets(excludeNames(c.members, name))[:1]}[c.IntN(3)]
	defer c.maybeDegradeLinks()()
	c.waitAndHeal(c.isolateProcess(name, others...))
}

func (c *testCluster) injectOneWayPartition() {
	name := c.shuffleTargets(c.members)[0]
	directions := []struct {
		description string
		match       func(network.Flow) bool
	}{
		{"cannot send", func(f network.Flow) bool { return f.From == name }},
		{"cannot receive", func(f network.Flow) bool { return f.To == name }},
		{"cannot dial", func(f network.Flow) bool { return f.From == name && !f.Reply }},
		{"cannot be dialed", func(f network.Flow) bool { return f.To == name && !f.Reply }},
	}
	direction := directions[c.IntN(len(directions))]
	defer c.maybeDegradeLinks()()
	c.waitAndHeal(c.addNetworkFault(name+" "+direction.description, network.Rule{Match: direction.match, Block: true}))
}

// skewClocks offsets every wall clock by up to a day, and then resets it.
func (c *testCluster) skewClocks() {
	c.waitForLeader()
	start := process.Now()
	_, term := c.findLeader(c.members)
	c.commitEntry() // so that the term's leader has read its clock
	for _, name := range c.getAllProcesses() {
		c.setFailpoints(failpoint.Settings{WallOffset: c.randomDuration(-24*time.Hour, 24*time.Hour)}, name)
	}
	if c.IntN(3) == 0 {
		c.transferLeadership()
	}
	time.Sleep(c.randomFaultDuration())
	c.setFailpoints(failpoint.Settings{}, c.getAllProcesses()...)
	time.Sleep(pollInterval) // a leader samples the wall clock only periodically
	c.commitEntry()
	if _, currentTerm := c.findLeader(c.members); currentTerm != term {
		c.recorder.RecordObservation(start, history.Op{Client: operatorName, Kind: history.ClockSkew})
	}
}

func (c *testCluster) transferLeadership() {
	c.logEvent("transfer leadership")
	c.retryUntilSuccess("transfer leadership", c.admin.StepDown)
}

func (c *testCluster) changeMembers() {
	removedMember, addedMember := c.getKillableMembers()[0], excludeNames(nodeNames, c.members...)[0]
	spec := process.Spec{Name: addedMember, Addrs: getAddrs(excludeNames(nodeNames, addedMember), getNodeAddr)}
	if c.IntN(2) == 0 {
		spec = process.Spec{Name: addedMember, Peers: getPeers(nodeNames)}
	}
	c.joinMember(spec)
	c.logEvent("remove %s", removedMember)
	c.retryUntilSuccess("remove "+removedMember, func(ctx context.Context) error {
		if err := c.admin.RemoveMember(ctx, removedMember); !errors.Is(err, engine.ErrNotFound) {
			return err
		}
		return nil
	})
	c.members = excludeNames(c.members, removedMember)
	time.Sleep(c.randomDuration(0, 500*time.Millisecond)) // the removed member must not serve during this time
	c.killProcesses(removedMember)
	for _, name := range c.members { // as an operator would update the members' command lines
		if spec := c.specs[name]; spec.Peers != nil {
			spec.Peers = getPeers(c.members)
			c.specs[name] = spec
		}
	}
}

func (c *testCluster) replaceDisk() {
	name := c.getKillableMembers()[0]
	c.killProcesses(name)
	c.joinMember(process.Spec{Name: name, Addrs: getAddrs(excludeNames(nodeNames, name), getNodeAddr), Replace: true})
}

// joinMember adds a member, and waits until it is a voter.
func (c *testCluster) joinMember(spec process.Spec) {
	c.startWithEmptyDataDir(spec)
	if !slices.Contains(c.members, spec.Name) {
		c.members = append(c.members, spec.Name)
	}
	c.waitUntilVoter(spec.Name)
}

// startWithEmptyDataDir starts a member on an empty data directory. Half the time it is killed
// and restarted while it joins.
func (c *testCluster) startWithEmptyDataDir(spec process.Spec) {
	c.createProcess(spec)
	if c.IntN(2) == 0 {
		time.Sleep(c.randomDuration(0, 200*time.Millisecond))
		c.killProcesses(spec.Name)
		c.startProcesses(spec.Name)
	}
}

func (c *testCluster) waitUntilVoter(name string) {
	c.waitUntil(name+" is a voter", func() bool {
		return slices.ContainsFunc(c.getReport(name).Status.Members, func(m client.Member) bool { return m.ID == name && m.Role != client.Learner })
	})
}

// forceSnapshotInstall isolates a follower until its next log entry is compacted, and repeats until
// it has installed a snapshot.
func (c *testCluster) forceSnapshotInstall() {
	const entriesToForceSnapshot = 700 // entries between two snapshots, plus the trailing entries that are kept
	name := c.shuffleTargets(excludeNames(c.members, c.waitForLeader()))[0]
	before := c.getReport(name).SnapshotInstalls
	c.waitUntil(name+" installs a snapshot", func() bool {
		heal := c.isolateProcess(name, c.members...)
		for range entriesToForceSnapshot {
			c.commitEntry()
		}
		switch c.IntN(3) {
		case 0:
			c.dropInstallReplies(name, heal)
		case 1:
			c.interruptInstall(name, heal)
		default:
			heal()
		}
		return pollUntil(3*time.Second, func() bool { return c.getReport(name).SnapshotInstalls > before })
	})
}

// The faults below target races that a random schedule is unlikely to hit. They are best effort,
// and do not fail if they miss.

// dropInstallReplies calls reconnect for an isolated follower, and drops its replies so that the leader
// sends the snapshot three times.
func (c *testCluster) dropInstallReplies(name string, reconnect func()) {
	const dropCount = 2
	var replies atomic.Int64
	defer c.addNetworkFault(name+"'s first replies to a snapshot are dropped", network.Rule{
		Match: func(f network.Flow) bool { return f.From == name && f.Reply },
		Drop:  func(chunk []byte) bool { return isInstallReply(chunk) && replies.Add(1) <= dropCount },
	})()
	reconnect()
	if pollUntil(3*time.Second, func() bool { return replies.Load() > dropCount }) {
		c.logEvent("%s has been sent a snapshot again", name)
		c.waitAndHeal(c.dropReplies()) // affects the first entries after the snapshot
	}
}

// interruptInstall calls reconnect for an isolated follower, and isolates it again when the snapshot
// transfer starts. The leader may time out on that transfer, which then arrives late.
func (c *testCluster) interruptInstall(name string, reconnect func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	defer c.addNetworkFault("watch for a snapshot sent to "+name, network.Rule{
		Match: func(f network.Flow) bool { return f.To == name && !f.Reply },
		Drop: func(chunk []byte) bool {
			if isInstall(chunk) {
				cancel()
			}
			return false
		},
	})()
	reconnect()
	<-ctx.Done()
	heal := c.isolateProcess(name, c.members...)
	time.Sleep(time.Second)
	c.waitAndHeal(heal)
}

// stallLeader isolates the leader and stalls its main loop, so that it does not step down while the
// others elect a new one.
func (c *testCluster) stallLeader() {
	const stall = 2 * time.Second
	leader := c.waitForLeader()
	c.setFailpoints(failpoint.Settings{LoopStall: stall}, leader)
	time.Sleep(100 * time.Millisecond)
	heal := c.isolateProcess(leader, c.members...)
	time.Sleep(stall)
	c.setFailpoints(failpoint.Settings{}, leader)
	heal()
}

// createDivergentLogTail leaves an uncommitted entry in a leader's log. The new leader's first write is
// slow, and its appends to the old leader fail meanwhile. So Raft backs off, and then sends an
// empty append with the commit index of a divergent log.
func (c *testCluster) createDivergentLogTail() {
	oldLeader := c.waitForLeader()
	others := excludeNames(c.members, oldLeader)
	c.setFailpoints(failpoint.Settings{LoopStall: 1200 * time.Millisecond}, others...)
	defer c.addNetworkFault("only heartbeats pass between "+oldLeader+" and the others", network.Rule{Match: matchBetween(oldLeader, others...), Drop: isAppend})()
	time.Sleep(100 * time.Millisecond)

	var newLeader string
	heal := c.isolateProcess(oldLeader, others...)
	elected := pollUntil(5*time.Second, func() bool {
		newLeader, _ = c.findLeader(others)
		return newLeader != ""
	})
	heal()
	time.Sleep(200 * time.Millisecond)
	c.setFailpoints(failpoint.Settings{}, others...)
	if elected {
		applied := c.getReport(newLeader).Status.Applied
		pollUntil(2*time.Second, func() bool { return c.getReport(newLeader).Status.Applied > applied })
	}
}

// killUnsyncedLeader kills a leader before it has fsynced an entry, together with the only follower
// that has the entry. The leader and the other follower then restart and form the quorum.
func (c *testCluster) killUnsyncedLeader() {
	leader := c.waitForLeader()
	followers := c.shuffleTargets(excludeNames(c.members, leader))
	upToDateFollower, laggingFollower := followers[0], followers[1]
	heal := c.isolateProcess(laggingFollower, leader, upToDateFollower)
	c.setFailpoints(failpoint.Settings{SyncStall: 5 * time.Second}, leader)
	time.Sleep(200 * time.Millisecond)
	c.killProcesses(leader, upToDateFollower)
	c.killProcesses(laggingFollower) // also discards the traffic that the proxy has blocked
	heal()
	c.startProcesses(leader, laggingFollower)
	c.commitEntry()
	c.startProcesses(upToDateFollower)
}
