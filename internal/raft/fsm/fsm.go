// Package fsm applies the Raft log to a node's state machine, and takes and restores its snapshots.
package fsm

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/wire"
)

// minEntryDiskBytes is the minimum disk space of a log entry.
const minEntryDiskBytes = 4 << 10

// Config configures an [FSM].
type Config struct {
	Watchdog               storage.Watchdog
	AsyncAppend            *storage.AsyncAppend
	SnapshotThresholdBytes int64                       // the minimum log growth that triggers a snapshot
	OnConfiguration        func(cluster.Configuration) // called for each committed configuration
	GetSnapshotIndex       func() uint64               // returns the index of the snapshot passed to Restore; may be nil
}

// An FSM implements [raft.FSM] over the node's state machine.
type FSM struct {
	watchdog               storage.Watchdog
	onConfiguration        func(cluster.Configuration)
	getSnapshotIndex       func() uint64
	asyncAppend            *storage.AsyncAppend
	snapshotThresholdBytes int64
	snapshotNeeded         notify.Signal // notified when the log has outgrown the last snapshot
	snapshotBytes          atomic.Int64  // size of the last snapshot

	proposal             atomic.Pointer[Proposal] // the entry that this node has in flight as the leader
	hasUndeliveredPushes atomic.Bool              // the leader loop has not yet delivered an entry's pushes

	// These fields can be read without mu, which a slow apply may hold.
	appliedIndex          atomic.Uint64
	usedMemory, maxMemory atomic.Int64
	isRestoring           atomic.Bool // Restore holds mu

	mu                sync.RWMutex
	machine           *machine.Machine
	receivedAt        time.Time    // when the last batch arrived from its leader; see clock.Resume
	clock             *clock.Clock // for stale reads; nil until the FSM has caught up once
	eventHistory      eventHistory
	requestBuffer     []machine.Request // reused to decode each entry
	lastSnapshotIndex uint64            // the applied index at the last snapshot
	logBytes          int64             // appended since the last snapshot
	hasFailed         bool              // an entry could not be applied, so no later entry may be
}

// New returns an FSM with an empty state machine.
func New(config Config) *FSM {
	return &FSM{
		watchdog: config.Watchdog, asyncAppend: config.AsyncAppend, snapshotThresholdBytes: config.SnapshotThresholdBytes,
		onConfiguration: config.OnConfiguration, getSnapshotIndex: config.GetSnapshotIndex,
		snapshotNeeded: notify.New(), machine: machine.New(),
	}
}

// Apply implements [raft.FSM]. It notifies the leader loop directly, because Raft's futures can
// hang at shutdown.
func (f *FSM) Apply(log *raft.Log) any {
	syncFailed := f.asyncAppend.WaitForSync(log.Index) != nil
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hasFailed = f.hasFailed || syncFailed; f.hasFailed {
		return nil
	}
	f.recordApplied(log.Index, f.ApplyLog(log))

	if f.logBytes += int64(max(len(log.Data), minEntryDiskBytes)); f.logBytes > max(f.snapshotThresholdBytes, f.snapshotBytes.Load()) {
		f.logBytes = 0
		f.snapshotNeeded.Notify()
	}
	return nil
}

// recordApplied publishes the applied index and the memory usage. If err is not nil, it stops the
// node.
func (f *FSM) recordApplied(index uint64, err error) {
	if err != nil {
		f.hasFailed = true
		f.watchdog(fmt.Errorf("cannot apply entry %d, and skipping it would make the replicas diverge: %w", index, err))
	}
	used, limit := f.machine.MemoryUsage()
	f.usedMemory.Store(used)
	f.maxMemory.Store(limit)
	f.appliedIndex.Store(index)
}

// ApplyLog decodes and applies log, and returns the error on which Apply would stop the node. It
// takes no lock, so other packages may call it only on an FSM that is not shared.
func (f *FSM) ApplyLog(log *raft.Log) error {
	var entry *machine.Entry
	// Each entry's encoding starts with a term and a serial number, so it is unique. The comparison
	// is fast: Raft usually returns the same slice that was proposed.
	p := f.proposal.Load()
	if p != nil && bytes.Equal(p.Data, log.Data) {
		entry = p.Entry
	} else {
		p, entry = nil, &machine.Entry{Requests: f.requestBuffer[:0]}
		if err := wire.Decode(log.Data, entry.Fields); err != nil {
			return err
		}
		f.requestBuffer = entry.Requests
		defer clear(f.requestBuffer)
	}
	// The proposer lost and regained leadership before Raft appended the entry. Its timestamp
	// predates whatever other leaders have logged since, so it is discarded.
	if entry.Term != log.Term {
		return nil
	}
	return f.applyEntry(entry, p, log.AppendedAt)
}

// applyEntry applies entry. p is its proposal, or nil if this node did not propose it. receivedAt
// is when it arrived from the leader that created it, or zero if it came from elsewhere.
func (f *FSM) applyEntry(entry *machine.Entry, p *Proposal, receivedAt time.Time) error {
	onReply := func(int, machine.Reply) {}
	if p != nil && f.proposal.CompareAndSwap(p, nil) {
		onReply = p.OnReply
	} else {
		p = nil // no leader loop waits for it
	}
	if err := f.machine.Apply(entry, onReply); err != nil {
		return err
	}
	if !entry.TermStart {
		f.receivedAt = receivedAt
	}
	if f.clock != nil || !receivedAt.IsZero() {
		f.clock = clock.Resume(f.machine.Now(), f.receivedAt)
	}
	pushes := f.machine.DrainPushes()
	if f.eventHistory.add(pushes); p != nil {
		p.Pushes = append(p.Pushes, pushes...)
		f.hasUndeliveredPushes.Store(len(pushes) > 0)
		close(p.Applied)
	}
	return nil
}

// StoreConfiguration implements [raft.ConfigurationStore].
func (f *FSM) StoreConfiguration(index uint64, configuration raft.Configuration) {
	f.onConfiguration(cluster.Configuration{Index: index, Servers: raftconfig.ConvertServers(configuration)})
}
