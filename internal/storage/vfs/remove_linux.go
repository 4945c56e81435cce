package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// freeStepBytes is how much of a removed file is freed at a time. On a file system that is mounted
// with discard, freeing 100 MB at once delays the log's next write by 30 ms.
const freeStepBytes = 4 << 20

// markInUse takes a shared lock on file, which keeps Remove from truncating it. If that fails, the
// file is being removed, or the file system has no locks and Remove gets none either.
func markInUse(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) }

// Remove implements [FS]. It frees the file in steps, unless that has another name or is open through
// [OS.Open].
func (OS) Remove(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return os.Remove(path)
	}
	defer file.Close() // frees the rest
	if err := os.Remove(path); err != nil {
		return err
	}
	var stat unix.Stat_t
	if fd := int(file.Fd()); unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 && unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
		for size := stat.Size - freeStepBytes; size > 0 && file.Truncate(size) == nil; {
			size -= freeStepBytes
		}
	}
	return nil
}
