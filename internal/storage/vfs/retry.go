package vfs

import "time"

// On Windows, a virus scanner, indexer or backup program that has a file open makes
// other calls on that file fail until it closes it.
const (
	inUseTimeout     = 2 * time.Second
	maxInUseInterval = 100 * time.Millisecond
)

// retryWhileInUse repeats call while isInUse is true of its error, for up to
// inUseTimeout, and returns its last error.
func retryWhileInUse(isInUse func(error) bool, call func() error) error {
	deadline := time.Now().Add(inUseTimeout)
	for interval := time.Millisecond; ; interval = min(2*interval, maxInUseInterval) {
		if err := call(); err == nil || !isInUse(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(interval)
	}
}
