package wal

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tenon/tenon/internal/storage/vfs"
)

const (
	// Preallocation with zeros doubles a file's size, within these bounds. Thus a short log stays
	// small, and few appends to a long one have to extend the file.
	minPreallocationBytes = 32 << 10
	maxPreallocationBytes = 1 << 20

	// maxBufferBytes bounds the memory that is kept between appends.
	maxBufferBytes = 4 << 20
)

// Append adds entries with one fsync; they are durable when it returns nil. Their indexes must be
// consecutive and follow the last index; an empty log accepts any first index above 0. Append keeps
// no reference to entries.
func (l *Log) Append(entries []Entry) error {
	l.lockWrites()
	defer l.unlockWrites()
	if l.writeErr != nil || len(entries) == 0 {
		return l.writeErr
	}
	size, err := l.validateEntries(entries)
	if err != nil {
		return err
	}
	if l.writer == nil || l.lastSegment().endOffset() >= l.segmentBytes {
		if err := l.addSegment(entries[0].Index); err != nil {
			return err
		}
	}

	tail := l.lastSegment()
	offset := tail.endOffset()
	blocks := l.getBuffer(size + l.preallocationBytes(offset, size))
	encodeAppend(blocks, tail.salt, entries)
	if err := l.writer.write(blocks, offset); err != nil {
		return l.markFailed(err)
	}

	l.viewMu.Lock()
	defer l.viewMu.Unlock()
	for _, e := range entries {
		tail.frames = append(tail.frames, extent{offset, offset + e.frameBytes()})
		offset += e.frameBytes()
	}
	return nil
}

// validateEntries checks that entries may be appended, and returns their padded size.
func (l *Log) validateEntries(entries []Entry) (int64, error) {
	next := entries[0].Index
	if len(l.segments) > 0 {
		next = l.lastSegment().nextIndex()
	}
	var size int64
	for _, e := range entries {
		switch {
		case e.Index == 0 || e.Index == math.MaxUint64:
			return 0, fmt.Errorf("cannot append entry %d: the index is out of range", e.Index)
		case e.Index != next:
			return 0, fmt.Errorf("cannot append entry %d: the next index is %d", e.Index, next)
		case len(e.Data) > MaxDataBytes:
			return 0, fmt.Errorf("cannot append entry %d: its %d bytes exceed the limit of %d",
				e.Index, len(e.Data), MaxDataBytes)
		}
		size += e.frameBytes()
		next++
	}
	return roundUpToBlock(size), nil
}

func (l *Log) lastSegment() *segment { return &l.segments[len(l.segments)-1] }

// addSegment seals the last segment and starts an empty one.
func (l *Log) addSegment(first uint64) error {
	added := segment{salt: rand.Uint64(), firstIndex: first}
	segments := slices.Clone(l.segments)
	if len(segments) > 0 {
		segments[len(segments)-1].sealed = true
	}
	var err error
	if added.file, err = l.fsys.Open(l.joinPath(added.toRecord().fileName()), vfs.Replace); err != nil {
		return l.markFailed(err)
	}
	if err := l.fsys.SyncDir(l.dir); err != nil {
		return errors.Join(l.markFailed(err), added.file.Close())
	}
	if err := l.commitSegments(append(segments, added)); err != nil {
		return errors.Join(err, added.file.Close())
	}
	l.closeWriter()
	l.writer = newSegmentWriter(l.fsys, added.file, 0)
	return nil
}

// preallocationBytes returns how many zeros should follow a write of size bytes at offset.
func (l *Log) preallocationBytes(offset, size int64) int64 {
	end := offset + size
	// For a large append, writing its space twice costs more than growing the file.
	if end <= l.writer.fileBytes || size > maxPreallocationBytes/8 {
		return 0
	}
	return min(max(end, minPreallocationBytes), maxPreallocationBytes, roundUpToBlock(max(l.segmentBytes-end, 0)))
}

// getBuffer returns an aligned buffer of size bytes, with arbitrary content, for one append.
func (l *Log) getBuffer(size int64) []byte {
	if size > maxBufferBytes {
		return newAlignedBuffer(size)
	}
	if size > int64(len(l.buffer)) {
		l.buffer = newAlignedBuffer(min(2*size, maxBufferBytes))
	}
	return l.buffer[:size]
}
