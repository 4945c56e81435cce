package raftstore_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testdisk"
	"github.com/tenon/tenon/raftstore"
)

// A diskCluster is a three-node cluster on simulated disks, which can be replaced while a node is
// stopped.
type diskCluster struct {
	*testcluster.Cluster
	writeRecorder
	t     *testing.T
	disks map[string]*testdisk.Disk
}

func newDiskCluster(t *testing.T) *diskCluster {
	return &diskCluster{t: t, disks: map[string]*testdisk.Disk{"n1": testdisk.New(), "n2": testdisk.New(), "n3": testdisk.New()}}
}

func (c *diskCluster) start() {
	c.Cluster = testcluster.Start(c.t, 3, func(config *raftstore.Config) { withTestDisk(c.disks[config.ID])(config) })
	c.writeAtLeader(2)
}

func (c *diskCluster) writeAtLeader(repeatCount int) {
	require.NoError(c.t, c.write(c.Node(c.Leader()).Engine(), repeatCount))
}

// killLeaderWithUncommittedEntry kills the leader with an entry that it will have to truncate, and
// returns its ID.
func (c *diskCluster) killLeaderWithUncommittedEntry() string {
	id := c.Leader()
	_, before := c.Node(id).GetLogBounds()
	c.Net.Isolate(id)
	_, err := c.Node(id).Engine().Counter("lost").Add(contextWithTimeout(c.t, 100*time.Millisecond), 1)
	require.ErrorIs(c.t, err, engine.ErrUnknown)
	_, after := c.Node(id).GetLogBounds()
	require.Greater(c.t, after, before)
	c.Kill(id)
	c.writeAtLeader(2)
	return id
}

// compactPastFollower stops a follower, writes until it needs a snapshot to catch up, and returns
// its ID.
func (c *diskCluster) compactPastFollower() string {
	id := c.Followers()[0]
	_, last := c.Node(id).GetLogBounds()
	require.NoError(c.t, c.Stop(id))
	for first := uint64(0); first <= last+2; first, _ = c.Node(c.Leader()).GetLogBounds() {
		c.writeAtLeader(1)
	}
	for _, other := range c.RunningIDs() { // they still cache the entries in memory
		require.NoError(c.t, c.Stop(other))
		c.Restart(other)
	}
	return id
}

// restartAndCatchUp starts node id, and waits until it has applied every write or has failed.
func (c *diskCluster) restartAndCatchUp(id string) error {
	node, err := c.Reopen(c.t.Context(), id)
	if err != nil {
		return err
	}
	c.writeAtLeader(1)
	for range 600 {
		time.Sleep(100 * time.Millisecond)
		if node.Err() != nil || node.Status().Applied == c.Node(c.Leader()).Status().Applied {
			return node.Err()
		}
	}
	return errors.New("the node neither caught up nor failed within 60 s")
}

// A savedVote is a node's persisted Raft term and vote.
type savedVote struct {
	term, voteTerm uint64
	candidate      string
}

func getSavedVote(node *raftstore.Node) (b savedVote) {
	if node != nil {
		b.term, b.voteTerm, b.candidate = node.GetHardState()
	}
	return b
}

func (b savedVote) isAtLeast(old savedVote) bool {
	return b.term >= old.term && (b.voteTerm > old.voteTerm || b.voteTerm == old.voteTerm && b.candidate == old.candidate)
}

// A clusterCrashPoint is a copy of all three disks, just before one node's disk operation.
type clusterCrashPoint struct {
	diskOp
	phase, id    string
	disks        map[string]*testdisk.Disk
	votes        map[string]savedVote
	acknowledged int64
}

// All three nodes crash at once, and any two must then have every write.
func TestDiskClusterCrashAtAnyOperation(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var crashPoints []clusterCrashPoint
		c, phase, nodes := newDiskCluster(t), "bootstrap", func(string) *raftstore.Node { return nil }
		for id, disk := range c.disks {
			disk.BeforeOp = func(op vfs.Op, path string) error {
				mu.Lock()
				defer mu.Unlock()
				b := clusterCrashPoint{diskOp{op, path}, phase, id, map[string]*testdisk.Disk{}, map[string]savedVote{}, c.acknowledged.Load()}
				for id, disk := range c.disks {
					b.votes[id] = getSavedVote(nodes(id))
					b.disks[id] = disk.Kill()
				}
				crashPoints = append(crashPoints, b)
				return nil
			}
		}
		setPhase := func(next string) {
			mu.Lock()
			defer mu.Unlock()
			phase, nodes = next, c.Node
		}
		c.start()
		setPhase("an election")
		oldLeader := c.killLeaderWithUncommittedEntry()
		setPhase("a truncation")
		require.NoError(t, c.restartAndCatchUp(oldLeader))
		setPhase("appends")
		lagging := c.compactPastFollower()
		setPhase("a snapshot install")
		require.NoError(t, c.restartAndCatchUp(lagging))
		setPhase("closing")
		for _, id := range c.IDs {
			require.NoError(t, c.Stop(id))
		}

		require.True(t, slices.ContainsFunc(crashPoints, func(b clusterCrashPoint) bool {
			return b.phase == "a snapshot install" && b.id == lagging && b.op == vfs.Rename && filepath.Base(filepath.Dir(b.path)) == "snapshots"
		}), "no snapshot was installed")

		sampler, caseCount := newCaseSampler(), 0
		for i, b := range crashPoints {
			// Without -disk.all, the rarer phases still sample each kind of operation.
			kind := b.getKind()
			if b.phase == "a truncation" || b.phase == "a snapshot install" {
				kind += b.phase
			}
			crashes := sampler.listCrashModes()
			sampler.Shuffle(len(crashes), func(i, j int) { crashes[i], crashes[j] = crashes[j], crashes[i] })
			for _, crash := range crashes {
				if sampler.shouldRun(kind, 100) {
					others := slices.DeleteFunc(slices.Clone(c.IDs), func(id string) bool { return id == b.id })
					c.requireRecovery(b, crash, others[sampler.IntN(2)], fmt.Sprintf("%s in %s, before operation %d, %s's %v", crash.name, b.phase, i, b.id, b.diskOp))
					caseCount++
				}
			}
		}
		t.Logf("%d crashes at %d operations", caseCount, len(crashPoints))
	})
}

func (c *diskCluster) requireRecovery(b clusterCrashPoint, crash crashMode, other, description string) {
	ids := []string{b.id, other}
	if b.phase == "bootstrap" && b.acknowledged == 0 { // a bootstrap needs every member
		ids = c.IDs
	}
	for _, id := range ids {
		c.disks[id] = crash.apply(b.disks[id])
		require.True(c.t, getSavedVote(c.Restart(id)).isAtLeast(b.votes[id]), "%s lost a term or a vote after %s", id, description)
	}
	e := c.Node(b.id).Engine()
	recorder := requireWrites(c.t, e, b.acknowledged, description)
	require.NoError(c.t, recorder.write(e, 1), description)
	for _, id := range ids {
		require.NoError(c.t, c.Stop(id), description)
	}
}

func TestDiskFaultAtAnyOperationOfCatchUp(t *testing.T) {
	for name, makeStale := range map[string]func(*diskCluster) string{"a truncation": (*diskCluster).killLeaderWithUncommittedEntry, "a snapshot install": (*diskCluster).compactPastFollower} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := newDiskCluster(t)
				c.start()
				id := makeStale(c)
				// Each attempt starts from the same three disks.
				start := map[string]*testdisk.Disk{}
				for _, id := range c.IDs {
					start[id] = c.disks[id].Kill()
				}
				acknowledged := c.acknowledged.Load()
				resetDisks := func() *testdisk.Disk {
					for _, id := range c.IDs {
						require.NoError(t, c.Stop(id))
						c.disks[id] = start[id].Kill()
					}
					for _, other := range c.IDs {
						if other != id {
							c.Restart(other)
						}
					}
					c.Leader()
					c.acknowledged.Store(acknowledged)
					return c.disks[id]
				}

				recorded := recordDiskOps(resetDisks())
				require.NoError(t, c.restartAndCatchUp(id))
				synctest.Wait()
				ops, sampler, caseCount := slices.Clone(*recorded), newCaseSampler(), 0
				for opIndex, op := range ops {
					all := listDiskFaults()
					sampler.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
					for _, fault := range all {
						if sampler.shouldRun(op.getKind(), 100) {
							c.requireFaultTolerated(id, fault, fault.inject(t, resetDisks(), opIndex), fmt.Sprintf("%s at operation %d, %v", fault.name, opIndex, op))
							caseCount++
						}
					}
				}
				t.Logf("%d faults at %d operations", caseCount, len(ops))
			})
		})
	}
}

// requireFaultTolerated requires that node id catches up or stops with the error of fault, that the
// cluster stays available, and that the node recovers after clearFault.
func (c *diskCluster) requireFaultTolerated(id string, fault diskFault, clearFault func(string) bool, description string) {
	if err := c.restartAndCatchUp(id); err != nil {
		require.ErrorContains(c.t, err, fault.expectedText, description)
	}
	if err := c.Stop(id); err != nil {
		require.ErrorContains(c.t, err, fault.expectedText, description)
	}
	clearFault(description)
	c.disks[id] = c.disks[id].Kill()
	require.NoError(c.t, c.restartAndCatchUp(id), description)
	local, err := c.Node(id).Engine().Counter("n").Local().Get(c.t.Context())
	require.NoError(c.t, err, description)
	require.Equal(c.t, c.acknowledged.Load(), local, description)
}

func TestLeaderWithCorruptSnapshotStopsAndNextLeaderSendsSnapshot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newDiskCluster(t)
		c.start()
		laggingFollower, leader := c.compactPastFollower(), c.Leader()
		for path, content := range c.disks[leader].ReadFiles(testDataDir) {
			if filepath.Ext(path) == ".snap" {
				file, err := c.disks[leader].Open(path, vfs.ReadWrite)
				require.NoError(t, err)
				_, err = file.WriteAt([]byte{^content[len(content)/2]}, int64(len(content)/2))
				require.NoError(t, errors.Join(err, file.Close()))
			}
		}
		node := c.Restart(laggingFollower)
		waitForFailure(t, c.Node(leader))
		require.ErrorContains(t, c.Stop(leader), "cannot read the snapshot: stored data is corrupt")
		requireWrites(t, node.Engine(), c.acknowledged.Load(), "after the leader has stopped")
	})
}
