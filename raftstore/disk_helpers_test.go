package raftstore_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/testutil/testdisk"
	"github.com/tenon/tenon/raftstore"
)

// This file has the helpers of the disk fault tests.

var (
	testAllDiskCases = flag.Bool("disk.all", false, "test every disk operation and far more bits, not a sample")
	diskSeed         = flag.Uint64("disk.seed", 1, "the seed of the samples, and of what a power failure keeps")
)

// testDataDir has a parent that must be created too.
const testDataDir = "var/data"

func withTestDisk(disk *testdisk.Disk) func(*raftstore.Config) {
	return func(config *raftstore.Config) {
		config.Dir = testDataDir
		raftstore.WithFS(disk)(config)
		raftstore.WithSnapshotThreshold(64 << 10)(config)
	}
}

func openOnDisk(t *testing.T, disk *testdisk.Disk) (*raftstore.Node, error) {
	var config raftstore.Config
	withTestDisk(disk)(&config)
	return raftstore.Open(t.Context(), config)
}

func keepNoUnsyncedWrites() bool { return false }

// A writeRecorder makes numbered writes, one at a time, and counts those that are acknowledged.
// Each updates a counter and a key atomically.
type writeRecorder struct{ acknowledged atomic.Int64 }

// makeValue returns the value of write n. It spans sectors, some of which are all zeros.
func makeValue(n int64) string {
	return strings.Repeat(fmt.Sprint(n, ","), int(n%4*200)) + strings.Repeat("\x00", int(n%3*600))
}

func (r *writeRecorder) write(e *engine.Engine, repeatCount int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for range repeatCount {
		tx := e.Begin()
		e.Counter("n").In(tx).Add(1)
		engine.NewKeys(e, engine.String()).In(tx).Set("page", makeValue(r.acknowledged.Load()+1), engine.Forever)
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		r.acknowledged.Add(1)
		synctest.Wait() // for any snapshot, so that disk operations have a deterministic order
	}
	return nil
}

// requireWrites requires that e has the acknowledged writes, and possibly the one that was in
// flight, with none partially applied. It returns a recorder that continues from there.
func requireWrites(t *testing.T, e *engine.Engine, acknowledged int64, description string) *writeRecorder {
	t.Helper()
	n, countErr := e.Counter("n").Get(contextWithTimeout(t, 10*time.Second))
	value, _, err := engine.NewKeys(e, engine.String()).Get(contextWithTimeout(t, 10*time.Second), "page")
	require.NoError(t, errors.Join(countErr, err), description)
	require.Contains(t, []int64{acknowledged, acknowledged + 1}, n, description)
	require.Equal(t, makeValue(n), value, description)
	recorder := new(writeRecorder)
	recorder.acknowledged.Store(n)
	return recorder
}

// requireSingleNodeRecovery starts a node on disk, verifies it and writes to it. It then simulates
// a power failure and repeats that, in case the node relied on data that was not fsynced.
func requireSingleNodeRecovery(t *testing.T, disk *testdisk.Disk, acknowledged int64, description string) {
	t.Helper()
	for range 2 {
		node, err := openOnDisk(t, disk)
		require.NoError(t, err, description)
		defer node.Close()
		recorder := requireWrites(t, node.Engine(), acknowledged, description)
		require.NoError(t, recorder.write(node.Engine(), 1), description)
		disk, acknowledged = disk.PowerFail(keepNoUnsyncedWrites), recorder.acknowledged.Load()
		description += ", and a power failure after the restart"
	}
}

// A diskOp is a file system call that modifies or fsyncs something.
type diskOp struct {
	op   vfs.Op
	path string
}

var uniqueNamePattern = regexp.MustCompile(`\d{20}[-\w]*`)

// getKind returns a key that is equal for operations that differ only in which segment or snapshot
// they touch.
func (o diskOp) getKind() string {
	return string(o.op) + uniqueNamePattern.ReplaceAllString(filepath.ToSlash(o.path), "")
}

// A caseSampler selects the cases that run without -disk.all.
type caseSampler struct {
	*rand.Rand
	countByKind map[string]int
}

func newCaseSampler() *caseSampler {
	return &caseSampler{rand.New(rand.NewPCG(*diskSeed, 0)), map[string]int{}}
}

// shouldRun selects the first case of each kind, and the rest with probability 1/oneIn.
func (s *caseSampler) shouldRun(kind string, samplingPeriod int) bool {
	s.countByKind[kind]++
	return *testAllDiskCases || s.countByKind[kind] == 1 || s.IntN(samplingPeriod) == 0
}

func (s *caseSampler) powerFailRandomly(disk *testdisk.Disk) *testdisk.Disk {
	return disk.PowerFail(func() bool { return s.IntN(2) == 0 })
}

// listCrashModes returns the ways in which a process or its host can crash.
func (s *caseSampler) listCrashModes() []crashMode {
	return []crashMode{
		{"a kill", (*testdisk.Disk).Kill},
		{"a power failure", func(d *testdisk.Disk) *testdisk.Disk { return d.PowerFail(keepNoUnsyncedWrites) }},
		{"a power failure that keeps some unsynced data", s.powerFailRandomly},
		{"a power failure that keeps some unsynced data", s.powerFailRandomly},
	}
}

type crashMode struct {
	name  string
	apply func(*testdisk.Disk) *testdisk.Disk
}

// A diskFault is a failure mode of a disk, which lasts from one operation until it is cleared.
type diskFault struct {
	name, expectedText string
	fail               func(op vfs.Op, first bool, cleared <-chan struct{}) error
}

func listDiskFaults() []diskFault {
	return []diskFault{
		{"one error", syscall.EIO.Error(), func(_ vfs.Op, first bool, _ <-chan struct{}) error {
			if first {
				return syscall.EIO
			}
			return nil
		}},
		{"a full disk", syscall.ENOSPC.Error(), func(op vfs.Op, _ bool, _ <-chan struct{}) error {
			if op == vfs.Remove || op == vfs.Truncate {
				return nil
			}
			return syscall.ENOSPC
		}},
		{"a hang", "the disk does not respond", func(_ vfs.Op, _ bool, cleared <-chan struct{}) error {
			<-cleared
			return nil
		}},
	}
}

// inject starts the fault at operation startIndex. The returned clearFault ends it, and requires
// that the node, which must have been closed, has closed all its files. It reports whether the
// fault hit an operation that must fail the node: runs differ by an operation or two, and a removal
// can be retried later.
func (f diskFault) inject(t *testing.T, disk *testdisk.Disk, startIndex int) (clearFault func(description string) bool) {
	var ops atomic.Int64
	var triggered atomic.Bool
	cleared := make(chan struct{})
	clearOnce := sync.OnceFunc(func() { close(cleared) })
	t.Cleanup(clearOnce)
	disk.BeforeOp = func(op vfs.Op, _ string) error {
		n := int(ops.Add(1)) - 1
		if n < startIndex {
			return nil
		}
		triggered.CompareAndSwap(false, n == startIndex && op != vfs.Remove)
		return f.fail(op, n == startIndex, cleared)
	}
	return func(description string) bool {
		clearOnce()
		time.Sleep(5 * time.Second)
		require.True(t, disk.IsIdle(), "files are left open after %s", description)
		return triggered.Load()
	}
}

// recordDiskOps makes disk append each of its operations to the returned slice.
func recordDiskOps(disk *testdisk.Disk) *[]diskOp {
	var mu sync.Mutex
	ops := new([]diskOp)
	disk.BeforeOp = func(op vfs.Op, path string) error {
		mu.Lock()
		defer mu.Unlock()
		*ops = append(*ops, diskOp{op, path})
		return nil
	}
	return ops
}
