package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"sort"
	"sync"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// Log is a sequence of entries with consecutive indexes, stored in a directory. It is safe for
// concurrent use: mutations are serialized, and reads never wait for an fsync.
//
// Once a write or an fsync has failed, every later mutation returns that error. Reads still work,
// and the failed mutation may or may not be visible after [Open].
type Log struct {
	dir          string
	fsys         vfs.FS
	segmentBytes int64          // a segment of this size accepts no more appends
	removals     sync.WaitGroup // drops that are still removing files

	// writeLock is held for a whole mutation, fsyncs included. It is a channel because synctest's
	// fake time does not advance while a goroutine waits for a mutex.
	writeLock chan struct{}
	writeErr  error          // if set, every mutation fails with it
	writer    *segmentWriter // of the last segment; nil unless that is unsealed
	buffer    []byte         // aligned, and reused by appends

	// Writing the fields below requires both writeLock and viewMu; reading them requires either.
	viewMu   sync.RWMutex // never held across a system call
	segments []segment
	closed   bool
}

func (l *Log) lockWrites()   { l.writeLock <- struct{}{} }
func (l *Log) unlockWrites() { <-l.writeLock }

// Bounds returns the first and last index, or 0, 0 if the log is empty or closed.
func (l *Log) Bounds() (first, last uint64) {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	if len(l.segments) == 0 || len(l.segments[0].frames) == 0 {
		return 0, 0
	}
	return l.segments[0].firstIndex, l.segments[len(l.segments)-1].nextIndex() - 1
}

// Read returns an entry from disk, with Data that the caller owns. It fails
// with [ErrNotFound] outside the bounds and [ErrCorrupt] on a bad checksum.
func (l *Log) Read(index uint64) (Entry, error) {
	for {
		s, err := l.findSegment(index)
		if err != nil {
			return Entry{}, err
		}
		// A file is closed only after its segment has left the log, so the second lookup gives a
		// different result.
		if entry, err := s.readEntry(index); !errors.Is(err, fs.ErrClosed) {
			return entry, err
		}
	}
}

// BytesAfter returns the disk space, padding included, that the entries after
// index take. It reads no file.
func (l *Log) BytesAfter(index uint64) int64 {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	var total int64
	for _, s := range l.segments[l.searchSegments(index):] {
		if index < s.firstIndex {
			total += s.endOffset()
		} else if index+1 < s.nextIndex() {
			total += s.endOffset() - s.frames[index+1-s.firstIndex].start
		}
	}
	return total
}

// Close waits for mutations in progress, records the last index so that its corruption cannot be
// mistaken for a torn write, and closes the files. Later reads and mutations fail with
// [fs.ErrClosed]. Close is idempotent.
func (l *Log) Close() error {
	l.lockWrites()
	defer l.unlockWrites()
	l.removals.Wait()
	var err error
	if l.writeErr == nil && l.writer != nil {
		err = l.commitSegments(l.segments)
	}
	return errors.Join(err, l.closeFiles())
}

// closeFiles closes the log without writing to it.
func (l *Log) closeFiles() error {
	segments := l.segments
	l.viewMu.Lock()
	l.segments, l.closed = nil, true
	l.viewMu.Unlock()
	l.writeErr, l.buffer = errClosed, nil
	l.closeWriter()
	var err error
	for _, s := range segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

func (l *Log) findSegment(index uint64) (segment, error) {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	if l.closed {
		return segment{}, errClosed
	}
	i := l.searchSegments(index)
	if i == len(l.segments) || index < l.segments[i].firstIndex {
		return segment{}, ErrNotFound
	}
	return l.segments[i], nil
}

// searchSegments returns the number of segments that lie wholly before index.
func (l *Log) searchSegments(index uint64) int {
	return sort.Search(len(l.segments), func(i int) bool { return index < l.segments[i].nextIndex() })
}

// commitSegments replaces the log's segment list with segments, first in the manifest and then for
// readers.
func (l *Log) commitSegments(segments []segment) error {
	manifest, err := encodeManifest(segments)
	if err == nil {
		err = WriteFile(l.fsys, l.joinPath(manifestName), manifest)
	}
	if err != nil {
		return l.markFailed(err)
	}
	l.viewMu.Lock()
	l.segments = segments
	l.viewMu.Unlock()
	if len(segments) == 0 || segments[len(segments)-1].sealed {
		l.closeWriter()
	}
	return nil
}

// markFailed makes all further mutations fail with cause, as the state on disk is now unknown.
func (l *Log) markFailed(cause error) error {
	l.writeErr = fmt.Errorf("the log stopped after a failed write: %w", cause)
	return l.writeErr
}

func (l *Log) closeWriter() {
	if l.writer != nil {
		l.writer.close()
		l.writer = nil
	}
}
