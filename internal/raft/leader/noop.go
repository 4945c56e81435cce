package leader

import (
	"sync"
	"sync/atomic"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/wire"
)

// A noOpState decides which requests of one connection may be served as no-ops, without the log. It
// is safe for concurrent use.
type noOpState struct {
	// firstSeq is the lowest Seq that was never sent on another connection, or 0 if the engine has
	// not told it. An earlier transmission of a lower one may still be logged.
	firstSeq atomic.Uint64

	mu            sync.Mutex
	cancellations map[uint32]machine.Request // by slot; those that may not have been applied yet
}

func (s *noOpState) isFirstTransmission(request *machine.Request) bool {
	firstSeq := s.firstSeq.Load()
	return firstSeq != 0 && request.Seq >= firstSeq
}

func (s *noOpState) addCancellation(request *machine.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancellations == nil {
		s.cancellations = map[uint32]machine.Request{}
	}
	s.cancellations[request.Slot] = machine.Request{Session: request.Session, Slot: request.Slot, Seq: request.Seq}
}

// hasPendingCancellation reports whether m has yet to apply a cancellation. Later writes must follow
// that through the log; see session.Client.CanBypassLog.
func (s *noOpState) hasPendingCancellation(m *machine.Machine) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot, request := range s.cancellations {
		if m.IsUnapplied(&request) {
			return true
		}
		delete(s.cancellations, slot)
	}
	return false
}

// tryServeNoOp serves a write that would change nothing, or an OpStartConnection. It must see every
// valid request of the connection, and returns false for the others.
func (c *clientConn) tryServeNoOp(coder *wire.Coder, request *machine.Request, call machine.Call, replies *replyBatch) bool {
	if request.ValidatedCall != nil { // its dispatcher, which is in this process, has already tried
		return false
	}
	if firstSeq, ok := machine.GetFirstSeq(call); ok {
		c.noOps.firstSeq.Store(firstSeq)
		return true
	}
	if machine.IsCancellation(call) {
		c.noOps.addCancellation(request)
	}
	if request.Session == 0 || !machine.MayBeNoOp(call) || !c.noOps.isFirstTransmission(request) {
		return false
	}
	m, now := c.loop.RLockForLinearizableRead()
	if m == nil {
		return false
	}
	var result []byte
	if !c.noOps.hasPendingCancellation(m) {
		result = m.ReadNoOpRequest(coder, now, request, call)
	}
	if c.loop.fsm.RUnlock(); result != nil {
		replies.add(c, c.loop.newUnloggedReply(request, call, result))
	}
	return result != nil
}
