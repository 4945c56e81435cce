package fsm

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/machine"
)

// SnapshotNeeded returns a channel that receives when the log has outgrown the last snapshot.
func (f *FSM) SnapshotNeeded() <-chan struct{} { return f.snapshotNeeded }

// GetSnapshotBytes returns the size of the last snapshot.
func (f *FSM) GetSnapshotBytes() int64 { return f.snapshotBytes.Load() }

// CaptureState returns a copy-on-write snapshot of the state and its applied index, or nil if the
// FSM has failed.
func (f *FSM) CaptureState() (*machine.Snapshot, uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hasFailed {
		return nil, 0
	}
	return f.machine.Snapshot(), f.appliedIndex.Load()
}

// Snapshot implements [raft.FSM].
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	// hashicorp/raft names a snapshot by its index and millisecond, and fails on a duplicate name.
	applied := f.appliedIndex.Load()
	if applied == f.lastSnapshotIndex {
		return nil, raft.ErrNothingNewToSnapshot
	}
	f.lastSnapshotIndex = applied
	state, _ := f.CaptureState()
	if state == nil {
		return nil, raft.ErrRaftShutdown
	}
	return fsmSnapshot{state, &f.snapshotBytes}, nil
}

// Restore implements [raft.FSM]. It releases the old machine first, as the two
// together could take twice the memory limit. A failure stops the node.
func (f *FSM) Restore(from io.ReadCloser) error {
	f.isRestoring.Store(true)
	defer f.isRestoring.Store(false)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.machine = machine.New()
	var size countingWriter
	restored, err := machine.Restore(io.TeeReader(from, &size))
	if err != nil {
		f.hasFailed, f.clock = true, nil
		f.watchdog(err)
		return err
	}
	f.snapshotBytes.Store(int64(size))
	f.machine, f.receivedAt, f.logBytes = restored, time.Time{}, 0
	if f.getSnapshotIndex != nil {
		f.lastSnapshotIndex = f.getSnapshotIndex()
		f.recordApplied(f.lastSnapshotIndex, nil)
	}
	return nil
}

type fsmSnapshot struct {
	state     *machine.Snapshot
	sizeBytes *atomic.Int64
}

// Persist implements [raft.FSMSnapshot]. Raft closes or cancels the sink.
func (s fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	var size countingWriter
	err := s.state.Write(io.MultiWriter(sink, &size))
	s.sizeBytes.Store(int64(size))
	return err
}

func (fsmSnapshot) Release() {}

// A countingWriter counts the bytes written to it.
type countingWriter int64

func (w *countingWriter) Write(p []byte) (int, error) {
	*w += countingWriter(len(p))
	return len(p), nil
}
