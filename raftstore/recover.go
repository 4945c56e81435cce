package raftstore

import (
	"context"
	"log/slog"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/raft/datadir"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/validate"
)

// RecoverConfig configures a recovery. Only Dir is required.
type RecoverConfig struct {
	// Dir is the data directory of a stopped member: the survivor with the highest [Recovery.Term]
	// and, among those, the highest [Recovery.Index].
	Dir string
	// DryRun only reports the last term and index in Dir.
	DryRun bool
	// LongestLease is the longest session timeout or fixed lease that any engine uses. The default
	// is the longest that an engine holds or waits for in the recovered state, and at least the
	// default session timeout.
	LongestLease time.Duration
	// Logger discards output by default. It receives the duration of the wait, and a warning if the
	// member had been removed.
	Logger *slog.Logger

	fsys vfs.FS
}

// Recovery is the result of [Recover].
type Recovery struct {
	ID      string        `json:"id"`
	Cluster string        `json:"cluster"` // the new cluster's ID; in a dry run, the old cluster's
	Term    uint64        `json:"term"`    // of the last entry in the data directory
	Index   uint64        `json:"index"`   // of that entry
	Waited  time.Duration `json:"waited"`
}

// Recover is the last resort after the permanent loss of a quorum. It turns a surviving member into
// a new single-node cluster, which the old members cannot join. [Open] with its original Config
// then starts it, and empty nodes can join. Writes that had not reached this member are lost, and
// some that it has may never have been acknowledged. Sessions, leases and fencing tokens are
// handled as in [Restore].
//
// Every old member must be stopped before the call, and stay stopped. They may have granted leases
// that are not in this member's log, so Recover waits until those have expired before it changes
// anything. If it is interrupted, run it again.
func Recover(ctx context.Context, config RecoverConfig) (Recovery, error) {
	nodeConfig := Config{Dir: config.Dir, Logger: config.Logger, fsys: config.fsys}
	if err := nodeConfig.fillDefaults(); err != nil {
		return Recovery{}, err
	}
	if config.LongestLease < 0 {
		return Recovery{}, validate.NewInvalidError("LongestLease %v is negative", config.LongestLease)
	}
	recovery, err := datadir.Recover(ctx, nodeConfig.getDataDirOptions(), datadir.RecoverOptions{
		DryRun: config.DryRun, LongestLease: config.LongestLease, MinLease: engine.DefaultSessionTimeout, Logger: nodeConfig.Logger,
	})
	return Recovery(recovery), err
}
