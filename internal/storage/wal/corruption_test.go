package wal

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
)

func editFile(t *testing.T, path string, edit func(content []byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, edit(content), 0o600))
}

func flipBit(offset int64) func([]byte) []byte {
	return func(content []byte) []byte {
		content[offset] ^= 1
		return content
	}
}

// encodeSegment returns the content of a segment with salt 7 and the given appends.
func encodeSegment(appends ...[]Entry) []byte {
	var content []byte
	for _, entries := range appends {
		size, _ := new(Log).validateEntries(entries)
		blocks := make([]byte, size)
		encodeAppend(blocks, 7, entries)
		content = append(content, blocks...)
	}
	return content
}

func TestAnyLostSectorsOfTheLastAppendAreATornTail(t *testing.T) {
	intactContent := encodeSegment(makeEntries(1, 1, 100), makeEntries(2, 1, 700, 10, 1500, 2000, 1200))
	r := manifestRecord{Salt: 7, First: 1}
	intact, err := scanSegment("segment", intactContent, r)
	require.NoError(t, err)
	require.Len(t, intact.frames, 6)

	const sectors = 12 // those that the last append's frames touch
	for lost := 1; lost < 1<<sectors; lost++ {
		content, firstLost := slices.Clone(intactContent), int64(0)
		for i := sectors - 1; i >= 0; i-- {
			if lost&(1<<i) != 0 {
				firstLost = int64(blockBytes + i*sectorBytes)
				clear(content[firstLost:][:sectorBytes])
			}
		}
		s, err := scanSegment("segment", content, r)
		require.NoError(t, err)
		intactCount := slices.IndexFunc(intact.frames, func(e extent) bool { return e.end > firstLost })
		require.Equal(t, intact.frames[:intactCount], s.frames)
		require.Equal(t, lost != 1<<sectors-1, s.sealed, "only a tail of zeros may be reused")
	}
}

func TestCorruptionInZeroDataIsNotATornWrite(t *testing.T) {
	data := make([]byte, 4*sectorBytes)
	copy(data[2*sectorBytes:], "amid zeros")
	intactContent := encodeSegment([]Entry{{Index: 1, Data: data}})
	for offset := range int64(headerBytes + len(data)) {
		_, err := scanSegment("segment", flipBit(offset)(slices.Clone(intactContent)), manifestRecord{Salt: 7, First: 1})
		require.ErrorIs(t, err, ErrCorrupt, offset)
	}
	clear(intactContent[2*sectorBytes:][:sectorBytes])
	s, err := scanSegment("segment", intactContent, manifestRecord{Salt: 7, First: 1})
	require.NoError(t, err)
	require.Empty(t, s.frames)
}

func TestFramesAfterATornWriteAreNeverRecovered(t *testing.T) {
	l := openSmallLog(t, t.TempDir(), vfs.OS{})
	const fillsBlock = blockBytes - headerBytes
	require.NoError(t, l.Append(makeEntries(1, 1, 10)))
	require.NoError(t, l.Append(makeEntries(2, 1, fillsBlock, fillsBlock)))
	tornWrites := map[string]func([]byte) []byte{
		"first block lost": func(b []byte) []byte { clear(b[blockBytes : 2*blockBytes]); return b },
		"file truncated":   func(b []byte) []byte { return b[:blockBytes+sectorBytes] },
	}
	for name, applyTornWrite := range tornWrites {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, l.dir)
			editFile(t, listSegmentPaths(t, dir)[0], applyTornWrite)
			recovered := openSmallLog(t, dir, vfs.OS{})
			require.NoError(t, recovered.Append(makeEntries(2, 2, fillsBlock)))
			require.Equal(t, append(makeEntries(1, 1, 10), makeEntries(2, 2, fillsBlock)...),
				readAllEntries(t, openSmallLog(t, copyDir(t, dir), vfs.OS{})))
		})
	}
}

func TestDataThatLooksLikeFramesIsNotALaterAppend(t *testing.T) {
	otherSegment := make([]byte, 2*blockBytes)
	encodeAppend(otherSegment[blockBytes:], 8, makeEntries(3, 1, 10))
	first := makeEntries(1, 1, 10)
	torn := []Entry{{Index: 2, Data: append(otherSegment, encodeSegment(first)...)}}
	content := encodeSegment(first, torn)
	clear(content[blockBytes:][:sectorBytes])

	s, err := scanSegment("segment", content, manifestRecord{Salt: 7, First: 1})
	require.NoError(t, err)
	require.Len(t, s.frames, 1)
}

func TestEveryBitFlipInAnAcknowledgedFrameIsDetected(t *testing.T) {
	content := encodeSegment(makeEntries(1, 1, 20, 0), makeEntries(3, 1, 20), makeEntries(4, 1, 5, 5))
	unclosed, closed := manifestRecord{Salt: 7, First: 1}, manifestRecord{Salt: 7, First: 1, Count: 5}
	intact, err := scanSegment("segment", content, closed)
	require.NoError(t, err)
	for i, frame := range intact.frames {
		for bit := frame.start * 8; bit < frame.end*8; bit++ {
			content[bit/8] ^= 1 << (bit % 8)
			_, err := scanSegment("segment", content, closed)
			require.ErrorIs(t, err, ErrCorrupt)
			require.ErrorContains(t, err, fmt.Sprintf("entry %d at offset %d ", i+1, frame.start))
			_, err = scanSegment("segment", content, unclosed)
			require.ErrorIs(t, err, ErrCorrupt)
			content[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestOpenRejectsCorruption(t *testing.T) {
	l := openSmallLog(t, t.TempDir(), vfs.OS{})
	for index := range uint64(8) {
		require.NoError(t, l.Append(makeEntries(index+1, 1, 100)))
	}
	crashed := copyDir(t, l.dir)
	reopened := openSmallLog(t, copyDir(t, l.dir), vfs.OS{}).dir
	require.NoError(t, l.Close())

	names, err := listSegmentNames(vfs.OS{}, l.dir)
	require.NoError(t, err)
	require.Len(t, names, 3)
	truncate := func(b []byte) []byte { return b[:blockBytes] }
	newer := func([]byte) []byte { return encodeFile(formatVersion+1, nil) }
	for name, c := range map[string]struct {
		dir, file    string
		edit         func([]byte) []byte // nil removes the file
		expectedErr  error
		expectedText string
	}{
		"no first segment":          {crashed, names[0], nil, ErrCorrupt, "missing"},
		"no middle segment":         {crashed, names[1], nil, ErrCorrupt, "missing"},
		"no last segment":           {crashed, names[2], nil, ErrCorrupt, "missing"},
		"no manifest":               {crashed, manifestName, nil, ErrCorrupt, "missing"},
		"altered manifest":          {crashed, manifestName, flipBit(20), ErrCorrupt, "checksum"},
		"newer manifest":            {crashed, manifestName, newer, ErrNewerFormat, "version 2"},
		"short sealed segment":      {crashed, names[1], truncate, ErrCorrupt, "offset 4096"},
		"before the last append":    {crashed, names[2], flipBit(60), ErrCorrupt, "offset 0"},
		"last append after a crash": {crashed, names[2], flipBit(blockBytes + 60), ErrCorrupt, "offset 4096"},
		"last append after Close":   {l.dir, names[2], flipBit(blockBytes + 60), ErrCorrupt, "offset 4096"},
		"last append after Open":    {reopened, names[2], flipBit(blockBytes + 60), ErrCorrupt, "offset 4096"},
		"short segment after Close": {l.dir, names[2], truncate, ErrCorrupt, "offset 4096"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, c.dir)
			path := filepath.Join(dir, c.file)
			if c.edit == nil {
				require.NoError(t, os.Remove(path))
			} else {
				editFile(t, path, c.edit)
			}
			_, err := Open(vfs.Intercept(vfs.OS{}, func(op vfs.Op, _ string, call func() error) error {
				require.Contains(t, []vfs.Op{vfs.Open, vfs.Read, vfs.Sync, vfs.Close}, op, "Open modified a log that it rejected")
				return call()
			}), dir, smallSegmentBytes)
			require.ErrorIs(t, err, c.expectedErr)
			require.ErrorContains(t, err, path)
			require.ErrorContains(t, err, c.expectedText)
		})
	}
}

func TestReadChecksTheChecksum(t *testing.T) {
	l := openSmallLog(t, t.TempDir(), vfs.OS{})
	require.NoError(t, l.Append(makeEntries(1, 1, 100)))
	editFile(t, listSegmentPaths(t, l.dir)[0], flipBit(headerBytes))
	_, err := l.Read(1)
	require.ErrorIs(t, err, ErrCorrupt)
}

func FuzzScanSegment(f *testing.F) {
	f.Add(bytes.TrimRight(encodeSegment(makeEntries(1, 1, 3, 0, 9)), "\x00"), uint8(0), false)
	f.Add(encodeSegment(makeEntries(1, 1, 3), makeEntries(2, 2, 0, 9)), uint8(2), true)
	f.Fuzz(func(t *testing.T, content []byte, count uint8, sealed bool) {
		s, err := scanSegment("segment", content, manifestRecord{Salt: 7, First: 1, Count: uint64(count), Sealed: sealed})
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
			return
		}
		require.GreaterOrEqual(t, len(s.frames), int(count))
		for i, frame := range s.frames {
			_, ok := decodeFrame(content[frame.start:frame.end], 7, uint64(i+1))
			require.True(t, ok)
		}
		rescanned, err := scanSegment("segment", content, s.toRecord())
		require.NoError(t, err)
		require.Equal(t, s, rescanned, "a second recovery must give the same segment")
	})
}

func FuzzDecodeManifest(f *testing.F) {
	seed, err := encodeManifest([]segment{{firstIndex: 1, frames: make([]extent, 2), sealed: true}, {firstIndex: 3}})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := decodeManifest(manifestName, data)
		if err != nil {
			require.ErrorIs(t, err, ErrCorrupt)
		}
		for i := 1; i < len(records); i++ {
			require.Equal(t, records[i-1].Count, records[i].First-records[i-1].First)
		}
	})
}
