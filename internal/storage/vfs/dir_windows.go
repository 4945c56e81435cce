package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// Rename implements [FS]. Unlike os.Rename, it uses MOVEFILE_WRITE_THROUGH, so it is durable on
// return.
func (OS) Rename(from, to string) error {
	wideFrom, fromErr := windows.UTF16PtrFromString(from)
	wideTo, toErr := windows.UTF16PtrFromString(to)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = retryWhileInUse(isInUse, func() error {
			return windows.MoveFileEx(wideFrom, wideTo, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
		})
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// isInUse reports whether err can mean that another process has the file open.
// Replacing an open file fails with ERROR_ACCESS_DENIED.
func isInUse(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

// SyncDir does nothing, as Windows cannot flush a directory opened for
// reading. New names rely on the NTFS journal and on the Rename that follows.
func (OS) SyncDir(string) error { return nil }
