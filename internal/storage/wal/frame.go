package wal

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// MaxDataBytes bounds Entry.Data.
	MaxDataBytes = 16 << 20
	// sectorBytes is the largest write that a disk is assumed to make atomically.
	sectorBytes = 512
	// paddingByte follows an append, so that its last sector is never all zeros.
	paddingByte = 0xFF
)

// The offsets of the fields in a frame's header.
const (
	saltOffset             = 0
	indexOffset            = 8
	termOffset             = 16
	appendFirstIndexOffset = 24
	sizeOffset             = 32
	kindOffset             = 36
	endsAppendOffset       = 37
	zeroSectorsOffset      = 38
	dataChecksumOffset     = 40
	headerChecksumOffset   = 44
	headerBytes            = 48
)

// Entry is one record of the log. It is a plain value, safe for concurrent reads.
type Entry struct {
	Index, Term uint64
	Kind        uint8
	Data        []byte // at most 16 MiB; nil when read back empty
}

func (e Entry) frameBytes() int64 { return headerBytes + int64(len(e.Data)) }

// encodeAppend fills blocks with the frames of entries, their padding, and then zeros.
func encodeAppend(blocks []byte, salt uint64, entries []Entry) {
	le := binary.LittleEndian
	var start int64
	for i, e := range entries {
		frame, end := blocks[start:], start+e.frameBytes()
		copy(frame[headerBytes:], e.Data)
		le.PutUint64(frame[saltOffset:], salt)
		le.PutUint64(frame[indexOffset:], e.Index)
		le.PutUint64(frame[termOffset:], e.Term)
		le.PutUint64(frame[appendFirstIndexOffset:], entries[0].Index)
		le.PutUint32(frame[sizeOffset:], uint32(len(e.Data)))
		frame[kindOffset] = e.Kind
		frame[endsAppendOffset] = 0
		if i == len(entries)-1 {
			frame[endsAppendOffset] = 1
		}
		firstSector := min(roundUp(start+headerBytes, sectorBytes), end)
		le.PutUint16(frame[zeroSectorsOffset:], uint16(countZeroSectors(blocks[firstSector:end])))
		le.PutUint32(frame[dataChecksumOffset:], computeChecksum(e.Data))
		le.PutUint32(frame[headerChecksumOffset:], computeChecksum(frame[:headerChecksumOffset]))
		start = end
	}
	clear(blocks[start:])
	for i := start; i%sectorBytes != 0; i++ {
		blocks[i] = paddingByte
	}
}

// countZeroSectors counts the all-zero sectors in b, which must start at a sector boundary.
func countZeroSectors(b []byte) (count int) {
	var zeros [sectorBytes]byte
	for sector := range slices.Chunk(b, sectorBytes) {
		if bytes.Equal(sector, zeros[:]) {
			count++
		}
	}
	return count
}

// hasHeader reports whether b starts with an intact header that carries salt.
func hasHeader(b []byte, salt uint64) bool {
	le := binary.LittleEndian
	return len(b) >= headerBytes &&
		le.Uint64(b[saltOffset:]) == salt &&
		le.Uint32(b[headerChecksumOffset:]) == computeChecksum(b[:headerChecksumOffset])
}

// decodeFrame returns the entry with the given index, if b starts with its
// intact frame. The entry's data points into b.
func decodeFrame(b []byte, salt, index uint64) (e Entry, ok bool) {
	le := binary.LittleEndian
	if !hasHeader(b, salt) || le.Uint64(b[indexOffset:]) != index {
		return Entry{}, false
	}
	end := headerBytes + int64(le.Uint32(b[sizeOffset:]))
	if end > int64(len(b)) || le.Uint32(b[dataChecksumOffset:]) != computeChecksum(b[headerBytes:end]) {
		return Entry{}, false
	}
	e = Entry{Index: index, Term: le.Uint64(b[termOffset:]), Kind: b[kindOffset]}
	if end > headerBytes {
		e.Data = b[headerBytes:end]
	}
	return e, true
}
