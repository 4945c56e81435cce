package history

import (
	"cmp"
	"slices"
	"time"
)

// A lease is a grant that its caller received. A grant whose response was lost can only block other
// clients, so the checkers ignore it and accept any failed Acquire.
type lease struct {
	grant      Op
	release    Op            // zero if there was none
	validUntil time.Duration // the latest time at which the holder could rely on the lease
}

func getCapacity(name string) int64 {
	if name == Semaphore {
		return SemaphorePermits
	}
	return 1
}

// maxLeaseSpan bounds the time from the request for a lease or its renewal to its expiry.
const maxLeaseSpan = 6 * time.Second

// discountClockDrift moves each [Held] that one of clockDrifts can have affected back by the time
// that the slow clocks lost. It modifies h.
func (h History) discountClockDrift(clockDrifts History) History {
	for i, op := range h {
		for _, drift := range clockDrifts {
			if op.Kind == Held && drift.Call <= op.Call && op.Call <= drift.Return+maxLeaseSpan {
				h[i].Call -= drift.Duration
			}
		}
	}
	return h
}

// collectLeases returns the leases of h in call order.
func (h History) collectLeases() []*lease {
	type key struct {
		client string
		token  uint64
	}
	var leases []*lease
	latest := map[key]*lease{}
	for _, op := range h {
		k := key{op.Client, op.Token}
		switch l := latest[k]; {
		case op.Kind == Acquire && op.Succeeded():
			latest[k] = &lease{grant: op, validUntil: op.Call + op.Duration}
			leases = append(leases, latest[k])
		case l == nil:
		case op.Kind == Held:
			l.validUntil = max(l.validUntil, op.Call)
		case op.Kind == Release:
			l.release, l.validUntil = op, min(l.validUntil, op.Call)
		}
	}
	return leases
}

// A lockState has one token for each permit, or 0 for a free one. The order has no meaning.
type lockState struct {
	holders   [SemaphorePermits]uint64
	lastToken uint64
}

// checkLocks checks linearizability with one synthetic Release per lease, which also models its
// expiry. That Release takes effect at any time after validUntil, and no later than the return of a
// successful release.
func checkLocks(h History) error {
	calls := h.FilterByKind(Fence).filter(Op.Succeeded)
	for _, l := range h.collectLeases() {
		end := l.grant
		end.Kind, end.Call, end.Return = Release, l.validUntil, infiniteTime
		if l.release.Succeeded() {
			end.Return = l.release.Return
		}
		calls = append(calls, l.grant, end)
	}
	return checkLinearizable(calls, stepLock)
}

func stepLock(s lockState, op Op) (lockState, bool) {
	holders := s.holders[:getCapacity(op.Name)]
	// transferPermit moves one permit between tokens. Sorting keeps the state canonical.
	transferPermit := func(from, to uint64) bool {
		i := slices.Index(holders, from)
		if i >= 0 {
			holders[i] = to
			slices.Sort(holders)
		}
		return i >= 0
	}
	isValid := true
	switch op.Kind {
	case Acquire:
		isValid, s.lastToken = op.Token > s.lastToken, op.Token
		for range op.N {
			isValid = isValid && transferPermit(0, op.Token)
		}
	case Release:
		for range op.N {
			isValid = isValid && transferPermit(op.Token, 0)
		}
	default:
		isValid = slices.Contains(holders, op.Token)
	}
	return s, isValid
}

// checkLeases checks that the intervals in which holders relied on their leases never overlap
// beyond the lock's capacity.
func checkLeases(h History) error {
	for name, ops := range h.groupByName {
		leases := slices.DeleteFunc(ops.collectLeases(), func(l *lease) bool { return l.validUntil <= l.grant.Return })
		slices.SortFunc(leases, func(a, b *lease) int { return cmp.Compare(a.grant.Return, b.grant.Return) })
		var live []*lease
		for _, next := range leases {
			live = append(slices.DeleteFunc(live, func(l *lease) bool { return l.validUntil <= next.grant.Return }), next)
			var grants History
			var permits int64
			for _, l := range live {
				grants, permits = append(grants, l.grant), permits+l.grant.N
			}
			if permits > getCapacity(name) {
				return newViolation("leases overlap", grants...)
			}
		}
	}
	return nil
}

func checkTokens(h History) error {
	for _, grants := range h.filter(Op.Succeeded).groupByName {
		slices.SortFunc(grants, func(a, b Op) int { return cmp.Compare(a.Token, b.Token) })
		latestGrant := grants[0] // the grant with the latest call time among those with lower tokens
		for i, op := range grants[1:] {
			switch {
			case op.Token == grants[i].Token:
				return newViolation("a token was granted twice", grants[i], op)
			case op.Return < latestGrant.Call:
				return newViolation("a later grant has a lower token", op, latestGrant)
			case op.Call > latestGrant.Call:
				latestGrant = op
			}
		}
	}
	return nil
}
