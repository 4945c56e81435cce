// Package storage implements the log, stable and snapshot stores of hashicorp/raft on package wal.
// A disk error or timeout stops the node through its [Watchdog].
package storage

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/raft/histogram"
	"github.com/tenon/tenon/internal/storage/wal"
)

// Limits of the entry cache, which serves replication and a follower's apply. The last entry is
// always cached.
const (
	maxCachedEntries = 256
	maxCachedBytes   = 2 << 20
)

// LogStub is the type of a placeholder for an entry that a snapshot has replaced. A stub has only
// an index and a term, so it must never be sent or applied.
const LogStub raft.LogType = math.MaxUint8

// A LogStore implements [raft.LogStore] on the write-ahead log.
type LogStore struct {
	wal           *wal.Log
	snapshots     *SnapshotStore
	watchdog      Watchdog
	stable        *StableStore
	asyncAppend   AsyncAppend
	trailingBytes int64 // retained by compaction, for followers that lag slightly
	syncTime      histogram.Recorder

	mu          sync.Mutex
	cache       []raft.Log
	cachedBytes int
}

// NewLogStore returns a store on log, whose compaction retains the last trailingBytes. The caller
// closes log.
func NewLogStore(log *wal.Log, stable *StableStore, snapshots *SnapshotStore, watchdog Watchdog, trailingBytes int64) *LogStore {
	return &LogStore{wal: log, stable: stable, snapshots: snapshots, watchdog: watchdog, trailingBytes: trailingBytes}
}

// AsyncAppend returns the state of the store's background writes.
func (s *LogStore) AsyncAppend() *AsyncAppend { return &s.asyncAppend }

// SyncTime returns the durations of appends, including their fsync.
func (s *LogStore) SyncTime() *histogram.Recorder { return &s.syncTime }

// IsMonotonic makes Raft clear the log when it installs a snapshot. The transport forwards only
// snapshots whose last entry is not in the log.
func (s *LogStore) IsMonotonic() bool { return true }

// FirstIndex implements [raft.LogStore].
func (s *LogStore) FirstIndex() (uint64, error) {
	first, _ := s.wal.Bounds()
	return first, nil
}

// LastIndex implements [raft.LogStore].
func (s *LogStore) LastIndex() (uint64, error) {
	_, last := s.wal.Bounds()
	return last, nil
}

// GetLog implements [raft.LogStore].
func (s *LogStore) GetLog(index uint64, log *raft.Log) error {
	if s.getCachedEntry(index, log) {
		return nil
	}
	entry, err := s.wal.Read(index)
	switch {
	case errors.Is(err, wal.ErrNotFound):
		return s.getStubEntry(index, log)
	case err != nil:
		s.watchdog.StopAndExitGoroutine(fmt.Errorf("cannot read the log: %w", err))
	}
	*log = raft.Log{Index: entry.Index, Term: entry.Term, Type: raft.LogType(entry.Kind), Data: entry.Data}
	return nil
}

// getStubEntry returns a placeholder for the entries that Raft may request after it installs a
// snapshot.
func (s *LogStore) getStubEntry(index uint64, log *raft.Log) error {
	snapshot := s.snapshots.GetLatest()
	switch _, last := s.wal.Bounds(); {
	case index == snapshot.Index && index > 1:
		// Raft loses this entry's term if an older local snapshot completes after the install.
		// Entry 1 gets no stub, because a leader sends it without looking up the previous entry.
		*log = raft.Log{Index: index, Term: snapshot.Term, Type: LogStub}
	case index > snapshot.Index && snapshot.Index > 0 && last == 0:
		// Raft caches the last index of a divergent log that it has cleared, and rejects entries up
		// to that index unless it finds a conflict. No real entry has term 0.
		*log = raft.Log{Index: index, Type: LogStub}
	default:
		return raft.ErrLogNotFound
	}
	return nil
}

// StoreLog implements [raft.LogStore].
func (s *LogStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements [raft.LogStore].
func (s *LogStore) StoreLogs(logs []*raft.Log) error {
	receivedAt := time.Now()
	entries, byteCount := make([]wal.Entry, len(logs)), 0
	for i, log := range logs {
		entries[i] = wal.Entry{Index: log.Index, Term: log.Term, Kind: uint8(log.Type), Data: log.Data}
		byteCount += len(log.Data)
	}
	s.snapshots.throttle.waitForCredit(byteCount)
	write := func() error {
		defer s.syncTime.ObserveSince(time.Now(), 1)
		return s.watchdog.StopOnError("append to the log", s.wal.Append(entries))
	}
	if err := s.asyncAppend.WaitForSync(math.MaxUint64); err != nil {
		return err
	}
	// Until an asynchronous write completes, the entry is only in the cache, which always keeps the
	// last entry.
	if s.asyncAppend.isLeader.Load() && s.asyncAppend.hasOtherVoters.Load() && len(logs) == 1 && logs[0].Type == raft.LogCommand {
		s.asyncAppend.startWrite(logs[0].Index, write)
	} else if err := write(); err != nil {
		return err
	}

	term := s.stable.GetCurrentTerm()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, log := range logs {
		// AppendedAt tells the FSM when this process received the entry from the leader that
		// created it. It is zero if the entry came from a later leader.
		cached := *log
		if cached.AppendedAt = receivedAt; log.Term != term {
			cached.AppendedAt = time.Time{}
		}
		s.cache, s.cachedBytes = append(s.cache, cached), s.cachedBytes+len(log.Data)
	}
	for len(s.cache) > maxCachedEntries || len(s.cache) > 1 && s.cachedBytes > maxCachedBytes {
		s.cachedBytes -= len(s.cache[0].Data)
		s.cache[0], s.cache = raft.Log{}, s.cache[1:]
	}
	return nil
}

// DeleteRange implements [raft.LogStore]. Raft deletes only a prefix, a suffix or the whole log.
func (s *LogStore) DeleteRange(from, to uint64) error {
	first, last := s.wal.Bounds()
	if from <= first && to < last {
		dropCount := sort.Search(int(to+1-min(first, to+1)), func(i int) bool { return s.wal.BytesAfter(first+uint64(i)) < s.trailingBytes })
		return s.watchdog.StopOnError("compact the log", s.wal.DropBefore(first+uint64(dropCount)))
	}
	s.mu.Lock()
	s.cache, s.cachedBytes = nil, 0
	s.mu.Unlock()
	if from <= first {
		return s.watchdog.StopOnError("clear the log", s.wal.DropBefore(to+1))
	}
	return s.watchdog.StopOnError("truncate the log", s.wal.DropFrom(from))
}

func (s *LogStore) getCachedEntry(index uint64, log *raft.Log) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cache) == 0 || index-s.cache[0].Index >= uint64(len(s.cache)) {
		return false
	}
	*log = s.cache[index-s.cache[0].Index]
	return true
}
