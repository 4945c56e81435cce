//go:build linux && faults

package faults

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/history"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/faults/process"
	"github.com/tenon/tenon/internal/faults/workload"
)

const (
	// recoveryTimeout bounds every wait for progress after the faults are healed.
	recoveryTimeout = time.Minute
	pollInterval    = 20 * time.Millisecond
	// shortSessionTimeout is chosen so that some faults expire sessions and others do not.
	shortSessionTimeout = 2 * time.Second
	// operatorName is the harness's own process name at the proxy. No fault rule matches it.
	operatorName = "operator"
)

// The process names. One node name is unused, except during a membership change.
var (
	nodeNames   = []string{"n1", "n2", "n3", "n4"}
	clientNames = []string{"remote", "redis"}
)

// getNodeAddr and getRedisAddr return a node's virtual addresses.
func getNodeAddr(name string) string {
	return fmt.Sprint("127.0.0.1:", 1+slices.Index(nodeNames, name))
}
func getRedisAddr(name string) string {
	return fmt.Sprint("127.0.0.1:", 11+slices.Index(nodeNames, name))
}

func getAddrs(names []string, getAddr func(string) string) (addrs []string) {
	for _, name := range names {
		addrs = append(addrs, getAddr(name))
	}
	return addrs
}

func excludeNames(names []string, excluded ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(excluded, name) })
}

// A clusterConfig holds the parameters of one run.
type clusterConfig struct {
	program          string
	plantedBug       string
	tasks            workload.TaskSet
	protectedMembers []string // members that are never killed or removed

	topology       topology
	sessionTimeout time.Duration // the default is shortSessionTimeout
}

// A topology is how a cluster is created.
type topology string

const (
	staticPeers        topology = ""
	joinedToSingleNode topology = "grown" // from a single node that the others join
	singleNode         topology = "single node"
)

func getPeers(members []string) map[string]string {
	peers := map[string]string{}
	for _, name := range members {
		peers[name] = getNodeAddr(name)
	}
	return peers
}

// A testCluster is three members and two client processes under load. Only its test's goroutine may
// use it.
type testCluster struct {
	clusterConfig
	*rand.Rand
	t           *testing.T
	dir         string
	scheduleLog *os.File
	proxy       *network.Proxy
	recorder    *history.Recorder
	engine      *engine.Engine // the operator's client
	admin       *client.Admin

	members          []string
	specs            map[string]process.Spec
	runningProcesses map[string]*process.Process
	isLoadEnabled    bool               // the workload runs, also in any process that starts later
	snapshotInstalls int64              // snapshots installed by processes that have been killed
	leaseStats       process.LeaseStats // likewise
}

func newTestCluster(t *testing.T, config clusterConfig) *testCluster {
	c := &testCluster{
		clusterConfig: config, Rand: rand.New(rand.NewPCG(*seed, 0)), t: t, dir: createArtifactDir(t),
		specs: map[string]process.Spec{}, runningProcesses: map[string]*process.Process{},
	}
	var err error
	require.NoError(t, os.Mkdir(c.getPath("history"), 0o700))
	c.scheduleLog, err = os.Create(c.getPath("schedule.txt"))
	require.NoError(t, err)
	c.recorder, err = history.NewRecorder(c.getPath("history"), operatorName, process.Now)
	require.NoError(t, err)
	c.proxy, err = network.NewProxy()
	require.NoError(t, err)
	t.Cleanup(c.close)
	c.logEvent("seed %d", *seed)

	c.createMembers()
	c.connectOperator()
	c.retryUntilSuccess("prepare", func(ctx context.Context) error { return workload.Prepare(ctx, c.engine) })
	c.createRemoteClient("remote")
	c.createProcess(process.Spec{Name: "redis", Role: process.Redis, Addrs: getAddrs(nodeNames, getRedisAddr)})
	c.setLoad(true)
	return c
}

func (c *testCluster) createMembers() {
	if c.topology == staticPeers {
		c.members = slices.Clone(nodeNames[:3])
		for _, name := range c.members {
			c.createProcess(process.Spec{Name: name, Peers: getPeers(c.members)})
		}
	} else {
		c.members = []string{nodeNames[0]}
		c.createProcess(process.Spec{Name: nodeNames[0]})
	}
	if c.waitForLeader(); c.topology == joinedToSingleNode {
		for _, name := range nodeNames[1:3] {
			c.joinMember(process.Spec{Name: name, Addrs: []string{getNodeAddr(nodeNames[0])}})
		}
	}
}

func (c *testCluster) getOperatorConfig() client.Config {
	return client.Config{Addrs: getAddrs(nodeNames, getNodeAddr), Dial: network.NewDialer(c.proxy.Addr(), operatorName)}
}

func (c *testCluster) connectOperator() {
	if c.engine != nil {
		c.engine.Close()
	}
	c.retryUntilSuccess("connect", func(ctx context.Context) (err error) {
		if c.admin, err = client.NewAdmin(ctx, c.getOperatorConfig()); err == nil {
			c.engine, err = client.Dial(ctx, c.getOperatorConfig())
		}
		return err
	})
}

func (c *testCluster) createRemoteClient(name string) {
	c.createProcess(process.Spec{Name: name, Role: process.Remote, Addrs: getAddrs(nodeNames, getNodeAddr)})
	c.waitUntil(name+" connects", func() bool { return c.getReport(name).Open })
}

// sendRedisCommand sends one command to the Redis port of member. It is safe for
// concurrent use.
func (c *testCluster) sendRedisCommand(ctx context.Context, member string, args ...string) ([]string, error) {
	return workload.SendRedisCommand(ctx, func(ctx context.Context) (net.Conn, error) {
		return network.NewDialer(c.proxy.Addr(), operatorName)(ctx, getRedisAddr(member))
	}, args...)
}

// createArtifactDir returns a temporary directory that is kept if the test fails.
func createArtifactDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "tenon-faults-") //nolint:usetesting // t.TempDir is removed even on failure
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-seed %d; the schedule, history, logs and data directories are in %s", *seed, dir)
		} else {
			require.NoError(t, os.RemoveAll(dir))
		}
	})
	return dir
}

func (c *testCluster) close() {
	if c.engine != nil {
		c.engine.Close()
	}
	process.Kill(slices.Collect(maps.Values(c.runningProcesses))...)
	c.proxy.Close()
	c.recorder.Close()
	c.scheduleLog.Close()
}

func (c *testCluster) getPath(name string) string { return filepath.Join(c.dir, name) }

// logEvent appends a line to the schedule file, with a timestamp from the history's clock.
func (c *testCluster) logEvent(format string, args ...any) {
	_, err := fmt.Fprintln(c.scheduleLog, int64(process.Now()), fmt.Sprintf(format, args...))
	require.NoError(c.t, err)
}

// createProcess starts a process. A member gets an empty data directory.
func (c *testCluster) createProcess(spec process.Spec) {
	spec.HistoryDir, spec.Planted, spec.Tasks = c.getPath("history"), c.plantedBug, c.tasks
	spec.SessionTimeout = cmp.Or(c.sessionTimeout, shortSessionTimeout)
	if spec.Role == process.Member {
		spec.Dir, spec.Addr, spec.RedisAddr = c.getPath(spec.Name), getNodeAddr(spec.Name), getRedisAddr(spec.Name)
		require.NoError(c.t, os.RemoveAll(spec.Dir))
	}
	c.specs[spec.Name] = spec
	c.startProcesses(spec.Name)
}

func (c *testCluster) startProcesses(names ...string) {
	c.logEvent("start %v", names)
	for _, name := range names {
		spec := c.specs[name]
		spec.Seed = c.Uint64()
		p, err := process.Start(c.program, spec, c.proxy, c.getPath(name+".log"))
		require.NoError(c.t, err)
		if c.runningProcesses[name] = p; c.isLoadEnabled {
			require.NoError(c.t, p.SetLoad(true))
		}
	}
}

// killProcesses first requests a report from each process, to verify that it has not crashed on its
// own.
func (c *testCluster) killProcesses(names ...string) {
	var targets []*process.Process
	for _, name := range names {
		c.snapshotInstalls += c.getReport(name).SnapshotInstalls
		leaseStats, err := c.runningProcesses[name].GetLeaseStats()
		require.NoError(c.t, err)
		c.leaseStats.Add(leaseStats)
		targets = append(targets, c.runningProcesses[name])
		delete(c.runningProcesses, name)
	}
	c.logEvent("kill %v", names)
	process.Kill(targets...)
}

func (c *testCluster) setLoad(enabled bool) {
	c.isLoadEnabled = enabled
	for _, p := range c.runningProcesses {
		require.NoError(c.t, p.SetLoad(enabled))
	}
}

func (c *testCluster) getReport(name string) process.Report {
	report, err := c.runningProcesses[name].GetReport()
	require.NoError(c.t, err)
	return report
}

func (c *testCluster) setFailpoints(settings failpoint.Settings, names ...string) {
	c.logEvent("set %v to %+v", names, settings)
	for _, name := range names {
		require.NoError(c.t, c.runningProcesses[name].SetFailpoints(settings))
	}
}

// pollUntil reports whether condition becomes true within timeout.
func pollUntil(timeout time.Duration, condition func() bool) bool {
	for end := time.Now().Add(timeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

func (c *testCluster) waitUntil(description string, condition func() bool) {
	require.True(c.t, pollUntil(recoveryTimeout, condition), "timed out after %v waiting until %s", recoveryTimeout, description)
}

// retryUntilSuccess retries call until it succeeds, and fails the test after recoveryTimeout.
func (c *testCluster) retryUntilSuccess(description string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), recoveryTimeout)
	defer cancel()
	var err error
	pollUntil(recoveryTimeout, func() bool {
		err = call(ctx)
		return err == nil
	})
	require.NoError(c.t, err, "cannot %s", description)
}

// findLeader returns the highest term among members, and the member that reports itself as its
// leader, if any.
func (c *testCluster) findLeader(members []string) (leader string, term uint64) {
	for _, name := range members {
		status := c.getReport(name).Status
		if status.Term > term {
			leader, term = "", status.Term
		}
		if status.Term == term && status.Leader == name {
			leader = name
		}
	}
	return leader, term
}

// waitForLeader waits until all members agree on one leader, and returns it.
func (c *testCluster) waitForLeader() (leader string) {
	c.waitUntil("all members follow one leader", func() bool {
		leader, _ = c.findLeader(c.members)
		return leader != "" && !slices.ContainsFunc(c.members, func(name string) bool { return c.getReport(name).Status.Leader != leader })
	})
	return leader
}

// commitEntry waits until the cluster has committed one more log entry.
func (c *testCluster) commitEntry() {
	c.retryUntilSuccess("write", func(ctx context.Context) error { return c.engine.Counter(operatorName).Set(ctx, 1) })
}

// waitForRecovery waits until the cluster has a leader and commits a write, and then gives the
// clients time to complete calls.
func (c *testCluster) waitForRecovery() {
	c.waitForLeader()
	c.commitEntry()
	time.Sleep(c.randomDuration(100*time.Millisecond, 500*time.Millisecond))
}

func (c *testCluster) randomDuration(minimum, maximum time.Duration) time.Duration {
	return minimum + time.Duration(c.Int64N(int64(maximum-minimum)))
}

func (c *testCluster) readHistory() history.History {
	h, err := history.Read(c.getPath("history"), process.Now())
	require.NoError(c.t, err)
	return h
}
