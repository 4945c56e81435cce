// Package vfs is the interface for all of a node's file system calls. It lets the node detect any
// call that hangs, and lets tests simulate a power failure between any two calls.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// ErrLocked means that a file lock is already held.
var ErrLocked = errors.New("the file is locked")

// An FS is a file system. A power failure may undo a creation, rename or removal until its
// directory is fsynced. It is safe for concurrent use.
type FS interface {
	Open(path string, mode Mode) (File, error)
	// List returns the sorted names of the entries in dir.
	List(dir string) ([]string, error)
	Mkdir(dir string) error
	// Rename atomically renames a file within its directory, replacing any existing file.
	Rename(from, to string) error
	// Remove deletes path. If a power failure undoes it, the file may be truncated.
	Remove(path string) error
	SyncDir(dir string) error
	// Lock creates path if necessary, and locks it or fails with [ErrLocked].
	Lock(path string) (io.Closer, error)
}

// A Mode is a way to open a file.
type Mode uint8

// The modes.
const (
	ReadOnly Mode = iota
	ReadWrite
	Replace // like ReadWrite, but the file is created or truncated
	// Direct is for direct I/O: writes are durable when they return. Their offset, size and buffer
	// must be aligned. A system may reject the mode, or fail a write with EINVAL.
	Direct
)

// A File is an open file. A power failure may undo a write until the file is fsynced. It is safe
// for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Name() string
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// MakeDir creates dir and any missing parents. On return dir is durable, and so are its entries: a
// process that crashed may not have fsynced them.
func MakeDir(fsys FS, dir string) error {
	if err := makeDir(fsys, filepath.Clean(dir)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

func makeDir(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	_, err := fsys.List(dir)
	if parent == dir {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeDir(fsys, parent); err == nil || errors.Is(err, fs.ErrPermission) {
			err = fsys.Mkdir(dir)
		}
		if errors.Is(err, fs.ErrExist) { // created concurrently, or not a directory
			_, err = fsys.List(dir)
		}
	}
	if err != nil {
		return err
	}
	// The parent may be inaccessible to this user, or on a read-only file system.
	err = fsys.SyncDir(parent)
	for _, ignorable := range []error{fs.ErrPermission, errors.ErrUnsupported, syscall.EINVAL, syscall.EROFS} {
		if errors.Is(err, ignorable) {
			return nil
		}
	}
	return err
}
