package engine

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/notify"
)

// An eventBuffer queues a subscription's events. It stores them in pages, and the subscriber takes
// a whole page at a time, so it rarely contends with publishers for a lock or a cache line.
type eventBuffer struct {
	ready    notify.Signal // notified when an entry may be available, and on close
	pagePool *sync.Pool    // of empty *eventPage

	mu              sync.Mutex
	fullPages       [][]bufferEntry
	writePage       []bufferEntry
	capacity        int64 // in bytes; 0 after close
	writtenBytes    int64 // total size of the events written
	cachedReadBytes int64 // the last observed value of readBytes

	_         [128]byte
	readMu    sync.Mutex // acquired before mu
	readPage  []bufferEntry
	readIndex int
	readBytes atomic.Int64 // total size of the events read
	closed    atomic.Bool
}

const (
	entriesPerPage  = 256
	prefetchEntries = 16
)

type eventPage = [entriesPerPage]bufferEntry

// A bufferEntry is an event or a gap.
type bufferEntry struct {
	event  machine.Event
	missed int // the number of events in a gap; 0 for an event
}

// unknownCount is the value of bufferEntry.missed for a gap of unknown size.
const unknownCount = -1

func (e *bufferEntry) isGap() bool { return e.missed != 0 }

func (e *bufferEntry) extendGap(missed int) {
	if e.missed == unknownCount || missed == unknownCount {
		e.missed = unknownCount
	} else {
		e.missed += missed
	}
}

func newEventBuffer(capacity int64, pagePool *sync.Pool) *eventBuffer {
	return &eventBuffer{ready: notify.New(), pagePool: pagePool, capacity: capacity}
}

// Gap implements [session.Sink].
func (b *eventBuffer) Gap(missed int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addGap(cmp.Or(missed, unknownCount))
}

// Event implements [session.Sink].
func (b *eventBuffer) Event(e *machine.Event) {
	if !eventHasValue(e) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.capacity != 0 && b.reserve(int64(e.Bytes())) {
		b.appendEntry().event = *e
	} else {
		b.addGap(1)
	}
}

func (b *eventBuffer) reserve(bytes int64) bool {
	if b.writtenBytes-b.cachedReadBytes+bytes > b.capacity {
		if b.cachedReadBytes = b.readBytes.Load(); b.writtenBytes > b.cachedReadBytes && b.writtenBytes-b.cachedReadBytes+bytes > b.capacity {
			return false
		}
	}
	b.writtenBytes += bytes
	return true
}

func (b *eventBuffer) addGap(missed int) {
	if last := len(b.writePage) - 1; last >= 0 && b.writePage[last].isGap() {
		b.writePage[last].extendGap(missed)
	} else if b.capacity != 0 {
		b.appendEntry().missed = missed
	}
}

// appendEntry appends a zero entry and returns it. The first page grows on demand, so an idle
// subscription uses little memory.
func (b *eventBuffer) appendEntry() *bufferEntry {
	switch len(b.writePage) {
	case 0:
		b.ready.Notify()
	case entriesPerPage:
		b.fullPages = append(b.fullPages, b.writePage)
		b.writePage = b.pagePool.Get().(*eventPage)[:0]
	}
	// The subscriber's core owns these cache lines. Clearing several entries ahead overlaps their
	// cache misses.
	if n := len(b.writePage); n%prefetchEntries == 0 {
		clear(b.writePage[n:min(n+prefetchEntries, cap(b.writePage))])
	}
	b.writePage = append(b.writePage, bufferEntry{})
	return &b.writePage[len(b.writePage)-1]
}

// pop moves the oldest entry to *next. It returns false if the buffer is empty.
func (b *eventBuffer) pop(next *bufferEntry) bool {
	b.readMu.Lock()
	defer b.readMu.Unlock()
	if !b.refillReadPage() {
		return false
	}
	*next, b.readPage[b.readIndex] = b.readPage[b.readIndex], bufferEntry{}
	b.readIndex++
	if !next.isGap() {
		b.readBytes.Add(int64(next.event.Bytes()))
	} else if b.refillReadPage() && b.readPage[b.readIndex].isGap() { // the gap continues on the next page
		next.extendGap(b.readPage[b.readIndex].missed)
		b.readIndex++
	}
	return true
}

// refillReadPage replaces readPage if it is exhausted, and reports whether it has an entry.
func (b *eventBuffer) refillReadPage() bool {
	if b.readIndex < len(b.readPage) {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	drained := b.readPage[:0]
	if b.readIndex = 0; len(b.fullPages) == 0 {
		b.readPage, b.writePage = b.writePage, drained
		return len(b.readPage) > 0
	}
	b.readPage, b.fullPages[0], b.fullPages = b.fullPages[0], nil, b.fullPages[1:]
	if cap(drained) >= entriesPerPage {
		b.pagePool.Put((*eventPage)(drained[:entriesPerPage]))
	}
	return true
}

// close drops the events that were not received.
func (b *eventBuffer) close() {
	b.readMu.Lock()
	defer b.readMu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fullPages, b.writePage, b.readPage, b.readIndex, b.capacity = nil, nil, nil, 0, 0
	b.closed.Store(true)
	b.ready.Notify()
}
