package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/validate"
)

// maxKeepAliveInterval caps the interval between keep-alives, regardless of the session timeout,
// because they also acknowledge results, which the state machine can then free.
const maxKeepAliveInterval = 2500 * time.Millisecond

// A Session is the client's view of a session in the state machine. It expires in the client first,
// because its deadline counts from the send time of a keep-alive. It is safe for concurrent use.
type Session struct {
	client     *Client
	id         uint64
	deadline   atomic.Int64 // on the clock of Client.Now
	lost       atomic.Bool
	lostOnce   sync.Once
	lostChan   chan struct{} // closed when the session is lost
	closedChan chan struct{} // closed when OpCloseSession has completed
}

// ID returns the session's id, or 0 for a nil session.
func (s *Session) ID() uint64 {
	if s == nil {
		return 0
	}
	return s.id
}

// IsAlive reports whether the session has definitely not ended. It reads the clock, so it is
// correct even immediately after a process pause.
func (s *Session) IsAlive() bool { return !s.lost.Load() && s.getRemainingTime() > 0 }

// Abandon ends the session, which releases its locks and subscriptions.
func (s *Session) Abandon() { s.markLost(validate.ErrSessionEnded) }

func (s *Session) getRemainingTime() time.Duration {
	return time.Duration(s.deadline.Load()) - s.client.Now()
}

// Call applies a write in this session, and never retries it in another. If the session is lost,
// the error matches [validate.ErrSessionEnded].
func (s *Session) Call(ctx context.Context, call machine.Call) error {
	return s.client.roundTrip(ctx, s, call)
}

// SafeLeaseDuration returns how long after a request's send time the client may rely on a lease
// that the state machine started at least waited after that time. The safety margin covers 1% of
// clock drift, and timers that fire slightly late.
func SafeLeaseDuration(waited, lease time.Duration) time.Duration {
	return waited + lease - max((waited+lease)/100, min(lease/20, 100*time.Millisecond))
}

// extendDeadline never lowers the deadline, because replies may arrive out of order.
func (s *Session) extendDeadline(sendTime time.Duration) {
	s.deadline.Store(max(s.deadline.Load(), int64(sendTime+SafeLeaseDuration(0, s.client.config.Session.Timeout))))
}

// markLost permanently marks the session as lost, fails its calls with cause, and closes it in the
// state machine.
func (s *Session) markLost(cause error) {
	s.lostOnce.Do(func() {
		c := s.client
		c.mu.Lock()
		s.lost.Store(true)
		c.currentSession.CompareAndSwap(s, nil)
		c.failCalls(cause, func(sl *slot) bool { return sl.request.Session == s.id })
		c.mu.Unlock()
		close(s.lostChan)

		if !errors.Is(cause, ErrClosed) {
			c.config.Logger.Warn("session lost; its auto-renewed leases have ended", "session", s.id)
		}
		c.config.OnSessionLost(s)
		c.resubscribe(s)
		c.sendAsync(nil, machine.OpCloseSession.Bind(machine.CloseSession{Session: s.id}), func() { close(s.closedChan) })
	})
}

// An openAttempt is one attempt to open a session, shared by all waiting callers.
type openAttempt struct {
	done chan struct{}
	err  error
}

func newOpenAttempt() *openAttempt { return &openAttempt{done: make(chan struct{})} }

// CurrentSession returns the current session, or nil if there is none.
func (c *Client) CurrentSession() *Session { return c.currentSession.Load() }

// GetOrOpenSession returns the current session, and opens one if there is none. Sessions are opened
// lazily, so an engine that only reads has none.
func (c *Client) GetOrOpenSession(ctx context.Context) (*Session, error) {
	for {
		if s := c.currentSession.Load(); s != nil && s.IsAlive() {
			return s, nil
		} else if s != nil { // the process was paused, and runKeepAliveLoop has not run yet
			s.Abandon()
		}
		c.mu.Lock()
		attempt, missing := c.openAttempt, c.currentSession.Load() == nil
		c.mu.Unlock()
		if !missing {
			continue
		}
		c.sessionRequested.Notify()
		select {
		case <-attempt.done:
			if attempt.err != nil {
				return nil, attempt.err
			}
		case <-ctx.Done():
			c.mu.Lock()
			cause := c.annotateCause(ContextError(ctx))
			c.mu.Unlock()
			return nil, NewNotAppliedError(cause)
		case <-c.getUnreachableChan(ctx):
			return nil, NewNotAppliedError(ErrUnreachable)
		case <-c.ctx.Done():
			return nil, NewNotAppliedError(context.Cause(c.ctx))
		}
	}
}

func (c *Client) runSessionLoop() {
	for c.sessionRequested.Wait(c.ctx) {
		s, err := c.openSession()

		c.mu.Lock()
		if c.ctx.Err() != nil {
			s = nil
		}
		c.currentSession.Store(s)
		if !errors.Is(err, context.DeadlineExceeded) { // after a timeout, the callers retry
			c.openAttempt.err = err
		}
		close(c.openAttempt.done)
		c.openAttempt = newOpenAttempt()
		c.mu.Unlock()

		if s != nil {
			s.runKeepAliveLoop()
		}
	}
}

// openSession times out after half the session timeout, because a later reply would leave the
// session too close to its deadline.
func (c *Client) openSession() (*Session, error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.config.Session.Timeout/2)
	defer cancel()
	sendTime, call := c.Now(), machine.OpOpenSession.Bind(c.config.Session)
	if err := c.roundTrip(ctx, nil, call); err != nil {
		return nil, err
	}
	s := &Session{client: c, id: uint64(call.Result), lostChan: make(chan struct{}), closedChan: make(chan struct{})}
	s.extendDeadline(sendTime)
	return s, nil
}
