package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
)

// A grantRegistry tracks the grants that have contexts, in order to cancel those when a grant is
// lost. It also records revocations for grants that create a context later. Lock order: grant.mu,
// then grantRegistry.mu.
type grantRegistry struct {
	mu      sync.Mutex
	grants  map[uint64]*grant // by token
	revoked map[uint64]bool   // by token, until the holder releases
	closed  bool

	resumeTimer       *time.Timer   // nil unless Engine.checkResume is scheduled
	lastSuspendedTime time.Duration // the system's suspended time at the last checkResume
}

func (r *grantRegistry) add(g *grant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grants == nil {
		r.grants = map[uint64]*grant{}
	}
	r.grants[g.Token] = g
}

func (r *grantRegistry) remove(g *grant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.grants, g.Token)
}

// isRevokedOrClosed reports whether token was revoked or the engine has closed.
func (r *grantRegistry) isRevokedOrClosed(token uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed || r.revoked[token]
}

func (r *grantRegistry) clearRevoked(token uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.revoked, token)
}

func (r *grantRegistry) handleSessionLoss(s *session.Session) {
	r.markLost(func(g *grant) bool { return g.session == s && !g.isFixed() })
}

func (r *grantRegistry) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.markLost(func(*grant) bool { return true })
}

func (r *grantRegistry) listGrants() []*grant {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.grants))
}

func (r *grantRegistry) markLost(match func(*grant) bool) {
	for _, g := range r.listGrants() {
		if match(g) {
			g.markLost()
		}
	}
}

// handleRevocation handles a forced release: it cancels the grant's contexts, and then releases the
// lock.
func (e *Engine) handleRevocation(revoked machine.LeaseRef) {
	r := &e.grants
	r.mu.Lock()
	if r.revoked == nil {
		r.revoked = map[uint64]bool{}
	}
	isNew := !r.revoked[revoked.Token]
	r.revoked[revoked.Token] = true
	g := r.grants[revoked.Token]
	r.mu.Unlock()
	if g != nil {
		g.markLost()
	}
	if isNew {
		e.releaseInBackground(revoked)
	}
}
