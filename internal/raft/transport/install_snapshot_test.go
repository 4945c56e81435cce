package transport

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/testutil/testdisk"
)

// A testFollower is a hashicorp/raft follower over the real stores and inboundFilter. The test acts
// as its leader.
type testFollower struct {
	raft.MockFSM
	t            *testing.T
	raft         *raft.Raft
	wal          *wal.Log
	logs         *storage.LogStore
	leader       *raft.InmemTransport
	restoreCount int
}

const (
	leaderTerm    = 3
	snapshotIndex = 10
)

var leaderHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("l")}

func startTestFollower(t *testing.T) *testFollower {
	fsys, watchdog := testdisk.New(), storage.Watchdog(func(err error) { t.Error(err) })
	log, err := wal.Open(fsys, "log", 32<<20)
	require.NoError(t, err)
	snapshots, err := storage.OpenSnapshotStore(fsys, "snapshots", watchdog)
	require.NoError(t, err)
	logs := storage.NewLogStore(log, new(storage.StableStore), snapshots, watchdog, 0)
	_, followerTransport := raft.NewInmemTransport("f")
	_, leaderTransport := raft.NewInmemTransport("l")
	leaderTransport.Connect("f", followerTransport)
	f := &testFollower{t: t, wal: log, logs: logs, leader: leaderTransport}
	wrapped := &Transport{rpcSender: followerTransport, consumerCh: make(chan raft.RPC)}
	follower, err := raft.NewRaft(raftconfig.New("follower", discardLogger), f, logs, raft.NewInmemStore(), snapshots, wrapped)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, follower.Shutdown().Error()) })
	getServers := func() []raft.Server { return follower.GetConfiguration().Configuration().Servers }
	go inboundFilter{snapshots, wrapped.consumerCh, getServers, new(commitFloor), new(voteGuard), func(*raft.AppendEntriesRequest) error { return nil }}.run(t.Context(), followerTransport.Consumer())
	f.raft = follower
	return f
}

func (f *testFollower) Restore(io.ReadCloser) error {
	f.restoreCount++
	return nil
}

// sendSnapshot sends an InstallSnapshot RPC as the leader of term.
func (f *testFollower) sendSnapshot(term, index uint64) (response raft.InstallSnapshotResponse) {
	data := strings.NewReader("state")
	require.NoError(f.t, f.leader.InstallSnapshot("follower", "f", &raft.InstallSnapshotRequest{
		RPCHeader: leaderHeader, SnapshotVersion: raft.SnapshotVersionMax, Term: term, Size: data.Size(),
		LastLogIndex: index, LastLogTerm: leaderTerm, Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}, &response, data))
	require.Zero(f.t, data.Len(), "the rest would be read as the next message")
	return response
}

func (f *testFollower) installSnapshot() {
	require.True(f.t, f.sendSnapshot(leaderTerm, snapshotIndex).Success)
}

// sendEntry reports whether the follower accepts entry, sent with a previous entry of the same
// term.
func (f *testFollower) sendEntry(entry raft.Log, commit uint64) bool {
	var resp raft.AppendEntriesResponse
	require.NoError(f.t, f.leader.AppendEntries("follower", "f", &raft.AppendEntriesRequest{
		RPCHeader: leaderHeader, Term: entry.Term, PrevLogEntry: entry.Index - 1, PrevLogTerm: entry.Term,
		Entries: []*raft.Log{&entry}, LeaderCommitIndex: commit,
	}, &resp))
	return resp.Success
}

func (f *testFollower) requireAppend(index, commit uint64) {
	require.True(f.t, f.sendEntry(raft.Log{Index: index, Term: leaderTerm}, commit), "entry %d was rejected", index)
}

func TestRetriedInstallSnapshotSucceedsAndRestoresOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startTestFollower(t)
		for range 3 {
			f.installSnapshot()
		}
		require.Equal(t, 1, f.restoreCount)
	})
}

func TestRetriedAppendAfterSnapshotSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startTestFollower(t)
		f.installSnapshot()
		f.requireAppend(snapshotIndex+1, 0)
		f.requireAppend(snapshotIndex+1, 0)
	})
}

// The duplicate snapshot was delayed by a partition, and its RPC timed out on the leader long ago.
func TestDelayedSnapshotKeepsLaterEntries(t *testing.T) {
	for name, first := range map[string]uint64{"from a snapshot": snapshotIndex + 1, "from entries": 1} {
		t.Run("after a start "+name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := startTestFollower(t)
				if first > 1 {
					f.installSnapshot()
				}
				for index := first; index <= snapshotIndex+1; index++ {
					f.requireAppend(index, 0)
				}
				f.installSnapshot()
				require.NoError(t, f.logs.GetLog(snapshotIndex+1, new(raft.Log)), "the leader has counted this entry as replicated")
				f.requireAppend(snapshotIndex+2, snapshotIndex+2)
				synctest.Wait()
				require.Len(t, f.Logs(), int(snapshotIndex+3-first))
			})
		})
	}
}

func TestDelayedSnapshotDoesNotRollBackState(t *testing.T) {
	for name, commit := range map[string]uint64{"committed": snapshotIndex + 1, "not known to be committed": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := startTestFollower(t)
				for index := range uint64(snapshotIndex) {
					f.requireAppend(index+1, 0)
				}
				members := raft.Configuration{Servers: []raft.Server{{ID: "leader", Address: "l"}}}
				require.True(t, f.sendEntry(raft.Log{
					Index: snapshotIndex + 1, Term: leaderTerm, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members),
				}, commit))
				f.installSnapshot()
				require.Equal(t, members, f.raft.GetConfiguration().Configuration())
				require.Equal(t, commit, f.raft.AppliedIndex())
				require.Zero(t, f.restoreCount)
			})
		})
	}
}

func TestReplicationResumesAfterOutdatedSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startTestFollower(t)
		f.installSnapshot()
		require.True(t, f.sendSnapshot(leaderTerm, snapshotIndex-3).Success)
		for index := uint64(snapshotIndex - 2); index <= snapshotIndex+1; index++ {
			f.requireAppend(index, index)
		}
		synctest.Wait()
		require.Equal(t, 1, f.restoreCount)
		require.Len(t, f.Logs(), 1)
	})
}

func TestRedundantSnapshotStillUpdatesTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startTestFollower(t)
		f.installSnapshot()
		require.Equal(t, raft.InstallSnapshotResponse{Term: leaderTerm + 1, Success: true}, f.sendSnapshot(leaderTerm+1, snapshotIndex))
		require.Equal(t, raft.InstallSnapshotResponse{Term: leaderTerm + 1}, f.sendSnapshot(leaderTerm, snapshotIndex))
	})
}

func TestSnapshotReplacesDivergentLog(t *testing.T) {
	for name, end := range map[string]uint64{"before": snapshotIndex - 1, "at": snapshotIndex, "after": snapshotIndex + 5} {
		t.Run("and ends "+name+" it", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := startTestFollower(t)
				for index := range end {
					require.True(t, f.sendEntry(raft.Log{Index: index + 1, Term: leaderTerm - 1, Data: []byte("fork")}, 0))
				}
				f.installSnapshot()
				require.False(t, f.sendEntry(raft.Log{Index: snapshotIndex + 2, Term: leaderTerm}, 0), "that would leave a gap")
				f.requireAppend(snapshotIndex+1, 0)
				f.requireAppend(snapshotIndex+2, snapshotIndex+2)
				synctest.Wait()
				require.Equal(t, [][]byte{nil, nil}, f.Logs())
				first, last := f.wal.Bounds()
				require.Equal(t, []uint64{snapshotIndex + 1, snapshotIndex + 2}, []uint64{first, last})
			})
		})
	}
}

func TestTransportRejectsStubEntry(t *testing.T) {
	sender, args := new(spySender), &raft.AppendEntriesRequest{Entries: []*raft.Log{{Type: storage.LogStub}}}
	require.Error(t, (&Transport{rpcSender: sender, asyncAppend: new(storage.AsyncAppend)}).AppendEntries("n2", "there", args, new(raft.AppendEntriesResponse)))
	require.Zero(t, sender.entryCount)
}
