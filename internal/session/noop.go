package session

import "github.com/tenon/tenon/internal/machine"

// CanBypassLog reports whether a write in session s, or in the current session if s is nil, may be
// evaluated on the state without following the client's requests through the log.
//
// It may not while a cancellation is pending. The cancelled call has returned ErrNotApplied, so its
// caller must not be refused because of a lock or a message that the cancellation is about to release.
func (c *Client) CanBypassLog(s *Session) bool {
	if s == nil {
		s = c.CurrentSession()
	}
	return s != nil && !s.lost.Load() && c.pendingCancellations.Load() == 0
}

// SendCancellation sends call, which undoes the effect of a call that is about to return
// ErrNotApplied. It does not wait for the result, and does nothing if s is lost.
func (s *Session) SendCancellation(call machine.Call) {
	c := s.client
	if c.mu.Lock(); s.lost.Load() {
		c.mu.Unlock()
		return
	}
	sl := c.allocateSlot()
	c.trackCancellation(sl)
	c.sendAndUnlock(sl, s.id, machine.Encode(nil, call), nil)
}

// trackCancellation counts sl in c.pendingCancellations until it is freed. The caller must hold c.mu.
func (c *Client) trackCancellation(sl *slot) {
	c.pendingCancellations.Add(1)
	sl.onDone = func() { c.pendingCancellations.Add(-1) }
}

// newStartRequest returns the OpStartConnection request of a new connection. It must follow the
// resent requests, so that the leader knows of their cancellations. No call has Seq 0, so a reply,
// such as the error of an older leader, is ignored. The caller must hold c.mu.
func (c *Client) newStartRequest() machine.Request {
	return machine.Request{Op: machine.Encode(nil, machine.OpStartConnection.Bind(machine.StartConnection{FirstSeq: c.seq + 1}))}
}
