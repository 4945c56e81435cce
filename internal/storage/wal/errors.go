package wal

import (
	"errors"
	"fmt"
	"io/fs"
)

var (
	// ErrNotFound means that the log has no entry with the requested index.
	ErrNotFound = errors.New("log entry not found")
	// ErrCorrupt means that stored data is missing or corrupt.
	ErrCorrupt = errors.New("stored data is corrupt")
	// ErrNewerFormat means that a file was written in a later format than this
	// package reads.
	ErrNewerFormat = errors.New("stored data has a newer format")

	errClosed = fmt.Errorf("log: %w", fs.ErrClosed)
)

func newCorruptionError(path, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrCorrupt, path, fmt.Sprintf(format, args...))
}
