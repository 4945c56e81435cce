package machine

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// A session is the machine's state for one engine. Its waiters, subscriptions and auto-renewing
// leases end with it.
type session struct {
	id       uint64
	name     string
	timeout  time.Duration
	deadline time.Duration
	slots    []slot
	revoked  LeaseRefs // forced releases that the engine has not acknowledged

	subscriptions map[uint32]*subscription // by stream
}

// A slot stores the last request that an engine sent in it, for deduplication.
type slot struct {
	seq    uint64
	result []byte    // nil while the request is parked, and once the result is acknowledged
	op     []byte    // kept only if the request is parked or has a compensation
	wait   waitState // valid if wait.ticket is nonzero
}

// A callContext is the originator of the current operation.
type callContext struct {
	session  uint64
	slot     *slot // nil for a direct call, which cannot wait
	isWakeup bool  // a parked request is being retried at the head of its wait list
}

// applyRequest applies r unless it is a duplicate, and returns its result. The result is nil if the
// request is parked, superseded or already acknowledged.
func (m *Machine) applyRequest(r *Request, call Call) []byte {
	if r.Session == 0 {
		m.callContext = callContext{}
		return encodeResult(&m.coder, call, call.run(m, m.now))
	}
	s := m.sessions[r.Session]
	if s == nil {
		return EncodeError(validate.ErrSessionEnded)
	}
	if missing := int(r.Slot) + 1 - len(s.slots); missing > 0 {
		s.slots = append(s.slots, make([]slot, missing)...)
	}
	sl := &s.slots[r.Slot]
	switch {
	case r.Seq < sl.seq:
		return nil
	case r.Seq == sl.seq:
		return sl.result
	}

	m.unpark(sl)
	m.callContext = callContext{session: s.id, slot: sl}
	err := call.run(m, m.now)
	m.resetSlot(sl, r.Seq)
	if w := asWait(err); w != nil {
		sl.op = bytes.Clone(r.Op)
		m.park(slotRef{s, r.Slot}, *w)
		return nil
	}
	if err == nil && call.HasCompensation() {
		sl.op = r.Op // kept only until the next keep-alive, so pinning the log entry is acceptable
	}
	result := encodeResult(&m.coder, call, err)
	m.storeResult(sl, result)
	return result
}

// resetSlot clears sl, which must not be parked, and sets its sequence number to seq.
func (m *Machine) resetSlot(sl *slot, seq uint64) {
	m.resultBytes -= getAccountedBytes(sl.result)
	*sl = slot{seq: seq}
}

// OpOpenSession starts a session and returns its ID. If the request is duplicated, the unused
// session times out.
var OpOpenSession = declareOp(1, "session_open", IdempotentWrite, highPriority, func(m *Machine, now clock.Timestamp, a OpenSession) (Int, error) {
	if len(m.sessions) >= validate.MaxSessions {
		return 0, fmt.Errorf("%w: %d engines are connected", validate.ErrTooLarge, validate.MaxSessions)
	}
	s := &session{id: m.nextID(), name: a.Name, timeout: a.Timeout, deadline: now.Lease + a.Timeout}
	m.addSession(s)
	return Int(s.id), nil
})

// OpenSession is the argument of OpOpenSession.
type OpenSession struct {
	Name    string // labels the session's claims that have no label of their own
	Timeout time.Duration
}

func (a *OpenSession) fields(c *wire.Codec) {
	wire.String(c, &a.Name)
	wire.Int(c, &a.Timeout)
}

func (a OpenSession) check() error {
	return validate.FirstError(validate.CheckName("engine name", a.Name), validate.CheckDuration("session timeout", a.Timeout, time.Second))
}

// MaxRevoked bounds the result of OpKeepAlive.
const MaxRevoked = 1024

// OpKeepAlive extends a session. It returns the session's revoked leases, so that an engine is
// notified of them before it relies on the extension.
var OpKeepAlive = declareOp(2, "session_keep_alive", IdempotentWrite, highPriority, func(m *Machine, now clock.Timestamp, a KeepAlive) (LeaseRefs, error) {
	s := m.sessions[a.Session]
	if s == nil {
		return nil, validate.ErrSessionEnded
	}
	s.deadline = now.Lease + s.timeout
	for _, r := range a.Acks {
		if int(r.Slot) < len(s.slots) {
			// A request that was served without the log has left an earlier result in its slot.
			if sl := &s.slots[r.Slot]; sl.result != nil && (sl.seq == r.Seq || sl.seq < r.Seq && m.version >= Version2) {
				m.resetSlot(sl, sl.seq)
			}
		}
	}
	s.revoked = slices.DeleteFunc(s.revoked, func(ref LeaseRef) bool {
		_, held := m.locks.Holder(now.Lease, ref.Name, ref.Token)
		return !held
	})
	return slices.Clone(s.revoked[:min(len(s.revoked), MaxRevoked)]), nil
})

// KeepAlive is the argument of OpKeepAlive.
type KeepAlive struct {
	Session uint64
	Acks    []ResultAck // acknowledged results, which the machine discards
}

// ResultAck identifies a request whose result has reached its caller.
type ResultAck struct {
	Slot uint32
	Seq  uint64
}

func (a KeepAlive) check() error { return nil }
func (a *KeepAlive) fields(c *wire.Codec) {
	wire.Uint(c, &a.Session)
	wire.List(c, &a.Acks, validate.MaxBatch, func(r *ResultAck, c *wire.Codec) {
		wire.Uint(c, &r.Slot)
		wire.Uint(c, &r.Seq)
	})
}

// OpCloseSession ends a session now.
var OpCloseSession = declareOp(3, "session_close", IdempotentWrite, noFlags, func(m *Machine, _ clock.Timestamp, a CloseSession) (None, error) {
	if s := m.sessions[a.Session]; s != nil {
		m.endSessions(s)
	}
	return None{}, nil
})

// CloseSession is the argument of OpCloseSession and OpSuspend.
type CloseSession struct{ Session uint64 }

func (a CloseSession) check() error          { return nil }
func (a *CloseSession) fields(c *wire.Codec) { wire.Uint(c, &a.Session) }

// OpSuspend is logged by a leader when a session's connection closes. It unparks the session's
// OpTake requests, so that no message is delivered to a process that is probably dead. If the
// process is alive, it resends them.
var OpSuspend = declareOp(6, "session_suspend", IdempotentWrite, noFlags, func(m *Machine, _ clock.Timestamp, a CloseSession) (None, error) {
	if s := m.sessions[a.Session]; s != nil {
		for i := range s.slots {
			if sl := &s.slots[i]; sl.wait.kind == waitDueMessage {
				m.unpark(sl)
				m.pushes = append(m.pushes, Push{s.id, Reply{Kind: ReplyRetry, Slot: uint32(i), Seq: sl.seq}})
				m.resetSlot(sl, sl.seq-1)
			}
		}
	}
	return None{}, nil
})

// OpCancelRequest cancels a request that its caller has abandoned. It is sent in the same slot,
// which unparks the request, or blocks it if it has not arrived yet. If the request has already
// obtained a lock or a message, its compensation releases that.
var OpCancelRequest = declareOp(4, "withdraw", Write, noFlags, func(m *Machine, _ clock.Timestamp, a CancelRequest) (None, error) {
	if sl := m.callContext.slot; sl.seq == a.Seq && sl.op != nil && sl.result != nil {
		if call, err := operations.decode(&m.coder, sl.op); err == nil && call.HasCompensation() && DecodeResult(&m.coder, call, sl.result) == nil {
			call.compensate(m)
		}
	}
	return None{}, nil
})

// CancelRequest is the argument of OpCancelRequest.
type CancelRequest struct{ Seq uint64 }

func (a CancelRequest) check() error          { return nil }
func (a *CancelRequest) fields(c *wire.Codec) { wire.Uint(c, &a.Seq) }

func (m *Machine) addSession(s *session) {
	m.sessions[s.id] = s
	m.earliestSessionDeadline = min(m.earliestSessionDeadline, s.deadline)
}
