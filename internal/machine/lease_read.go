package machine

import (
	"hash/maphash"
	"time"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/kv"
)

// A LeaseStore is an engine's leased copies, all of which are current at time now of the engine's
// clock. Its methods return false if it lacks a copy.
type LeaseStore interface {
	GetValue(now time.Duration, scope Scope) (StringResult, bool)
	FindInFilter(lookup Hashes) (FilterResult, bool)
}

// A LeaseObserver is told of reads that the leader has served, so that it can request copies.
type LeaseObserver interface {
	// ObserveValue takes a fingerprint that a write of scope usually changes, and the argument of
	// [Machine.ReadForLease].
	ObserveValue(scope Scope, fingerprint uint64, cacheSize int)
	// ObserveLookups counts keys that were looked up in a [FilterScope] or a [GuardScope].
	ObserveLookups(scope Scope, keyCount int)
}

// A LeasedRead declares how an engine serves a read from its leased copies.
type LeasedRead[A, R any] struct {
	// Read returns the result without a TTL, a version or a token, or false if it lacks a copy.
	Read func(store LeaseStore, now time.Duration, args A) (R, bool)
	// Observe reports a read that the leader has served.
	Observe func(observer LeaseObserver, args A, result R)
}

// withLeasedRead lets engines serve a read from their leased copies.
func (op *Op[A, R]) withLeasedRead(read *LeasedRead[A, R]) *Op[A, R] {
	op.leasedRead = read
	return op
}

// GetLeasedRead returns nil unless engines can serve op from their leased copies.
func (op *Op[A, R]) GetLeasedRead() *LeasedRead[A, R] { return op.leasedRead }

var fingerprintSeed = maphash.MakeSeed()

func readLeasedValue[A interface{ getScope() Scope }](store LeaseStore, now time.Duration, args A) (Value, bool) {
	leased, ok := store.GetValue(now, args.getScope())
	return Value{Found: leased.Found, Value: leased.Value}, ok
}

var leasedKeyRead = LeasedRead[Key, Value]{
	Read: readLeasedValue[Key],
	Observe: func(observer LeaseObserver, k Key, v Value) {
		if !v.Found { // its Version changes with every write to the database
			observer.ObserveValue(k.getScope(), 0, 0)
		} else if v.Type == kv.String {
			observer.ObserveValue(k.getScope(), uint64(v.Version), 0)
		}
	},
}

var leasedRangeRead = LeasedRead[Range, StringResult]{
	Read: func(store LeaseStore, now time.Duration, a Range) (StringResult, bool) {
		leased, ok := store.GetValue(now, a.getScope())
		return a.slice(leased), ok
	},
	Observe: func(observer LeaseObserver, a Range, r StringResult) {
		observer.ObserveValue(a.getScope(), maphash.String(fingerprintSeed, r.Value), 0)
	},
}

var leasedFieldRead = LeasedRead[Field, Value]{
	Read: readLeasedValue[Field],
	Observe: func(observer LeaseObserver, f Field, v Value) { // its Version changes with every field
		observer.ObserveValue(f.getScope(), maphash.String(fingerprintSeed, v.Value), 0)
	},
}

var leasedFilterRead = LeasedRead[Hashes, FilterResult]{
	Read: func(store LeaseStore, _ time.Duration, a Hashes) (FilterResult, bool) { return store.FindInFilter(a) },
	Observe: func(observer LeaseObserver, a Hashes, _ FilterResult) {
		observer.ObserveLookups(NewFilterScope(a.Name), 1+len(a.Rest))
	},
}

var leasedCacheRead = LeasedRead[CacheGet, CacheResult]{
	Read: func(store LeaseStore, now time.Duration, a CacheGet) (CacheResult, bool) {
		leased, ok := store.GetValue(now, a.getScope())
		if ok || a.Guard == "" {
			return CacheResult{State: cache.Value, Value: leased.Value}, ok
		}
		if _, ok := store.GetValue(now, a.getGuardScope()); !ok {
			return CacheResult{}, false
		}
		found, ok := store.FindInFilter(Hashes{Name: a.Guard, First: bloom.SumString(a.Key)})
		return CacheResult{State: cache.Miss, Flag: RejectedByFilter}, ok && !found.First
	},
	Observe: func(observer LeaseObserver, a CacheGet, r CacheResult) {
		if r.Flag == RejectedByFilter {
			observer.ObserveLookups(NewFilterScope(a.Guard), 1)
			observer.ObserveLookups(a.getGuardScope(), 1)
		} else if r.State == cache.Value && r.Flag != NearEviction {
			observer.ObserveValue(a.getScope(), r.Token, a.Size)
		}
	},
}

// A leasableStep is a step of a pipeline.
type leasableStep interface {
	readLeased(LeaseStore, time.Duration) bool
	observe(LeaseObserver)
}

func (b *BoundCall[A, R]) readLeased(store LeaseStore, now time.Duration) (ok bool) {
	if b.op.leasedRead != nil {
		b.Result, ok = b.op.leasedRead.Read(store, now, b.args)
	}
	return ok
}

func (b *BoundCall[A, R]) observe(observer LeaseObserver) {
	if b.op.leasedRead != nil {
		b.op.leasedRead.Observe(observer, b.args, b.Result)
	}
}

// ReadLeased runs a checked pipeline of kind Read on store. It returns false unless store has all
// that the pipeline reads.
func (p *Pipeline) ReadLeased(store LeaseStore, now time.Duration) bool {
	if len(p.Guards) > 0 || p.GuardFailed {
		return false
	}
	resultBytes := 0
	for i := range p.Commands {
		cmd := &p.Commands[i]
		for _, step := range cmd.Steps {
			if !step.(leasableStep).readLeased(store, now) {
				return false
			}
		}
		cmd.Err = nil
		if resultBytes += cmd.estimateOutcomeSize(); resultBytes > validate.MaxRequest { // the leader applies the limits
			return false
		}
	}
	p.Done = len(p.Commands)
	return true
}

// Observe reports the reads of a pipeline of kind Read that has run to observer.
func (p *Pipeline) Observe(observer LeaseObserver) {
	for _, cmd := range p.Commands[:p.Done] {
		if cmd.Err != nil {
			continue
		}
		for _, step := range cmd.Steps {
			step.(leasableStep).observe(observer)
		}
	}
}
