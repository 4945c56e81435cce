package datadir

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
)

func TestLogSupersededBySnapshotIsDropped(t *testing.T) {
	for name, snapshot := range map[string]*raft.SnapshotMeta{"log ends before the snapshot": {Index: 9, Term: 3}, "log diverges from the snapshot": {Index: 2, Term: 3}} {
		t.Run(name, func(t *testing.T) {
			disk, err := wal.Open(vfs.OS{}, t.TempDir(), 32<<20)
			require.NoError(t, err)
			defer disk.Close()
			require.NoError(t, disk.Append([]wal.Entry{{Index: 1, Term: 1}, {Index: 2, Term: 2}, {Index: 3, Term: 2}}))
			require.NoError(t, (&dataDir{wal: disk}).reconcileLogWithSnapshot(snapshot))
			_, last := disk.Bounds()
			require.Zero(t, last)
		})
	}
}

func TestCommonVersionIsMinimumOfAllMembers(t *testing.T) {
	i := &Identity{name: "n1", versions: map[string]uint32{"n2": machine.Version + 1}}
	require.EqualValues(t, machine.Version, i.GetCommonVersion([]cluster.Member{{ID: "n1"}, {ID: "n2"}}))
	require.EqualValues(t, 1, i.GetCommonVersion([]cluster.Member{{ID: "n1"}, {ID: "n2"}, {ID: "no handshake"}}))
}
