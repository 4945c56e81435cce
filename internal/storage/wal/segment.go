package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// A segment is one file of the log and the offset of each entry in it. A copy stays valid across
// later mutations of the log, until the file is closed.
type segment struct {
	file       vfs.File
	salt       uint64
	firstIndex uint64
	frames     []extent // of entries first, first+1 and so on
	sealed     bool     // it accepts no more appends
}

// extent is a range of bytes in a file.
type extent struct{ start, end int64 }

func (s segment) toRecord() manifestRecord {
	return manifestRecord{Salt: s.salt, First: s.firstIndex, Count: uint64(len(s.frames)), Sealed: s.sealed}
}

// nextIndex returns the index after the segment's last entry.
func (s segment) nextIndex() uint64 { return s.firstIndex + uint64(len(s.frames)) }

// endOffset returns the offset after the last entry and its padding.
func (s segment) endOffset() int64 {
	if len(s.frames) == 0 {
		return 0
	}
	return roundUpToBlock(s.frames[len(s.frames)-1].end)
}

// readEntry returns the entry at index, which must be in the segment.
func (s segment) readEntry(index uint64) (Entry, error) {
	location := s.frames[index-s.firstIndex]
	frame := make([]byte, location.end-location.start)
	n, err := s.file.ReadAt(frame, location.start)
	if err != nil && !errors.Is(err, io.EOF) {
		return Entry{}, err
	}
	entry, ok := decodeFrame(frame[:n], s.salt, index)
	if !ok {
		return Entry{}, newUnreadableEntryError(s.file.Name(), index, location.start)
	}
	return entry, nil
}

// scanSegment verifies the content of the file at path against its record and
// finds its entries. The result has no file yet, and is sealed if its tail is torn.
func scanSegment(path string, content []byte, r manifestRecord) (segment, error) {
	s := segment{salt: r.Salt, firstIndex: r.First, sealed: r.Sealed}
	rest, offset := content, int64(0)
	for !r.Sealed || uint64(len(s.frames)) < r.Count {
		entry, ok := decodeFrame(rest, s.salt, s.nextIndex())
		if !ok {
			break
		}
		s.frames = append(s.frames, extent{offset, offset + entry.frameBytes()})
		offset += entry.frameBytes()
		s.sealed = r.Sealed || rest[endsAppendOffset] == 0 // half an append cannot be continued
		if rest[endsAppendOffset] != 0 {
			offset = roundUpToBlock(offset)
		}
		rest = content[min(offset, int64(len(content))):]
	}
	if uint64(len(s.frames)) < r.Count || !r.Sealed && (!isTornWrite(content, offset, s.salt) || hasAppendAfter(rest, s.salt, s.nextIndex())) {
		return segment{}, newUnreadableEntryError(path, s.nextIndex(), offset)
	}
	s.sealed = s.sealed || bytes.Count(rest, []byte{0}) != len(rest)
	return s, nil
}

// isTornWrite reports whether a crash explains why the frame at offset is unreadable: it is
// truncated, or has an all-zero sector that it was not written with.
func isTornWrite(content []byte, offset int64, salt uint64) bool {
	rest := content[min(offset, int64(len(content))):]
	size, writtenZeroSectors := int64(headerBytes), 0
	if hasHeader(rest, salt) {
		size += int64(binary.LittleEndian.Uint32(rest[sizeOffset:]))
		writtenZeroSectors = int(binary.LittleEndian.Uint16(rest[zeroSectorsOffset:]))
	}
	start, end := offset/sectorBytes*sectorBytes, roundUp(offset+size, sectorBytes)
	return end > int64(len(content)) || countZeroSectors(content[start:end]) > writtenZeroSectors
}

// hasAppendAfter reports whether b holds, anywhere, a frame of an append that
// began after index, which proves that index had been acknowledged.
func hasAppendAfter(b []byte, salt, index uint64) bool {
	marker := binary.LittleEndian.AppendUint64(nil, salt)
	for {
		offset := bytes.Index(b, marker)
		if offset < 0 {
			return false
		}
		if hasHeader(b[offset:], salt) && binary.LittleEndian.Uint64(b[offset+appendFirstIndexOffset:]) > index {
			return true
		}
		b = b[offset+1:]
	}
}

func newUnreadableEntryError(path string, index uint64, offset int64) error {
	return newCorruptionError(path, "entry %d at offset %d is missing or fails its checksum", index, offset)
}
