// Package raftconfig holds the settings of hashicorp/raft, and converts between its cluster
// configurations and those of package cluster.
package raftconfig

import (
	"log/slog"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// DefaultElectionTimeout is the default of raftstore.Config.ElectionTimeout. Heartbeats queue
	// behind a follower's fsync, so it must be well above a slow fsync.
	DefaultElectionTimeout = 400 * time.Millisecond
	// MaxAppendEntries is the maximum number of entries in one AppendEntries request.
	MaxAppendEntries = 32
)

// New returns the Raft configuration of server id.
func New(id string, logger *slog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(id)
	c.Logger = newRaftLogger(logger)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = DefaultElectionTimeout, DefaultElectionTimeout, DefaultElectionTimeout
	c.BatchApplyCh = true
	c.ShutdownOnRemove = false // the node stops itself
	c.MaxAppendEntries = MaxAppendEntries
	c.NoLegacyTelemetry = true
	// Raft's thresholds count entries, which vary in size. The node triggers snapshots by bytes
	// instead, and storage.LogStore retains trailing entries by bytes.
	c.SnapshotThreshold, c.TrailingLogs = 1<<62, 32
	return c
}
