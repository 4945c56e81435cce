package fsm

import (
	"bytes"
	"io"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/wire"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestRestoreReleasesTheOldStateBeforeItReadsTheSnapshot(t *testing.T) {
	f, _ := newTestFSM(t)
	var snapshot bytes.Buffer
	require.NoError(t, f.machine.Snapshot().Write(&snapshot))
	f.Apply(&raft.Log{Index: 2, Term: 2, Data: encodeBatch(2, time.Second), AppendedAt: time.Now()})
	oldMachine := weak.Make(f.machine)
	require.NoError(t, f.Restore(io.NopCloser(io.TeeReader(&snapshot, writerFunc(func(p []byte) (int, error) {
		runtime.GC()
		require.Nil(t, oldMachine.Value())
		state, _ := f.RLockForStaleRead()
		require.Nil(t, state, "a local read must not wait for the restore")
		return len(p), nil
	})))))
}

func newTestFSM(t *testing.T) (f *FSM, failure *error) {
	failure = new(error)
	f = New(Config{SnapshotThresholdBytes: 64 << 20, AsyncAppend: new(storage.AsyncAppend), Watchdog: func(err error) { *failure = err }})
	termStart := machine.Entry{Term: 2, TermStart: true, Version: machine.Version, MaxMemory: 1 << 20}
	f.Apply(&raft.Log{Index: 1, Term: 2, Data: wire.Marshal(termStart.Fields)})
	require.NoError(t, *failure)
	return f, failure
}

func encodeBatch(term uint64, lease time.Duration, requests ...machine.Request) []byte {
	return wire.Marshal((&machine.Entry{Term: term, Timestamp: clock.Timestamp{Lease: lease}, Requests: requests}).Fields)
}

func TestBatchFromAnotherTermIsDiscarded(t *testing.T) {
	f, _ := newTestFSM(t)
	f.Apply(&raft.Log{Index: 2, Term: 2, Data: encodeBatch(2, time.Second)})
	f.Apply(&raft.Log{Index: 3, Term: 4, Data: encodeBatch(2, time.Hour)})
	require.Equal(t, time.Second, f.machine.Now().Lease)
}

func TestUnknownOperationStopsTheNode(t *testing.T) {
	f, failure := newTestFSM(t)
	f.Apply(&raft.Log{Index: 2, Term: 2, Data: encodeBatch(2, time.Second, machine.Request{Op: []byte{127}})})
	require.ErrorContains(t, *failure, "code 127 is unknown")

	f.Apply(&raft.Log{Index: 3, Term: 2, Data: encodeBatch(2, time.Hour)})
	require.Equal(t, time.Second, f.machine.Now().Lease, "the FSM applied an entry after the failed one")
	_, err := f.Snapshot()
	require.Error(t, err)
}

func TestFailedRestoreStopsTheNodeAndServesNoState(t *testing.T) {
	f, failure := newTestFSM(t)
	var snapshot bytes.Buffer
	require.NoError(t, f.machine.Snapshot().Write(&snapshot))
	f.Apply(&raft.Log{Index: 2, Term: 2, Data: encodeBatch(2, time.Second), AppendedAt: time.Now()})

	require.Error(t, f.Restore(io.NopCloser(bytes.NewReader(snapshot.Bytes()[:snapshot.Len()-1]))))
	require.Error(t, *failure)
	state, _ := f.RLockForStaleRead()
	require.Nil(t, state)
	snapshotState, _ := f.CaptureState()
	require.Nil(t, snapshotState)
}
