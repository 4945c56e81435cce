package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/validate"
)

// maxPendingKeepAlives is the number of keep-alives sent per session timeout while none gets a
// reply.
const maxPendingKeepAlives = 10

// A keepAliveResult is the outcome of the keep-alive that was sent at sendTime.
type keepAliveResult struct {
	sendTime time.Duration
	revoked  machine.LeaseRefs
	err      error
}

// runKeepAliveLoop sends keep-alives until the session is lost.
//
// Each keep-alive extends the deadline from its send time. If the next one waited for its reply,
// two round trips would have to fit in the session timeout. Keep-alives are therefore pipelined, so
// a slow cluster may take nearly the whole timeout to reply.
func (s *Session) runKeepAliveLoop() {
	c := s.client
	timeout := c.config.Session.Timeout
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	results, pendingCount := make(chan keepAliveResult), 0
	lastSendTime := time.Duration(s.deadline.Load()) - SafeLeaseDuration(0, timeout)
	for s.IsAlive() {
		interval, requested := min(timeout/4, maxKeepAliveInterval), c.keepAliveRequested
		if pendingCount > 0 {
			interval, requested = timeout/maxPendingKeepAlives, nil
		}
		select {
		case <-time.After(min(lastSendTime+interval-c.Now(), s.getRemainingTime())):
		case <-requested:
		case result := <-results:
			pendingCount--
			s.handleKeepAliveResult(result)
			continue
		case <-s.lostChan:
			return
		}
		if s.IsAlive() {
			lastSendTime = c.Now()
			pendingCount++
			senders.Go(func() { s.sendKeepAlive(ctx, results) })
		}
	}
	s.expire()
}

func (s *Session) sendKeepAlive(ctx context.Context, results chan<- keepAliveResult) {
	c := s.client
	sendTime, call := c.Now(), machine.OpKeepAlive.Bind(machine.KeepAlive{Session: s.id, Acks: c.collectAcks()})
	err := c.roundTrip(ctx, nil, call)
	select {
	case results <- keepAliveResult{sendTime, call.Result, err}:
	case <-ctx.Done():
	}
}

func (s *Session) handleKeepAliveResult(result keepAliveResult) {
	if result.err != nil {
		s.expire()
		return
	}
	for _, hold := range result.revoked {
		s.client.config.OnRevoke(hold)
	}
	switch {
	case !s.IsAlive(): // lease holders may already have observed the expiry
	case len(result.revoked) == machine.MaxRevoked: // fetch any further revocations before extending
		s.client.keepAliveRequested.Notify()
	default:
		s.extendDeadline(result.sendTime)
	}
}

func (s *Session) expire() { s.markLost(cmp.Or(context.Cause(s.client.ctx), validate.ErrSessionEnded)) }
