//go:build long

package testsize

// Long is set by the build tag "long".
const Long = true
