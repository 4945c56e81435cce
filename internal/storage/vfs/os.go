package vfs

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/gofrs/flock"
)

// Only the owner can access new files and directories.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS is the real file system. It is safe for concurrent use.
type OS struct{}

// Open implements [FS].
func (OS) Open(path string, mode Mode) (File, error) {
	if mode == Direct && directFlags == 0 {
		return nil, errors.ErrUnsupported
	}
	flags := [...]int{
		ReadOnly: os.O_RDONLY, ReadWrite: os.O_RDWR,
		Replace: os.O_RDWR | os.O_CREATE | os.O_TRUNC, Direct: os.O_WRONLY | directFlags,
	}
	var file *os.File
	err := retryWhileInUse(isInUse, func() (err error) {
		file, err = os.OpenFile(path, flags[mode], fileMode)
		return err
	})
	if err != nil {
		return nil, err
	}
	markInUse(file)
	return osFile{file}, nil
}

// List implements [FS].
func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Mkdir implements [FS].
func (OS) Mkdir(dir string) error { return os.Mkdir(dir, dirMode) }

// Lock implements [FS].
func (OS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrLocked)
	}
	return lock, nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
