package raftstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/testutil/testdisk"
	"github.com/tenon/tenon/raftstore"
)

// runSingleNodeWorkload runs a single node until its first error: it creates its data directory,
// votes, appends, takes snapshots, compacts its log, closes and restarts.
func runSingleNodeWorkload(t *testing.T, disk *testdisk.Disk, recorder *writeRecorder) error {
	for _, writes := range []int{51, 2} { // so that no snapshot races with an Open or a Close
		node, err := openOnDisk(t, disk)
		if err != nil {
			return err
		}
		err = recorder.write(node.Engine(), writes)
		synctest.Wait() // for a snapshot in progress
		if err := errors.Join(err, node.Close()); err != nil {
			return err
		}
	}
	return nil
}

// forEachWriteMode runs test in fake time, with and without direct I/O.
func forEachWriteMode(t *testing.T, test func(t *testing.T, empty *testdisk.Disk)) {
	for _, directIO := range []bool{true, false} {
		t.Run(fmt.Sprint("direct=", directIO), func(t *testing.T) {
			t.Parallel()
			disk := testdisk.New()
			disk.Direct = directIO
			synctest.Test(t, func(t *testing.T) { test(t, disk) })
		})
	}
}

// A crashPoint is a copy of a disk just before an operation.
type crashPoint struct {
	diskOp
	disk         *testdisk.Disk
	acknowledged int64
}

func recordCrashPoints(disk *testdisk.Disk, recorder *writeRecorder) *[]crashPoint {
	var mu sync.Mutex
	crashPoints := new([]crashPoint)
	disk.BeforeOp = func(op vfs.Op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		*crashPoints = append(*crashPoints, crashPoint{diskOp{op, path}, disk.Kill(), recorder.acknowledged.Load()})
		return nil
	}
	return crashPoints
}

// forEachCrash calls check with the disk that each sampled crash leaves at each of crashPoints.
func forEachCrash(t *testing.T, crashPoints []crashPoint, samplingPeriod int, check func(_ *testdisk.Disk, acknowledged int64, description string)) {
	sampler, caseCount := newCaseSampler(), 0
	for i, m := range crashPoints {
		for _, crash := range sampler.listCrashModes() {
			if sampler.shouldRun(m.getKind()+crash.name, samplingPeriod) {
				check(crash.apply(m.disk), m.acknowledged, fmt.Sprintf("%s before operation %d, %v", crash.name, i, m.diskOp))
				caseCount++
			}
		}
	}
	t.Logf("%d crashes at %d operations", caseCount, len(crashPoints))
}

func TestDiskSingleNodeCrashAtAnyOperation(t *testing.T) {
	forEachWriteMode(t, func(t *testing.T, disk *testdisk.Disk) {
		var recorder writeRecorder
		crashPoints := recordCrashPoints(disk, &recorder)
		require.NoError(t, runSingleNodeWorkload(t, disk, &recorder))
		for _, suffix := range []string{".wal", ".snap"} {
			require.True(t, slices.ContainsFunc(*crashPoints, func(m crashPoint) bool {
				return m.op == vfs.Remove && filepath.Ext(m.path) == suffix
			}), "no %s file was removed", suffix)
		}
		forEachCrash(t, *crashPoints, 30, func(disk *testdisk.Disk, acknowledged int64, description string) {
			requireSingleNodeRecovery(t, disk, acknowledged, description)
		})
	})
}

// A process that is killed before an fsync leaves data that the next process can read and that a
// power failure can still lose.
func TestDiskPowerFailureDuringRestartAfterKill(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var recorder writeRecorder
		disk, sampler, caseCount := testdisk.New(), newCaseSampler(), 0
		kills := recordCrashPoints(disk, &recorder)
		require.NoError(t, runSingleNodeWorkload(t, disk, &recorder))
		for i, kill := range slices.Backward(*kills) {
			if kill.op != vfs.Sync || !sampler.shouldRun(kill.getKind(), 100) {
				continue
			}
			recorded := recordCrashPoints(kill.disk, &recorder)
			node := openNode(t, raftstore.Config{}, withTestDisk(kill.disk))
			readCounter(t, node.Engine())
			require.NoError(t, node.Close())
			for j, powerFailure := range *recorded {
				description := fmt.Sprintf("a kill before operation %d, %v, and a power failure before operation %d, %v", i, kill.diskOp, j, powerFailure.diskOp)
				node, err := openOnDisk(t, sampler.powerFailRandomly(powerFailure.disk))
				require.NoError(t, err, description)
				requireWrites(t, node.Engine(), kill.acknowledged, description)
				require.NoError(t, node.Close(), description)
				caseCount++
			}
		}
		t.Logf("%d pairs of crashes", caseCount)
	})
}

func TestDiskSingleNodeFaultAtAnyOperation(t *testing.T) {
	forEachWriteMode(t, func(t *testing.T, empty *testdisk.Disk) {
		healthy, sampler, caseCount := empty.Kill(), newCaseSampler(), 0
		ops := recordDiskOps(healthy)
		require.NoError(t, runSingleNodeWorkload(t, healthy, new(writeRecorder)))
		for opIndex, op := range *ops {
			if empty.Direct && filepath.Ext(op.path) != ".wal" { // direct I/O affects only the log's segments
				continue
			}
			for _, fault := range listDiskFaults() {
				if !sampler.shouldRun(op.getKind()+fault.name, 200) {
					continue
				}
				var recorder writeRecorder
				disk, description := empty.Kill(), fmt.Sprintf("%s at operation %d, %v", fault.name, opIndex, op)
				clearFault := fault.inject(t, disk, opIndex)
				if err := runSingleNodeWorkload(t, disk, &recorder); clearFault(description) || err != nil {
					require.ErrorContains(t, err, fault.expectedText, description)
				}
				requireSingleNodeRecovery(t, disk.Kill(), recorder.acknowledged.Load(), description)
				caseCount++
			}
		}
		t.Logf("%d faults at %d operations", caseCount, len(*ops))
	})
}

func TestDiskCrashAtAnyOperationOfRestoreOrRecovery(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var recorder writeRecorder
		var backup bytes.Buffer
		survivor := testdisk.New()
		node := openNode(t, raftstore.Config{}, withTestDisk(survivor))
		require.NoError(t, recorder.write(node.Engine(), 20))
		_, err := node.Backup(t.Context(), &backup, nil)
		require.NoError(t, errors.Join(err, node.Close()))
		oldClusterID := node.Status().Cluster

		for disk, run := range map[*testdisk.Disk]func(*testdisk.Disk) error{
			testdisk.New(): func(disk *testdisk.Disk) error {
				_, err := raftstore.Restore(t.Context(), raftstore.RestoreConfig{Dir: testDataDir}.WithFS(disk), bytes.NewReader(backup.Bytes()))
				return err
			},
			survivor: func(disk *testdisk.Disk) error {
				_, err := raftstore.Recover(t.Context(), raftstore.RecoverConfig{Dir: testDataDir}.WithFS(disk))
				return err
			},
		} {
			crashPoints := recordCrashPoints(disk, &recorder)
			require.NoError(t, run(disk))
			requireSingleNodeRecovery(t, disk.PowerFail(keepNoUnsyncedWrites), 20, "a power failure at the end")
			forEachCrash(t, *crashPoints, 16, func(disk *testdisk.Disk, acknowledged int64, description string) {
				// Either Open fails, or the procedure has completed, or it has not started.
				node, err := openOnDisk(t, disk.Kill())
				done := false
				if err == nil {
					done = readCounter(t, node.Engine()) > 0 && node.Status().Cluster != oldClusterID
					require.NoError(t, node.Close(), description)
				} else {
					require.ErrorContains(t, err, "was interrupted", description)
				}
				if !done {
					require.NoError(t, run(disk), description)
				}
				requireWrites(t, openNode(t, raftstore.Config{}, withTestDisk(disk)).Engine(), acknowledged, description)
			})
		}
	})
}

// copyDiskWithFile returns a copy of disk in which path has the given content, or is removed if
// content is nil.
func copyDiskWithFile(t *testing.T, disk *testdisk.Disk, path string, content []byte) *testdisk.Disk {
	disk = disk.Kill()
	require.NoError(t, disk.Remove(path))
	if content != nil {
		file, err := disk.Open(path, vfs.Replace)
		require.NoError(t, err)
		_, err = file.WriteAt(content, 0)
		require.NoError(t, errors.Join(err, file.Close()))
	}
	return disk
}

func TestDiskCorruptionOfAnyFileIsDetected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const writes = 53
		closed := testdisk.New()
		node := openNode(t, raftstore.Config{}, withTestDisk(closed))
		require.NoError(t, new(writeRecorder).write(node.Engine(), writes))
		crashed := closed.Kill()
		require.NoError(t, node.Close())

		sampler, flipCount, benignFlipCount := newCaseSampler(), 0, 0
		// tryOpen returns the error of opening the data directory. If Open succeeds, no write may
		// be lost.
		tryOpen := func(disk *testdisk.Disk, description string) error {
			node, err := openOnDisk(t, disk)
			if err == nil {
				requireWrites(t, node.Engine(), writes, description)
				require.NoError(t, node.Close(), description)
			}
			require.True(t, disk.IsIdle(), description)
			return err
		}
		for _, disk := range []*testdisk.Disk{crashed, closed} {
			files := disk.ReadFiles(testDataDir)
			for _, path := range slices.Sorted(maps.Keys(files)) {
				content := files[path]
				require.Error(t, tryOpen(copyDiskWithFile(t, disk, path, nil), "no "+path), "no %s", path)
				if disk == closed { // after a crash, truncation of the log looks like a torn write
					require.ErrorIs(t, tryOpen(copyDiskWithFile(t, disk, path, content[:9]), "a short "+path), wal.ErrCorrupt, path)
				}
				for _, bit := range selectBitsToFlip(sampler, content) {
					description := fmt.Sprintf("bit %d of %s", bit, path)
					content[bit/8] ^= 1 << (bit % 8)
					if err := tryOpen(copyDiskWithFile(t, disk, path, content), description); err != nil {
						require.ErrorIs(t, err, wal.ErrCorrupt, description)
						require.ErrorContains(t, err, path, description)
					} else {
						benignFlipCount++
					}
					content[bit/8] ^= 1 << (bit % 8)
					flipCount++
				}
			}
		}
		t.Logf("%d flipped bits, of which %d were in unused space and the rest detected", flipCount, benignFlipCount)
	})
}

// selectBitsToFlip selects random bits of content, as many again in non-zero bytes, and one in the
// header of each append.
func selectBitsToFlip(sampler *caseSampler, content []byte) (bits []int) {
	var used []int
	for i, b := range content {
		if b != 0 {
			used = append(used, i)
		}
		if b != 0 && i%4096 == 0 {
			bits = append(bits, 8*i+sampler.IntN(8*16))
		}
	}
	sampleCount := 6
	if *testAllDiskCases {
		sampleCount = 300
	}
	for range sampleCount {
		bits = append(bits, sampler.IntN(8*len(content)), 8*used[sampler.IntN(len(used))]+sampler.IntN(8))
	}
	return bits
}

func TestCloseReportsADiskThatFailsWhileTheNodeStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := testdisk.New()
		disk.BeforeOp = func(op vfs.Op, path string) error {
			if op == vfs.Rename && filepath.Base(filepath.Dir(path)) == "snapshots" {
				time.Sleep(time.Second)
				return syscall.EIO
			}
			return nil
		}
		node, err := openOnDisk(t, disk)
		require.NoError(t, err)
		require.NoError(t, new(writeRecorder).write(node.Engine(), 51))
		synctest.Wait()
		require.NoError(t, node.Err())
		require.ErrorIs(t, node.Close(), syscall.EIO)
	})
}
