package datadir

import (
	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/storage/vfs"
)

// Options describes a data directory and the node that opens it. The caller validates it.
type Options struct {
	Dir          string
	InMemory     bool // use volatile stores instead of Dir
	FS           vfs.FS
	SegmentBytes int64 // the size of a WAL segment
	// SnapshotThresholdBytes is the minimum log growth that triggers a snapshot. Compaction retains
	// a quarter of it.
	SnapshotThresholdBytes int64

	ID                   string                // of the node; if empty, the stored ID or "n1"
	Peers                map[string]string     // the initial members' addresses, by ID
	HasSeeds             bool                  // the node has addresses at which to discover its cluster
	Replace              bool                  // the node is to replace a former member
	PendingConfiguration cluster.Configuration // stored until the node is admitted
}

// SeedsAdvice ends the errors of a node that needs seeds and has none.
const SeedsAdvice = "start it with --peers or --join (Config.Peers or Config.Join) naming another member, " +
	"so that it does not create a second cluster if its data directory is lost"
