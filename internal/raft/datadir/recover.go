package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/fsm"
)

// RecoverOptions configures [Recover].
type RecoverOptions struct {
	DryRun bool // only report the last term and index
	// LongestLease is how long to wait for the old cluster's leases. If it is 0, the wait is the
	// longest lease in the recovered state, and at least MinLease.
	LongestLease time.Duration
	MinLease     time.Duration
	Logger       *slog.Logger
}

// Recovery is the result of [Recover].
type Recovery struct {
	ID      string
	Cluster string // the new cluster's ID; in a dry run, the old cluster's
	Term    uint64 // of the last entry in the data directory
	Index   uint64 // of that entry
	Waited  time.Duration
}

// Recover replays a stopped member's whole log, waits for the old cluster's leases to expire, and
// makes the directory a new single-node cluster with the resulting state.
func Recover(ctx context.Context, options *Options, config RecoverOptions) (Recovery, error) {
	d := newOfflineDataDir(options)
	recovery, err := d.recover(ctx, config)
	return recovery, d.wrapError(errors.Join(err, d.close()))
}

func (d *dataDir) recover(ctx context.Context, config RecoverOptions) (Recovery, error) {
	start := time.Now()
	m, recovery, err := d.replayLog(ctx)
	if err != nil {
		return Recovery{}, err
	}
	if self := &d.identity.self; self.Configuration.HasRemoved(self) {
		config.Logger.Warn("this member was removed, and lacks all later writes; use another survivor if there is one")
	}
	if config.DryRun {
		return recovery, nil
	}
	wait := cmp.Or(config.LongestLease, max(m.MaxOutstandingLease(), config.MinLease))
	config.Logger.Info("waiting for the old cluster's leases to expire", "wait", wait)
	select {
	case <-time.After(wait - time.Since(start)):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return Recovery{}, ctx.Err()
	}
	if err := d.setState(dirRecovering); err != nil {
		return Recovery{}, err
	}
	err = d.bootstrapFromState(m, recovery.Cluster, recovery.ID, recovery.Index+1, d.stable.GetCurrentTerm()+1)
	recovery.Cluster, recovery.Waited = d.identity.self.ClusterID, wait
	return recovery, err
}

// replayLog opens the data directory, and applies its snapshot and all log entries, committed or
// not.
func (d *dataDir) replayLog(ctx context.Context) (_ *machine.Machine, recovery Recovery, err error) {
	if err := d.loadFile(identityFile, new(Identity).fields); errors.Is(err, fs.ErrNotExist) {
		return nil, recovery, fmt.Errorf("it does not belong to a member: %w", err)
	}
	if err := d.createAndLock(); err != nil {
		return nil, recovery, err
	}
	if err := d.loadIdentity(); err != nil {
		return nil, recovery, err
	}
	if d.identity.state == dirRestoring {
		return nil, recovery, d.identity.checkUsable(d.options)
	}
	snapshot, err := d.openStores()
	if err == nil {
		err = d.loadExisting(snapshot)
	}
	replica := fsm.New(fsm.Config{Watchdog: d.watchdog})
	if err == nil && snapshot.Index > 0 {
		err = d.loadSnapshot(snapshot.ID, replica)
	}
	if err != nil {
		return nil, recovery, err
	}
	_, lastIndex := d.wal.Bounds()
	recovery = Recovery{ID: d.identity.name.ID(), Cluster: d.identity.self.ClusterID, Term: snapshot.Term, Index: snapshot.Index}
	for recovery.Index < lastIndex {
		entry, err := d.wal.Read(recovery.Index + 1)
		if err == nil && raft.LogType(entry.Kind) == raft.LogCommand {
			err = replica.ApplyLog(&raft.Log{Index: entry.Index, Term: entry.Term, Data: entry.Data})
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, recovery, fmt.Errorf("cannot apply entry %d: %w", recovery.Index+1, err)
		}
		recovery.Term, recovery.Index = entry.Term, entry.Index
	}
	if replica.Machine().Version() == 0 {
		return nil, recovery, errors.New("it has none of the cluster's data; recover from another member, or restore a backup")
	}
	return replica.Machine(), recovery, nil
}

func (d *dataDir) loadSnapshot(id string, target *fsm.FSM) error {
	_, state, err := d.snapshots.Open(id)
	if err != nil {
		return err
	}
	defer state.Close()
	return target.Restore(state)
}
