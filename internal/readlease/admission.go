package readlease

import (
	"sync/atomic"

	"github.com/tenon/tenon/internal/machine"
)

const (
	// admissionThreshold is the number of reads that cost about as much as a grant and its
	// revocation.
	admissionThreshold = 4
	// unusedPenalty is the number of additional reads that a scope needs after its copy was revoked
	// before any hit.
	unusedPenalty = 16
	// admissionSlots is small enough that reads spread evenly over a million keys admit under 0.1%
	// of them.
	admissionSlots = 1 << 16
)

// An admissionFilter selects the scopes that are worth a lease: those that admissionThreshold
// consecutive reads have found unchanged. Scopes share slots, and concurrent updates may be lost,
// which affects only that choice. It is safe for concurrent use.
type admissionFilter struct {
	slots [admissionSlots]atomic.Uint32 // packed admissionCounter values
}

type admissionCounter struct {
	tag         uint16 // identifies the scope
	fingerprint uint8  // of its last result, or anyFingerprint
	readCount   int8
}

// anyFingerprint matches the next result.
const anyFingerprint = 0

func (c admissionCounter) pack() uint32 {
	return uint32(c.tag)<<16 | uint32(c.fingerprint)<<8 | uint32(uint8(c.readCount))
}

func unpackCounter(packed uint32) admissionCounter {
	return admissionCounter{uint16(packed >> 16), uint8(packed >> 8), int8(packed)}
}

func (f *admissionFilter) findSlot(scope machine.Scope) (slot *atomic.Uint32, tag uint16) {
	hash := hashScope(&scope)
	return &f.slots[hash%admissionSlots], uint16(hash >> 48)
}

// countRead records a read of scope, and reports whether to request its grant.
func (f *admissionFilter) countRead(scope machine.Scope, fingerprint uint64) bool {
	slot, tag := f.findSlot(scope)
	last, next := unpackCounter(slot.Load()), admissionCounter{tag, uint8(fingerprint%255 + 1), 1}
	if last.tag == tag && (last.readCount < 0 || last.fingerprint == anyFingerprint || last.fingerprint == next.fingerprint) {
		next.readCount += last.readCount
	}
	isAdmitted := next.readCount >= admissionThreshold
	if isAdmitted {
		next.readCount = 0
	}
	slot.Store(next.pack())
	return isAdmitted
}

// recordRevocation records that the copy of scope served hitCount reads. If that paid for the copy,
// the next read requests another.
func (f *admissionFilter) recordRevocation(scope machine.Scope, hitCount int32) {
	slot, tag := f.findSlot(scope)
	next := admissionCounter{tag: tag, fingerprint: anyFingerprint}
	switch {
	case hitCount >= admissionThreshold:
		next.readCount = admissionThreshold - 1
	case hitCount == 0:
		next.readCount = -unusedPenalty
	}
	slot.Store(next.pack())
}
