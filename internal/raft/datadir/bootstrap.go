package datadir

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
)

// newOfflineDataDir returns a dataDir for use without a running node.
func newOfflineDataDir(options *Options) *dataDir {
	return newDataDir(options, func(error) {}) // no watchdog is needed: each failure is also returned
}

// setState persists state. A node starts only from a directory in state dirReady.
func (d *dataDir) setState(state dataDirState) error {
	d.identity.state = state
	return d.identity.saveMemberInfo(d.identity.self)
}

// bootstrapFromState makes the data directory a new single-node cluster with m as its snapshot, and
// a cluster ID derived from oldClusterID. index and term must exceed any in the directory.
func (d *dataDir) bootstrapFromState(m *machine.Machine, oldClusterID, id string, index, term uint64) error {
	m.ResetForNewCluster(time.Now())
	d.identity.initBootstrapped(cluster.DeriveClusterID(oldClusterID), id, nil, index)
	if err := d.stable.SaveHardState(storage.HardState{Term: term}); err != nil {
		return err
	}
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, index, term, raftconfig.NewInitialConfiguration(d.identity.self.Configuration.Servers), index, nil)
	if err != nil {
		return err
	}
	if err := m.Snapshot().Write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := sink.Close(); err != nil {
		return err
	}
	if err := d.wal.DropFrom(1); err != nil {
		return err
	}
	return d.setState(dirReady)
}
