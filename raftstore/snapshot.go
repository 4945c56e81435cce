package raftstore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/raft/storage"
)

func (n *Node) runSnapshotLoop() {
	for {
		select {
		case <-n.fsm.SnapshotNeeded():
		case <-n.ctx.Done():
			return
		}
		err := n.takeSnapshot()
		for ; isSnapshotDeferred(err) && n.ctx.Err() == nil; err = n.takeSnapshot() {
			sleepContext(n.ctx, pollInterval)
		}
		if err != nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
			n.fail(fmt.Errorf("cannot write a snapshot: %w", err))
		}
	}
}

func (n *Node) takeSnapshot() error {
	if store, isOnDisk := n.storage.Snapshots.(*storage.SnapshotStore); isOnDisk {
		defer store.ThrottleAppends(n.fsm.GetMemoryUsage())()
	}
	return n.raft.Snapshot().Error()
}

// isSnapshotDeferred reports whether err means that Raft temporarily rejected a snapshot, because a
// configuration change is committed but not yet applied.
func isSnapshotDeferred(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "cannot take snapshot now")
}
