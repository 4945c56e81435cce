package engine

import "time"

// resumeCheckInterval bounds how late a lease's Done channel closes after the system
// resumes. Go's timers do not count the time suspended, so they would fire too late.
const resumeCheckInterval = 250 * time.Millisecond

// scheduleResumeCheck ensures that checkResume runs periodically while any grant is registered.
func (e *Engine) scheduleResumeCheck() {
	r := &e.grants
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resumeTimer == nil && !r.closed {
		r.resumeTimer = time.AfterFunc(resumeCheckInterval, e.checkResume)
	}
}

// checkResume ends the leases that expired during a system suspend, and resets the timers of the
// others.
func (e *Engine) checkResume() {
	if s := e.client.CurrentSession(); s != nil && !s.IsAlive() {
		s.Abandon()
	}
	r, suspended := &e.grants, e.client.Suspended()
	r.mu.Lock()
	hasResumed := suspended != r.lastSuspendedTime
	if r.lastSuspendedTime = suspended; len(r.grants) == 0 || r.closed {
		r.resumeTimer = nil
	} else {
		r.resumeTimer.Reset(resumeCheckInterval)
	}
	r.mu.Unlock()
	if !hasResumed {
		return
	}
	e.client.RequestKeepAlive()
	for _, g := range r.listGrants() {
		g.mu.Lock()
		if g.contextSet != nil && g.isFixed() {
			g.contextSet.timer.Reset(g.getRemainingTime())
		}
		g.mu.Unlock()
	}
}
