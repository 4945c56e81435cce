package machine

import "github.com/tenon/tenon/internal/cache"

// A WriteSet is all that some calls may change of the state that engines can lease. Two changes are
// not in it. A lease on a value ends before the value expires. And an entry that is evicted under
// memory pressure stays correct until the next load or write of its key.
type WriteSet struct {
	Scopes          []Scope
	FilterAdditions []Hashes // these do not also add their filter to Scopes
	// AgedCaches has the name of a cache for each write that moves its other values closer to
	// eviction.
	AgedCaches []string
	// CachedKeys has the keys that get a value, which may be outside a [GuardScope].
	CachedKeys []CacheKey

	keyBuffer []Key
}

// Add adds the writes of a validated call, in which scripts have been replaced by their effects.
func (w *WriteSet) Add(call Call) { call.addWrites(w) }

// Reset empties w, and keeps its capacity.
func (w *WriteSet) Reset() {
	w.Scopes, w.FilterAdditions = w.Scopes[:0], w.FilterAdditions[:0]
	w.AgedCaches, w.CachedKeys = w.AgedCaches[:0], w.CachedKeys[:0]
}

func (w *WriteSet) addScope(scope Scope) { w.Scopes = append(w.Scopes, scope) }

// addFilter adds the removal of the filter called name, or of every filter if name is empty.
func (w *WriteSet) addFilter(name string) {
	w.Scopes = append(w.Scopes, NewFilterScope(name), Scope{Kind: GuardScope})
}

// withWriteSet declares what a call adds to a [WriteSet]. The default is each key of withKeys, whole.
// A call that may block must not change leased state when it is retried.
func (op *Op[A, R]) withWriteSet(add func(A, *WriteSet)) *Op[A, R] {
	op.addWrites = add
	return op
}

func (b *BoundCall[A, R]) addWrites(w *WriteSet) {
	switch op := b.op; {
	case op.addWrites != nil:
		op.addWrites(b.args, w)
	case op.appendKeys != nil && !op.kind.IsRead():
		w.keyBuffer = op.appendKeys(b.args, w.keyBuffer[:0])
		for _, key := range w.keyBuffer {
			w.addScope(key.getScope())
		}
	}
}

func (p *Pipeline) addWrites(w *WriteSet) {
	for i := range p.Commands {
		for _, step := range p.Commands[i].Steps {
			step.addWrites(w)
		}
	}
}

func (a Commit) addWrites(w *WriteSet) {
	if a.Mode == DryRun {
		return
	}
	for _, step := range a.Steps {
		step.addWrites(w)
	}
}

func (f Field) addWrites(w *WriteSet)      { w.addScope(f.getScope()) }
func (n CacheName) addWrites(w *WriteSet)  { w.addScope(Scope{Kind: CacheScope, Name: string(n)}) }
func (k CacheKey) addAging(w *WriteSet)    { w.AgedCaches = append(w.AgedCaches, k.Cache) }
func (n FilterName) addWrites(w *WriteSet) { w.addFilter(string(n)) }
func (a Hashes) addWrites(w *WriteSet)     { w.FilterAdditions = append(w.FilterAdditions, a) }

// addWrites revokes the copies of a value that was evicted, so that no hit follows its loader's start.
func (a CacheClaim) addWrites(w *WriteSet) { w.addScope(a.getScope()) }

func (a CachePut) addWrites(w *WriteSet) {
	if w.addScope(a.getScope()); a.State == cache.Value {
		a.addAging(w)
		w.CachedKeys = append(w.CachedKeys, a.CacheKey)
	}
}

func (a FilterSwap) addWrites(w *WriteSet) {
	w.addFilter(a.From)
	w.addFilter(a.To)
}

func (a Flush) addWrites(w *WriteSet) {
	if w.addScope(Scope{Kind: KeyScope}); a.All {
		w.addFilter("")
	}
}
