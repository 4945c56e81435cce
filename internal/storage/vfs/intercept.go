package vfs

import "io"

// An Op is a type of file system operation.
type Op string

// The operation types.
const (
	Open     Op = "open"
	Read     Op = "read"
	Close    Op = "close"
	Create   Op = "create"
	Write    Op = "write"
	Truncate Op = "truncate"
	Rename   Op = "rename"
	Remove   Op = "remove"
	Sync     Op = "sync"
)

// An Interceptor wraps one operation on path. It may invoke call or skip it.
type Interceptor func(op Op, path string, call func() error) error

// Intercept returns a file system that passes every operation on fsys and its files through
// interceptor.
func Intercept(fsys FS, interceptor Interceptor) FS { return interceptedFS{fsys, interceptor} }

func intercept[T any](interceptor Interceptor, op Op, path string, call func() (T, error)) (result T, err error) {
	err = interceptor(op, path, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}

type interceptedFS struct {
	inner       FS
	interceptor Interceptor
}

func (i interceptedFS) Open(path string, mode Mode) (File, error) {
	op := Open
	if mode == Replace {
		op = Create
	}
	file, err := intercept(i.interceptor, op, path, func() (File, error) { return i.inner.Open(path, mode) })
	if err != nil {
		return nil, err
	}
	return interceptedFile{file, i.interceptor}, nil
}

func (i interceptedFS) List(dir string) ([]string, error) {
	return intercept(i.interceptor, Read, dir, func() ([]string, error) { return i.inner.List(dir) })
}

func (i interceptedFS) Mkdir(dir string) error {
	return i.interceptor(Create, dir, func() error { return i.inner.Mkdir(dir) })
}

func (i interceptedFS) Rename(from, to string) error {
	return i.interceptor(Rename, from, func() error { return i.inner.Rename(from, to) })
}

func (i interceptedFS) Remove(path string) error {
	return i.interceptor(Remove, path, func() error { return i.inner.Remove(path) })
}

func (i interceptedFS) SyncDir(dir string) error {
	return i.interceptor(Sync, dir, func() error { return i.inner.SyncDir(dir) })
}

func (i interceptedFS) Lock(path string) (io.Closer, error) {
	return intercept(i.interceptor, Create, path, func() (io.Closer, error) { return i.inner.Lock(path) })
}

type interceptedFile struct {
	inner       File
	interceptor Interceptor
}

func (f interceptedFile) Name() string { return f.inner.Name() }
func (f interceptedFile) Sync() error  { return f.interceptor(Sync, f.Name(), f.inner.Sync) }
func (f interceptedFile) Close() error { return f.interceptor(Close, f.Name(), f.inner.Close) }

func (f interceptedFile) Size() (int64, error) {
	return intercept(f.interceptor, Read, f.Name(), f.inner.Size)
}

func (f interceptedFile) ReadAt(p []byte, offset int64) (int, error) {
	return intercept(f.interceptor, Read, f.Name(), func() (int, error) { return f.inner.ReadAt(p, offset) })
}

func (f interceptedFile) WriteAt(p []byte, offset int64) (int, error) {
	return intercept(f.interceptor, Write, f.Name(), func() (int, error) { return f.inner.WriteAt(p, offset) })
}

func (f interceptedFile) Truncate(size int64) error {
	return f.interceptor(Truncate, f.Name(), func() error { return f.inner.Truncate(size) })
}
