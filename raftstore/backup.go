package raftstore

import (
	"context"
	"io"
	"time"

	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/storage/backup"
)

// writeBackup sends a backup of the FSM to peer. If peer is too slow for the write rate, the
// remainder is spooled to a file, so that the copy-on-write snapshot is released at disk speed. An
// in-memory node has no spool file and no log to throttle.
func (n *Node) writeBackup(peer io.Writer, clusterID string) error {
	write := func(to io.Writer) error {
		state, index := n.fsm.CaptureState()
		if state == nil {
			return context.Cause(n.ctx)
		}
		return backup.Write(to, backup.Info{Cluster: clusterID, Taken: time.Now(), Index: index}, state)
	}
	store, isOnDisk := n.storage.Snapshots.(*storage.SnapshotStore)
	if !isOnDisk {
		return write(peer)
	}
	used, limit := n.fsm.GetMemoryUsage()
	return store.SpoolBackup(peer, used, limit, write)
}
