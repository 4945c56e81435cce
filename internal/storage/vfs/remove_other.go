//go:build !linux

package vfs

import "os"

func markInUse(*os.File) {}

// Remove implements [FS].
func (OS) Remove(path string) error {
	return retryWhileInUse(isInUse, func() error { return os.Remove(path) })
}
