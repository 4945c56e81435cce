//go:build !windows

package vfs

import (
	"errors"
	"os"
)

// Rename implements [FS].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// isInUse is false, as an open file blocks no call on Unix.
func isInUse(error) bool { return false }

// SyncDir implements [FS].
func (OS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
