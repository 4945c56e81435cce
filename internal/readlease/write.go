package readlease

import (
	"slices"
	"time"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/machine"
)

// maxAnnouncedKeys bounds the announced keys of one copy of a filter. A larger addition revokes it.
const maxAnnouncedKeys = 4096

// A Write is a request that the leader wants to log, with the messages that it waits for.
type Write struct {
	machine.WriteSet
	pending deliveries
}

// Reset empties w for reuse.
func (w *Write) Reset() {
	w.WriteSet.Reset()
	w.pending = w.pending[:0]
}

// Admit revokes the copies that w may change, and reports whether the leader may log w in its next
// entry, which follows m. If not, the leader must hold w back, and call Admit again at its next wakeup, or after
// retryTimeout. Admission lasts until the next call of [Tracker.Grant].
func (t *Tracker) Admit(m *machine.Machine, w *Write) (isAdmitted bool, retryTimeout time.Duration) {
	if len(w.Scopes)+len(w.FilterAdditions)+len(w.AgedCaches) == 0 {
		return true, 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now, isFirstAttempt := t.config.ReadClock(), len(w.pending) == 0
	if retryTimeout = w.pending.removeComplete(now); len(w.pending) == 0 {
		t.sweep(now)
		t.ageCaches(w)
		t.addViolatedGuards(m, w)
		t.revokeOverlapping(w)
		t.announceAdditions(w) // again after a wait, because another engine may have leased the filter
		retryTimeout = w.pending.removeComplete(now)
	}
	if len(w.pending) == 0 {
		t.admittedAdditions = append(t.admittedAdditions, w.FilterAdditions...)
		t.resetAgingBudgets(w)
		return true, 0
	}
	if t.hasPendingDeliveries = true; isFirstAttempt {
		t.config.Metrics.HeldWrites.Add(1)
	}
	return false, retryTimeout
}

// ageCaches adds to w each whole cache whose aging budget is exhausted. The budget stays exhausted
// until such a write is admitted, or later writes could evict a value that an engine still reads.
func (t *Tracker) ageCaches(w *Write) {
	for _, name := range w.AgedCaches {
		switch budget, ok := t.agingBudgets[name]; {
		case budget > 0:
			t.agingBudgets[name]--
		case ok:
			w.Scopes = append(w.Scopes, machine.Scope{Kind: machine.CacheScope, Name: name})
		}
	}
	w.AgedCaches = w.AgedCaches[:0]
}

// resetAgingBudgets removes the budget of each cache whose copies the admitted w has all revoked.
func (t *Tracker) resetAgingBudgets(w *Write) {
	for _, scope := range w.Scopes {
		if scope.Kind == machine.CacheScope && scope.Item == "" {
			delete(t.agingBudgets, scope.Name)
		}
	}
}

// addViolatedGuards adds to w each granted guard scope whose filter would lack a key that w caches.
func (t *Tracker) addViolatedGuards(m *machine.Machine, w *Write) {
	for _, key := range w.CachedKeys {
		for name := range t.grants.items[machine.Scope{Kind: machine.GuardScope, Name: key.Cache}] {
			hash, filter := bloom.SumString(key.Key), m.LookupFilter(name)
			isAdded := func(addition machine.Hashes) bool { return addition.First == hash && addition.Name == name } // in the same transaction
			if filter == nil || !filter.ContainsHash(hash) && !slices.ContainsFunc(w.FilterAdditions, isAdded) {
				w.Scopes = append(w.Scopes, machine.Scope{Kind: machine.GuardScope, Name: key.Cache, Item: name})
			}
		}
	}
}

func (t *Tracker) revokeOverlapping(w *Write) {
	for _, scope := range w.Scopes {
		for g := range t.grants.findOverlapping(scope) {
			t.revokeFor(w, g)
		}
	}
}

func (t *Tracker) revokeFor(w *Write, g *grant) {
	if !g.isRevoked() {
		g.holder.revoke(g)
		t.config.Metrics.Revocations.Add(1)
	}
	w.pending.add(g.revocation)
}

func (t *Tracker) announceAdditions(w *Write) {
	for i := range w.FilterAdditions {
		addition := &w.FilterAdditions[i]
		for _, g := range t.grants.byScope[machine.NewFilterScope(addition.Name)] {
			switch {
			case len(g.announced)+len(addition.Rest) >= maxAnnouncedKeys:
				w.Scopes = append(w.Scopes, g.scope) // so that the filter is not granted while w is held
				t.revokeFor(w, g)
			case g.isRevoked():
				t.revokeFor(w, g)
			default:
				g.announce(w, addition)
			}
		}
	}
}

// announce makes w wait until g's engine knows that the keys of addition may be added.
func (g *grant) announce(w *Write, addition *machine.Hashes) {
	var newKeys []bloom.Hash
	for hash := range addition.All {
		if earlier, ok := g.announced[hash]; ok {
			w.pending.add(earlier)
		} else {
			newKeys = append(newKeys, hash)
		}
	}
	if len(newKeys) == 0 {
		return
	}
	if g.announced == nil {
		g.announced = map[bloom.Hash]delivery{}
	}
	announcement := g.holder.send(&message{kind: messageAnnouncement, scope: g.scope, hashes: newKeys})
	for _, hash := range newKeys {
		g.announced[hash] = announcement
	}
	w.pending.add(announcement)
}

// FinishAdditions tells the engines that have a filter which of the admitted keys were added to it.
// Every write that was admitted must have been applied to m, or must need admission again.
func (t *Tracker) FinishAdditions(m *machine.Machine) {
	if len(t.admittedAdditions) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.admittedAdditions {
		addition := &t.admittedAdditions[i]
		for _, g := range t.grants.byScope[machine.NewFilterScope(addition.Name)] {
			if !g.isRevoked() {
				g.finishAddition(m.LookupFilter(addition.Name), addition)
			}
		}
	}
	t.admittedAdditions = nil
}

func (g *grant) finishAddition(filter *bloom.Filter, addition *machine.Hashes) {
	outcome := message{kind: messageAdditions, scope: g.scope}
	for hash := range addition.All {
		switch _, isAnnounced := g.announced[hash]; {
		case !isAnnounced: // a duplicate
		case filter.ContainsHash(hash):
			outcome.hashes = append(outcome.hashes, hash)
		default:
			outcome.unaddedKeys = append(outcome.unaddedKeys, hash)
		}
		delete(g.announced, hash)
	}
	if len(outcome.hashes)+len(outcome.unaddedKeys) > 0 {
		g.holder.send(&outcome)
	}
	if growth := getRecordBytes(g.scope) + int(filter.Bytes()) - g.copyBytes; growth > 0 {
		g.holder.revoke(g) // the filter has grown by a layer, and must be granted at its new size
	}
}
