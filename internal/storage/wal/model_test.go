package wal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
)

const (
	smallSegmentBytes = 3 * blockBytes
	largeSegmentBytes = 32 << 20
)

// noSyncFS is the real file system without fsync. These tests simulate a crash by copying a
// directory, so fsyncs would only slow them down.
type noSyncFS struct{ vfs.OS }

func (noSyncFS) SyncDir(string) error { return nil }

func (u noSyncFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if mode == vfs.Direct {
		return nil, errors.ErrUnsupported
	}
	file, err := u.OS.Open(path, mode)
	return noSyncFile{file}, err
}

type noSyncFile struct{ vfs.File }

func (noSyncFile) Sync() error { return nil }

// openSmallLog opens a log whose segments fill after three appends.
func openSmallLog(t testing.TB, dir string, d vfs.FS) *Log {
	t.Helper()
	l, err := Open(d, dir, smallSegmentBytes)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

// makeEntries returns one entry for each of sizes, with no zero byte in its data.
func makeEntries(first, term uint64, sizes ...int) []Entry {
	entries := make([]Entry, len(sizes))
	for i, size := range sizes {
		index := first + uint64(i)
		entries[i] = Entry{Index: index, Term: term, Kind: uint8(index)}
		if size > 0 {
			entries[i].Data = bytes.Repeat([]byte{byte(1 + (index+term)%255)}, size)
		}
	}
	return entries
}

// readAllEntries reads the whole log, and checks that the indexes just outside its bounds are not
// found.
func readAllEntries(t testing.TB, l *Log) []Entry {
	t.Helper()
	first, last := l.Bounds()
	entries := []Entry{}
	for index := max(first, 1); index <= last; index++ {
		entry, err := l.Read(index)
		require.NoError(t, err)
		entries = append(entries, entry)
	}
	for _, index := range []uint64{first - 1, last + 1} {
		_, err := l.Read(index)
		require.ErrorIs(t, err, ErrNotFound)
	}
	return entries
}

// copyDir returns a copy of dir, as a crash at this moment would leave it.
func copyDir(t testing.TB, dir string) string {
	t.Helper()
	to := t.TempDir()
	require.NoError(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func listSegmentPaths(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*"+segmentSuffix))
	require.NoError(t, err)
	return paths
}

func TestLogMatchesModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		l := openSmallLog(t, t.TempDir(), noSyncFS{})
		model := []Entry{}
		for term := range uint64(150) {
			first, last := l.Bounds()
			index := max(first, 1) - 1 + random.Uint64N(last-first+3)
			switch random.IntN(12) {
			case 0:
				require.NoError(t, l.DropFrom(index))
				model = slices.DeleteFunc(model, func(e Entry) bool { return e.Index >= index })
			case 1:
				require.NoError(t, l.DropBefore(index))
				from := index
				if index <= last {
					kept, _ := l.Bounds()
					from = min(kept, index)
				}
				model = slices.DeleteFunc(model, func(e Entry) bool { return e.Index < from })
			case 2:
				require.NoError(t, l.Close())
				l = openSmallLog(t, l.dir, noSyncFS{})
			case 3:
				l = openSmallLog(t, copyDir(t, l.dir), noSyncFS{})
			default:
				if last == 0 {
					last = random.Uint64N(1000)
				}
				sizes := make([]int, 1+random.IntN(4))
				for i := range sizes {
					sizes[i] = []int{0, 100, blockBytes - headerBytes, random.IntN(6000)}[random.IntN(4)]
				}
				entries := makeEntries(last+1, term, sizes...)
				require.NoError(t, l.Append(entries))
				model = append(model, entries...)
			}
			require.Equal(t, model, readAllEntries(t, l))
			require.Len(t, listSegmentPaths(t, l.dir), len(l.segments))
		}
	}
}
