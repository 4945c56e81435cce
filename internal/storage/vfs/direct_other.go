//go:build !linux

package vfs

// directFlags is zero on systems where only an fsync makes a write durable.
const directFlags = 0
