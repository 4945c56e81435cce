package storage

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/testutil/testdisk"
	"github.com/tenon/tenon/internal/wire"
)

func TestVoteIsSavedWithItsTermInOneWrite(t *testing.T) {
	var writes []HardState
	s := &StableStore{saved: HardState{7, 3, []byte("old")}, save: func(data []byte) error {
		var state HardState
		err := wire.Decode(data, state.Fields)
		writes = append(writes, state)
		return err
	}}
	require.NoError(t, s.SetUint64([]byte(keyVoteTerm), 7))
	require.Empty(t, writes)
	require.NoError(t, s.Set([]byte(keyCandidate), []byte("new")))
	require.Equal(t, []HardState{{7, 7, []byte("new")}}, writes)
}

func TestLogStoreMeetsRaftsContract(t *testing.T) {
	disk, err := wal.Open(vfs.OS{}, t.TempDir(), 32<<20)
	require.NoError(t, err)
	defer disk.Close()
	s := &LogStore{wal: disk, snapshots: new(SnapshotStore), stable: &StableStore{saved: HardState{Term: 2}}, watchdog: func(err error) { t.Error(err) }}
	require.True(t, s.IsMonotonic())
	require.NoError(t, s.StoreLogs([]*raft.Log{{Index: 1, Term: 1}, {Index: 2, Term: 2}, {Index: 3, Term: 2}}))

	var log raft.Log
	require.NoError(t, s.GetLog(1, &log))
	require.Zero(t, log.AppendedAt, "an older term's entry did not come from its own leader")
	require.NoError(t, s.GetLog(2, &log))
	require.NotZero(t, log.AppendedAt)

	require.NoError(t, s.DeleteRange(3, 3))
	require.Same(t, raft.ErrLogNotFound, s.GetLog(3, &log), "Raft compares with ==")
	require.NoError(t, s.DeleteRange(1, 2))
	require.Same(t, raft.ErrLogNotFound, s.GetLog(2, &log))
	require.NoError(t, s.StoreLog(&raft.Log{Index: 50, Term: 2}), "after a snapshot is installed")
}

// The node may finish its own snapshot while the leader sends one with the same term and index.
func TestSnapshotsWithSameTermAndIndexCanBeOpened(t *testing.T) {
	store, err := OpenSnapshotStore(testdisk.New(), "snapshots", func(err error) { t.Error(err) })
	require.NoError(t, err)
	for range 20 { // their IDs have a random suffix
		sink, err := store.Create(raft.SnapshotVersionMax, 10, 3, raft.Configuration{}, 0, nil)
		require.NoError(t, err)
		require.NoError(t, sink.Close())
		_, state, err := store.Open(sink.ID())
		require.NoError(t, err)
		require.NoError(t, state.Close())
	}
}
