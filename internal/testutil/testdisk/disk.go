// Package testdisk is an in-memory file system that simulates crashes with the weakest guarantees
// of a real one: a power failure keeps what was fsynced, and an arbitrary subset of the rest.
package testdisk

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tenon/tenon/internal/storage/vfs"
)

const rootInode = 1

// A Disk is a [vfs.FS]. It is safe for concurrent use.
type Disk struct {
	// Direct enables [vfs.Direct]. Set it before use.
	Direct bool
	// BeforeOp, if set before use, is called ahead of each operation that modifies or fsyncs
	// a file or directory. An error fails the operation. A failed write writes half of its data. A failed
	// fsync of a file leaves writes that are readable but never become durable, as on Linux.
	BeforeOp func(op vfs.Op, path string) error

	mu            sync.Mutex
	inodes        []inode // by inode number; 0 means none
	locked        map[string]bool
	openFileCount int
}

// An inode is a file or a directory. The slices and maps that it refers to are immutable, so copies
// are cheap.
type inode struct {
	data, durableData []byte
	dirtySectors      []int // the sectors that an fsync would persist

	entries, durableEntries dirEntries   // nil for a file
	pendingChanges          []dirEntries // since the last fsync; each is atomic
}

// dirEntries maps the names in a directory to inode numbers. It also represents a change to a
// directory, in which 0 means a removal.
type dirEntries map[string]int

func (n dirEntries) withChange(change dirEntries) dirEntries {
	n = maps.Clone(n)
	maps.Copy(n, change)
	maps.DeleteFunc(n, func(_ string, number int) bool { return number == 0 })
	return n
}

// getRemovedName returns the name that a change removes, if that is all it does.
func (n dirEntries) getRemovedName() (string, bool) {
	for name, number := range n {
		return name, len(n) == 1 && number == 0
	}
	return "", false
}

func newDirInode() inode { return inode{entries: dirEntries{}, durableEntries: dirEntries{}} }

// New returns an empty disk.
func New() *Disk { return &Disk{inodes: []inode{rootInode: newDirInode()}, locked: map[string]bool{}} }

// Kill returns a copy of the disk as the next process would find it if this one were killed now.
// Nothing is lost, and data that was not fsynced is still not durable.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{Direct: d.Direct, inodes: slices.Clone(d.inodes), locked: map[string]bool{}}
}

// PowerFail returns a copy of the disk as a power failure now could leave it. It calls keep for
// each sector, file size and directory change that is not fsynced. A file whose removal is undone
// is truncated to half its size.
func (d *Disk) PowerFail(keep func() bool) *Disk {
	after := d.Kill()
	var undoneRemovals []int
	for i, n := range after.inodes {
		for _, change := range n.pendingChanges {
			if keep() {
				n.durableEntries = n.durableEntries.withChange(change)
			} else if name, ok := change.getRemovedName(); ok {
				undoneRemovals = append(undoneRemovals, n.durableEntries[name])
			}
		}
		if len(n.dirtySectors) > 0 || len(n.data) != len(n.durableData) {
			size := len(n.durableData)
			if keep() {
				size = len(n.data)
			}
			n.persist(size, keep)
		}
		after.inodes[i] = inode{data: n.durableData, durableData: n.durableData, entries: n.durableEntries, durableEntries: n.durableEntries}
	}
	for _, number := range undoneRemovals {
		n := &after.inodes[number]
		n.data = slices.Clip(n.data[:len(n.data)/2])
		n.durableData = n.data
	}
	return after
}

// IsIdle reports whether no file is open or locked.
func (d *Disk) IsIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.openFileCount == 0 && len(d.locked) == 0
}

func (d *Disk) callBeforeHook(op vfs.Op, path string) error {
	if d.BeforeOp == nil {
		return nil
	}
	return wrapPathError(op, path, d.BeforeOp(op, path))
}

func wrapPathError(op vfs.Op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

// runOperation runs change with d.mu held, unless BeforeOp returns an error.
func (d *Disk) runOperation(op vfs.Op, path string, change func() error) error {
	if err := d.callBeforeHook(op, path); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return wrapPathError(op, path, change())
}

func (d *Disk) lookupInode(path string) int {
	if filepath.Dir(path) == path {
		return rootInode
	}
	return d.inodes[d.lookupInode(filepath.Dir(path))].entries[filepath.Base(path)]
}

// updateDir applies change atomically to the parent directory of path.
func (d *Disk) updateDir(path string, change dirEntries) error {
	dir := &d.inodes[d.lookupInode(filepath.Dir(path))]
	if dir.entries == nil {
		return fs.ErrNotExist
	}
	dir.entries, dir.pendingChanges = dir.entries.withChange(change), append(slices.Clip(dir.pendingChanges), change)
	return nil
}

func (d *Disk) addInode(path string, n inode) error {
	d.inodes = append(d.inodes, n)
	return d.updateDir(path, dirEntries{filepath.Base(path): len(d.inodes) - 1})
}

// Open implements [vfs.FS].
func (d *Disk) Open(path string, mode vfs.Mode) (vfs.File, error) {
	if mode == vfs.Replace {
		if err := d.runOperation(vfs.Create, path, func() error { return d.addInode(path, inode{}) }); err != nil {
			return nil, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.lookupInode(path) == 0:
		return nil, wrapPathError(vfs.Open, path, fs.ErrNotExist)
	case mode == vfs.Direct && !d.Direct:
		return nil, wrapPathError(vfs.Open, path, fs.ErrInvalid)
	}
	d.openFileCount++
	return &file{disk: d, inodeNumber: d.lookupInode(path), path: path, mode: mode}, nil
}

// List implements [vfs.FS].
func (d *Disk) List(dir string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	entries := d.inodes[d.lookupInode(dir)].entries
	if entries == nil {
		return nil, wrapPathError(vfs.Read, dir, fs.ErrNotExist)
	}
	return slices.Sorted(maps.Keys(entries)), nil
}

// Mkdir implements [vfs.FS].
func (d *Disk) Mkdir(dir string) error {
	return d.runOperation(vfs.Create, dir, func() error {
		if d.lookupInode(dir) != 0 {
			return fs.ErrExist
		}
		return d.addInode(dir, newDirInode())
	})
}

// Rename implements [vfs.FS].
func (d *Disk) Rename(from, to string) error {
	return d.runOperation(vfs.Rename, from, func() error {
		if d.lookupInode(from) == 0 {
			return fs.ErrNotExist
		}
		return d.updateDir(from, dirEntries{filepath.Base(from): 0, filepath.Base(to): d.lookupInode(from)})
	})
}

// Remove implements [vfs.FS].
func (d *Disk) Remove(path string) error {
	return d.runOperation(vfs.Remove, path, func() error {
		if d.lookupInode(path) == 0 {
			return fs.ErrNotExist
		}
		return d.updateDir(path, dirEntries{filepath.Base(path): 0})
	})
}

// SyncDir implements [vfs.FS].
func (d *Disk) SyncDir(dir string) error {
	return d.runOperation(vfs.Sync, dir, func() error {
		n := &d.inodes[d.lookupInode(dir)]
		if n.entries == nil {
			return fs.ErrNotExist
		}
		n.durableEntries, n.pendingChanges = n.entries, nil
		return nil
	})
}

// Lock implements [vfs.FS], but creates no file.
func (d *Disk) Lock(path string) (io.Closer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locked[path] {
		return nil, vfs.ErrLocked
	}
	d.locked[path] = true
	return fileLock{d, path}, nil
}

type fileLock struct {
	disk *Disk
	path string
}

func (l fileLock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	delete(l.disk.locked, l.path)
	return nil
}

// ReadFiles returns the content of each file below dir, by path.
func (d *Disk) ReadFiles(dir string) map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	d.collectFiles(dir, files)
	return files
}

func (d *Disk) collectFiles(dir string, files map[string][]byte) {
	for name, number := range d.inodes[d.lookupInode(dir)].entries {
		if path := filepath.Join(dir, name); d.inodes[number].entries == nil {
			files[path] = slices.Clone(d.inodes[number].data)
		} else {
			d.collectFiles(path, files)
		}
	}
}
