package raftstore

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/datadir"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/storage/vfs"
)

// WithSnapshotThreshold sets the log growth, in bytes, that triggers a snapshot.
func WithSnapshotThreshold(bytes int64) func(*Config) {
	return func(c *Config) { c.snapshotThresholdBytes = bytes }
}

// WithAppendHook makes a node call hook before each WAL write. If hook fails, the write fails.
func WithAppendHook(hook func(id string) error) func(*Config) {
	return func(c *Config) {
		c.fsys = vfs.Intercept(vfs.OS{}, func(op vfs.Op, path string, call func() error) error {
			if op == vfs.Write && filepath.Ext(path) == ".wal" {
				if err := hook(c.ID); err != nil {
					return err
				}
			}
			return call()
		})
	}
}

// WithFS puts a node's data directory on fsys, with small WAL segments.
func WithFS(fsys vfs.FS) func(*Config) {
	return func(c *Config) { c.fsys, c.segmentBytes = fsys, 32<<10 }
}

// WithFS returns a copy of c that uses fsys.
func (c RestoreConfig) WithFS(fsys vfs.FS) RestoreConfig {
	c.fsys = fsys
	return c
}

// WithFS returns a copy of c that uses fsys.
func (c RecoverConfig) WithFS(fsys vfs.FS) RecoverConfig {
	c.fsys = fsys
	return c
}

// TakeSnapshot takes a snapshot and compacts the log.
func (n *Node) TakeSnapshot() error { return n.raft.Snapshot().Error() }

// GetHardState returns the node's persisted term and last vote.
func (n *Node) GetHardState() (term, voteTerm uint64, candidate string) {
	state := n.storage.Stable.(*storage.StableStore).GetHardState()
	return state.Term, state.VoteTerm, string(state.Candidate)
}

// GetLogBounds returns the first and last index in the node's log.
func (n *Node) GetLogBounds() (first, last uint64) {
	first, _ = n.storage.Logs.FirstIndex()
	return first, n.raft.LastIndex()
}

// MarkRestoring simulates a restore into dir that crashed after its first step.
func MarkRestoring(dir string) error {
	errCrash := errors.New("simulated crash")
	fsys := vfs.Intercept(vfs.OS{}, func(_ vfs.Op, path string, call func() error) error {
		if path == filepath.Join(dir, "log") {
			return errCrash
		}
		return call()
	})
	if err := datadir.Restore(&datadir.Options{Dir: dir, FS: fsys}, machine.New(), ""); !errors.Is(err, errCrash) {
		return fmt.Errorf("the restore returned %v, expected the simulated crash", err) //nolint:errorlint // err may be nil
	}
	return nil
}
