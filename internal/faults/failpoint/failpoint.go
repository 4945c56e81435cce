// Package failpoint has the failpoints that the instrumented build of Tenon calls, where package
// faults has patched the source. No production code imports it. Its state is global, because the
// patched code has no other reference to it. It is safe for concurrent use.
package failpoint

import (
	"io"
	"sync/atomic"
	"time"
	"unsafe"
)

// Settings are the active failpoints of a process.
type Settings struct {
	Planted string // the name of the enabled planted bug

	WallOffset time.Duration // in whole seconds
	// On the leader, LoopStall delays Raft's main loop before each append, and SyncStall delays the
	// log write itself, which may run in the background.
	LoopStall, SyncStall time.Duration
	// ElectionTimeout, if set, replaces the adaptive timeout after which a member campaigns.
	ElectionTimeout time.Duration
}

// An Observer is called after each applied entry. snapshot writes the replica's state.
type Observer func(index uint64, snapshot func(io.Writer) error)

var (
	settings atomic.Pointer[Settings]
	observer atomic.Pointer[Observer]
)

// Set replaces the settings.
func Set(s Settings) { settings.Store(&s) }

// Current returns the current settings.
func Current() Settings {
	if s := settings.Load(); s != nil {
		return *s
	}
	return Settings{}
}

// Observe sets the observer. Call it before a node opens.
func Observe(o Observer) { observer.Store(&o) }

// Writer lets a patch name io.Writer in a file that does not import package io.
type Writer = io.Writer

// Applied calls the observer. The caller holds the replica's lock.
func Applied(index uint64, snapshot func(io.Writer) error) { (*observer.Load())(index, snapshot) }

// Planted reports whether the planted bug name is enabled.
func Planted(name string) bool { return Current().Planted == name }

// ShiftWallClock shifts the wall-clock reading of t, a result of time.Now, by WallOffset. It keeps the
// monotonic reading, as setting the system clock would. Package time has no API for that, so ShiftWallClock
// edits the seconds in the first word of a Time, above the 30 bits of nanoseconds.
func ShiftWallClock(t time.Time) time.Time {
	*(*int64)(unsafe.Pointer(&t)) += int64(Current().WallOffset/time.Second) << 30
	return t
}
