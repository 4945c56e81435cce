package wal

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
)

var errInjected = errors.New("injected failure")

// A hookedDisk calls before ahead of each mutating operation; an error from it prevents the
// operation. An error from after fails an operation that has taken effect. Either hook may be nil.
type hookedDisk struct {
	vfs.FS
	before, after  func() error
	failedInRemove bool // whether the failed operation is a removal
}

func newHookedDisk() *hookedDisk {
	d := new(hookedDisk)
	d.FS = vfs.Intercept(noSyncFS{}, func(op vfs.Op, _ string, call func() error) error {
		if op == vfs.Open || op == vfs.Read || op == vfs.Close {
			return call()
		}
		for _, part := range []func() error{d.before, call, d.after} {
			if part == nil {
				continue
			}
			if err := part(); err != nil {
				d.failedInRemove = op == vfs.Remove
				return err
			}
		}
		return nil
	})
	return d
}

// listMutations returns mutations that apply to the log of newFullLog.
func listMutations() map[string]func(*Log) error {
	return map[string]func(*Log) error{
		"append to a new segment": func(l *Log) error { return l.Append(makeEntries(19, 2, 10, 10)) },
		"drop a prefix":           func(l *Log) error { return l.DropBefore(14) },
		"drop all as a prefix":    func(l *Log) error { return l.DropBefore(19) },
		"drop the last entry":     func(l *Log) error { return l.DropFrom(18) },
		"drop within an append":   func(l *Log) error { return l.DropFrom(4) },
		"drop whole segments":     func(l *Log) error { return l.DropFrom(7) },
		"drop all as a suffix":    func(l *Log) error { return l.DropFrom(1) },
	}
}

// newFullLog returns a log with entries 1 to 18, two per append, in three full segments.
func newFullLog(t *testing.T, d vfs.FS) *Log {
	t.Helper()
	l := openSmallLog(t, t.TempDir(), d)
	for index := uint64(1); index < 19; index += 2 {
		require.NoError(t, l.Append(makeEntries(index, 1, 10, 10)))
	}
	return l
}

// requireRecovers opens dir, requires its entries to equal one of allowed, and checks that the log
// accepts appends.
func requireRecovers(t *testing.T, dir string, allowed ...[]Entry) {
	t.Helper()
	l := openSmallLog(t, dir, noSyncFS{})
	found := readAllEntries(t, l)
	require.Contains(t, allowed, found)
	require.Len(t, listSegmentPaths(t, dir), len(l.segments))
	_, last := l.Bounds()
	added := makeEntries(last+1, 9, 10)
	require.NoError(t, l.Append(added))
	require.Equal(t, append(found, added...), readAllEntries(t, openSmallLog(t, copyDir(t, dir), noSyncFS{})))
}

func TestCrashAtEveryStep(t *testing.T) {
	for name, mutate := range listMutations() {
		t.Run(name, func(t *testing.T) {
			d := newHookedDisk()
			l := newFullLog(t, d)
			before, originalDir := readAllEntries(t, l), copyDir(t, l.dir)
			var crashes []string
			d.before = func() error {
				crashes = append(crashes, copyDir(t, l.dir))
				return nil
			}
			require.NoError(t, mutate(l))
			d.before = nil
			after := readAllEntries(t, l)
			require.NotEqual(t, before, after)
			for _, dir := range crashes {
				requireRecovers(t, dir, before, after)
			}

			// Removals are not fsynced, so a crash can still undo them.
			dir := copyDir(t, l.dir)
			names, err := listSegmentNames(noSyncFS{}, originalDir)
			require.NoError(t, err)
			for _, name := range names {
				if err := os.Link(originalDir+"/"+name, dir+"/"+name); !os.IsExist(err) {
					require.NoError(t, err)
				}
			}
			requireRecovers(t, dir, after)
		})
	}
}

func TestFailureAtEveryStep(t *testing.T) {
	for name, mutate := range listMutations() {
		t.Run(name, func(t *testing.T) {
			reference := newFullLog(t, noSyncFS{})
			before := readAllEntries(t, reference)
			require.NoError(t, mutate(reference))
			after := readAllEntries(t, reference)

			for failAt := 1; ; failAt++ {
				d := newHookedDisk()
				l := newFullLog(t, d)
				calls := 0
				d.before = func() error {
					if calls++; calls == failAt {
						return errInjected
					}
					return nil
				}
				d.after = d.before
				err := mutate(l)
				d.before, d.after = nil, nil
				if calls < failAt {
					require.NoError(t, err)
					return
				}
				require.ErrorIs(t, err, errInjected)
				if d.failedInRemove {
					require.Equal(t, after, readAllEntries(t, l))
					require.NoError(t, l.DropBefore(0), "a failed removal does not stop the log")
				} else {
					require.Equal(t, before, readAllEntries(t, l))
					for _, nextMutation := range listMutations() {
						require.ErrorIs(t, nextMutation(l), errInjected)
					}
				}
				require.NoError(t, l.Close())
				requireRecovers(t, l.dir, before, after)
			}
		})
	}
}
