package storage

import (
	"crypto/rand"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/storage/backup"
	"github.com/tenon/tenon/internal/storage/wal"
)

const (
	// snapshotBytesPerCredit is how many bytes of a snapshot are written for each
	// byte that may be appended to the log meanwhile.
	snapshotBytesPerCredit = 8
	// maxAppendDelay keeps a throttled append well below the heartbeat timeout.
	maxAppendDelay = 50 * time.Millisecond
)

// An appendThrottle bounds the memory of copy-on-write snapshots. A snapshot keeps
// every value that is overwritten while it is being written, so the heap grows by
// about the bytes appended to the log meanwhile. Appends therefore spend credit,
// which starts at the free memory and is earned by the snapshot's progress. It is
// safe for concurrent use.
type appendThrottle struct {
	creditAdded notify.Signal

	mu            sync.Mutex
	snapshotCount int           // that are being written
	credit        int64         // in bytes; negative once appends exceed it
	exhausted     chan struct{} // closed when credit first goes negative after a snapshot starts
}

// startSnapshot is called before a snapshot of a state with usedBytes of maxMemory
// is taken, and must be paired with endSnapshot. The channel is closed when appends
// first have to wait for the snapshot.
func (t *appendThrottle) startSnapshot(usedBytes, maxMemory int64) (exhausted <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	credit := max(maxMemory-usedBytes, 0) + max(maxMemory/16, maxCachedBytes)
	if t.snapshotCount++; t.snapshotCount == 1 || credit < t.credit {
		t.credit = credit
	}
	if t.exhausted == nil {
		t.exhausted = make(chan struct{})
	}
	return t.exhausted
}

func (t *appendThrottle) endSnapshot() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.snapshotCount--
	t.creditAdded.Notify()
}

// Write implements [io.Writer]. It counts p as the progress of a snapshot.
func (t *appendThrottle) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshotCount > 0 {
		t.credit += int64(len(p) / snapshotBytesPerCredit / t.snapshotCount)
		t.creditAdded.Notify()
	}
	return len(p), nil
}

// waitForCredit delays an append of byteCount bytes, by at most maxAppendDelay.
// Only one goroutine may call it at a time.
func (t *appendThrottle) waitForCredit(byteCount int) {
	if t.spendCredit(byteCount) {
		return
	}
	timeout := time.NewTimer(maxAppendDelay)
	defer timeout.Stop()
	for !t.spendCredit(0) {
		select {
		case <-t.creditAdded:
		case <-timeout.C:
			return
		}
	}
}

// spendCredit reports whether an append may proceed after byteCount is deducted.
func (t *appendThrottle) spendCredit(byteCount int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.credit -= int64(byteCount); t.snapshotCount == 0 || t.credit >= 0 {
		return true
	}
	if t.exhausted != nil {
		close(t.exhausted)
		t.exhausted = nil
	}
	return false
}

// ThrottleAppends limits appends to the progress of a snapshot until end is called. The state has
// usedBytes of maxMemory.
func (s *SnapshotStore) ThrottleAppends(usedBytes, maxMemory int64) (end func()) {
	s.throttle.startSnapshot(usedBytes, maxMemory)
	return s.throttle.endSnapshot
}

// SpoolBackup sends the output of write to peer, and throttles appends as for a snapshot. Once
// appends have to wait, the remainder is spooled to a file.
func (s *SnapshotStore) SpoolBackup(peer io.Writer, usedBytes, maxMemory int64, write func(io.Writer) error) error {
	exhausted := s.throttle.startSnapshot(usedBytes, maxMemory)
	path := filepath.Join(s.dir, "backup-"+rand.Text()+wal.TempSuffix) // OpenSnapshotStore removes it after a crash
	return backup.Spool(peer, s.fsys, path, exhausted, func(to io.Writer) error {
		defer s.throttle.endSnapshot()
		return write(io.MultiWriter(to, &s.throttle))
	})
}
