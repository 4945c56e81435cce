package raftstore

import (
	"context"
	"io"

	"github.com/tenon/tenon/internal/raft/datadir"
	"github.com/tenon/tenon/internal/storage/backup"
	"github.com/tenon/tenon/internal/storage/vfs"
)

// BackupInfo describes a backup, with these fields:
//
//	Cluster string    // the ID of the cluster that it was taken from
//	Taken   time.Time // by the wall clock of that cluster's leader
//	Index   uint64    // of the last entry that it holds
//	Bytes   int64     // its size
type BackupInfo = backup.Info

// Errors with which a restore is rejected.
var (
	ErrDamagedBackup = backup.ErrCorrupt
	ErrNewerBackup   = backup.ErrNewer
	ErrNotEmpty      = datadir.ErrNotEmpty
)

// VerifyBackup reads and validates a whole backup, as [Restore] does, but writes nothing.
func VerifyBackup(ctx context.Context, from io.Reader, progress func(bytes int64)) (BackupInfo, error) {
	_, info, err := backup.Load(contextReader{ctx, from}, progress)
	return info, err
}

// RestoreConfig configures a restore. Only Dir is required.
type RestoreConfig struct {
	// Dir must be missing, empty, or left by an interrupted restore.
	Dir string
	// ID names the restored node; the default is "n1".
	ID string
	// Progress receives the number of bytes of the backup read so far.
	Progress func(bytes int64)

	fsys vfs.FS
}

// Restore creates a data directory from a backup, which it first verifies completely in memory.
// [Open] with only Dir then starts a new single-node cluster, which other nodes can join if it is
// given Peers or Join.
//
// All sessions are closed, which releases the locks that they renewed. Fixed leases restart with
// their full duration. Fencing tokens are higher than any that the old cluster issued, even after
// the backup, provided that this host's clock is roughly correct. Stop the old cluster first: the
// new one does not honor its locks.
func Restore(ctx context.Context, config RestoreConfig, from io.Reader) (BackupInfo, error) {
	nodeConfig := Config{Dir: config.Dir, ID: config.ID, fsys: config.fsys}
	if err := nodeConfig.fillDefaults(); err != nil {
		return BackupInfo{}, err
	}
	options := nodeConfig.getDataDirOptions()
	if err := datadir.CheckEmpty(options); err != nil {
		return BackupInfo{}, err
	}
	m, info, err := backup.Load(contextReader{ctx, from}, config.Progress)
	if err != nil {
		return BackupInfo{}, err
	}
	return info, datadir.Restore(options, m, info.Cluster)
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
