package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
)

func openDefaultLog(t testing.TB) *Log {
	t.Helper()
	l, err := Open(vfs.OS{}, t.TempDir(), largeSegmentBytes)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

func TestAppendRejectsInvalidEntriesAndStaysUsable(t *testing.T) {
	l := openDefaultLog(t)
	require.ErrorContains(t, l.Append(makeEntries(0, 1, 1)), "out of range")
	require.ErrorContains(t, l.Append(makeEntries(math.MaxUint64-1, 1, 1, 1)), "out of range")
	require.ErrorContains(t, l.Append([]Entry{{Index: 5}, {Index: 7}}), "next index is 6")
	require.ErrorContains(t, l.Append(makeEntries(5, 1, MaxDataBytes+1)), "exceed the limit")
	require.NoError(t, l.Append(nil))
	require.Empty(t, readAllEntries(t, l))

	largest := makeEntries(5, 1, MaxDataBytes)
	require.NoError(t, l.Append(largest))
	require.ErrorContains(t, l.Append(makeEntries(5, 1, 1)), "next index is 6")
	require.ErrorContains(t, l.Append(makeEntries(7, 1, 1)), "next index is 6")
	require.NoError(t, l.Close())
	require.Equal(t, largest, readAllEntries(t, openSmallLog(t, l.dir, vfs.OS{})))
}

func TestBytesAfter(t *testing.T) {
	l := newFullLog(t, vfs.OS{})
	for index, expected := range map[uint64]int64{
		0:              9 * blockBytes,
		1:              9*blockBytes - headerBytes - 10,
		2:              8 * blockBytes,
		6:              6 * blockBytes,
		18:             0,
		math.MaxUint64: 0,
	} {
		assert.Equal(t, expected, l.BytesAfter(index), "after %d", index)
	}
	require.NoError(t, l.DropFrom(10))
	require.NoError(t, l.DropBefore(7))
	assert.EqualValues(t, 2*blockBytes, l.BytesAfter(0))
}

func TestClosedLogReturnsErrClosed(t *testing.T) {
	l := newFullLog(t, vfs.OS{})
	require.NoError(t, l.Close())
	_, err := l.Read(1)
	require.ErrorIs(t, err, fs.ErrClosed)
	for _, mutate := range listMutations() {
		require.ErrorIs(t, mutate(l), fs.ErrClosed)
	}
}

func TestShortLogStaysSmallAcrossReopening(t *testing.T) {
	dir := t.TempDir()
	for index := range uint64(5) {
		l, err := Open(vfs.OS{}, dir, largeSegmentBytes)
		require.NoError(t, err)
		require.NoError(t, l.Append(makeEntries(index+1, 1, 100)))
		require.NoError(t, l.Close())
	}
	paths := listSegmentPaths(t, dir)
	require.Len(t, paths, 1)
	info, err := os.Stat(paths[0])
	require.NoError(t, err)
	require.EqualValues(t, blockBytes+minPreallocationBytes, info.Size())
}

func TestBufferedAndDirectWritesMix(t *testing.T) {
	l := openDefaultLog(t)
	require.NoError(t, l.Append(makeEntries(1, 1, 100)))
	l.buffer = l.buffer[1:] // most file systems reject a direct write from an unaligned buffer
	require.NoError(t, l.Append(makeEntries(2, 1, 100)))
	l.writer.close()
	require.NoError(t, l.Append(makeEntries(3, 1, 100)))
	require.Equal(t, makeEntries(1, 1, 100, 100, 100), readAllEntries(t, openSmallLog(t, copyDir(t, l.dir), vfs.OS{})))
}

func TestAppendDoesNotAllocate(t *testing.T) {
	l := openDefaultLog(t)
	entries := makeEntries(1, 1, 1000)
	require.Zero(t, testing.AllocsPerRun(300, func() {
		if err := l.Append(entries); err != nil {
			t.Fatal(err)
		}
		entries[0].Index++
	}))
}

func TestReadsDoNotWaitForAWrite(t *testing.T) {
	d := newHookedDisk()
	l := newFullLog(t, d)
	expected := readAllEntries(t, l)
	d.before = func() error {
		require.Equal(t, expected, readAllEntries(t, l))
		require.EqualValues(t, 9*blockBytes, l.BytesAfter(0))
		return nil
	}
	require.NoError(t, l.Append(makeEntries(19, 1, 10)))
	d.before = nil
}

func TestRemovalsBlockCloseButNotAppend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resume := make(chan struct{})
		l := newFullLog(t, vfs.Intercept(vfs.OS{}, func(op vfs.Op, _ string, call func() error) error {
			if op == vfs.Remove {
				<-resume
			}
			return call()
		}))
		go func() { assert.NoError(t, l.DropBefore(13)) }()
		synctest.Wait()
		require.NoError(t, l.Append(makeEntries(19, 1, 10)))
		time.AfterFunc(time.Second, func() { close(resume) })
		require.NoError(t, l.Close())
		require.Len(t, listSegmentPaths(t, l.dir), 2)
	})
}

func TestConcurrentUse(t *testing.T) {
	l, err := Open(vfs.OS{}, t.TempDir(), 16*blockBytes)
	require.NoError(t, err)
	done := make(chan struct{})
	var group sync.WaitGroup
	repeat := func(do func(first, last uint64)) {
		group.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(10 * time.Microsecond):
					do(l.Bounds())
				}
			}
		})
	}
	repeat(func(_, last uint64) { assert.NoError(t, l.DropBefore(max(last, 20)-20)) })
	for range 2 {
		repeat(func(first, last uint64) {
			assert.GreaterOrEqual(t, l.BytesAfter(first), int64(0))
			for _, index := range []uint64{first, last} {
				if entry, err := l.Read(index); !errors.Is(err, ErrNotFound) && assert.NoError(t, err) {
					assert.Equal(t, makeEntries(index, entry.Term, 500)[0], entry)
				}
			}
		})
	}
	for term := range uint64(1000) {
		_, last := l.Bounds()
		assert.NoError(t, l.Append(makeEntries(last+1, term, 500, 500)))
		if term%50 == 0 {
			assert.NoError(t, l.DropFrom(last+2))
		}
	}
	close(done)
	group.Wait()
	expected := readAllEntries(t, l)
	require.NoError(t, l.Close())
	require.Equal(t, expected, readAllEntries(t, openSmallLog(t, l.dir, vfs.OS{})))
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{100, 4 << 10, 20 << 10, 256 << 10} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			l := openDefaultLog(b)
			entries := makeEntries(1, 1, size)
			var latencies []time.Duration
			b.ReportAllocs()
			for b.Loop() {
				start := time.Now()
				if err := l.Append(entries); err != nil {
					b.Fatal(err)
				}
				latencies = append(latencies, time.Since(start))
				entries[0].Index++
			}
			slices.Sort(latencies)
			b.ReportMetric(float64(latencies[len(latencies)/2]), "p50-ns")
			b.ReportMetric(float64(latencies[len(latencies)*99/100]), "p99-ns")
		})
	}
}

// BenchmarkNewSegment times an append that has to start a segment.
func BenchmarkNewSegment(b *testing.B) {
	l := openDefaultLog(b)
	entries := makeEntries(1, 1, 100)
	for b.Loop() {
		require.NoError(b, l.Append(entries))
		b.StopTimer()
		require.NoError(b, l.DropFrom(1))
		b.StartTimer()
	}
}

func BenchmarkOpenFresh(b *testing.B) {
	dir := b.TempDir()
	for i := 0; b.Loop(); i++ {
		l, err := Open(vfs.OS{}, fmt.Sprint(dir, "/", i), largeSegmentBytes)
		require.NoError(b, err)
		require.NoError(b, l.Close())
	}
}
