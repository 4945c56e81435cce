package machine

import (
	"time"

	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// A CacheKey names a key of a cache.
type CacheKey struct{ Cache, Key string }

func (k *CacheKey) fields(c *wire.Codec) {
	wire.String(c, &k.Cache)
	wire.String(c, &k.Key)
}

func (k CacheKey) check() error {
	if err := validate.CheckName("cache name", k.Cache); err != nil {
		return err
	}
	return validate.CheckName("key", k.Key)
}

func (k CacheKey) getWaitKey() waitKey { return waitKey{waitCacheLoad, k.Cache, k.Key} }

// CacheResult is the result of a cache lookup. With at most four fields the compiler keeps it in
// registers, which nearly halves the cost of a hit.
type CacheResult struct {
	Value string
	// Token is the entry's token or, if State is Unknown, the lowest token that a later load can
	// have.
	Token uint64
	State cache.State
	Flag  CacheFlag
}

// A CacheFlag qualifies the State of a CacheResult.
type CacheFlag uint8

// The values of CacheFlag.
const (
	NearEviction     CacheFlag = iota + 1 // the value will soon be evicted unless it is touched
	RejectedByFilter                      // State is Miss because the key is not in the guard filter
	LoadClaimed                           // State is Loading, and the caller owns the load
)

func (r *CacheResult) fields(c *wire.Codec) {
	wire.Uint(c, &r.State)
	wire.String(c, &r.Value)
	wire.Uint(c, &r.Token)
	wire.Uint(c, &r.Flag)
}

// OpCacheGet looks up a key. If the cache has no entry, it checks the guard filter.
var OpCacheGet = declareOp(70, "cache_get", Read, noFlags, func(m *Machine, now clock.Timestamp, a CacheGet) (CacheResult, error) {
	return m.GetCached(now.Due, &a)
}).withLeasedRead(&leasedCacheRead)

// GetCached is OpCacheGet for a read-locked [LocalReplica].
func (m *Machine) GetCached(due time.Duration, a *CacheGet) (CacheResult, error) {
	c := m.caches.get(a.Cache)
	if e := c.Get(max(due, m.now.Due), a.Key); e != nil {
		cached := CacheResult{State: e.State, Value: e.Value, Token: e.Token}
		if a.Size > 0 && e.State == cache.Value && c.IsNearEviction(e, a.Size) {
			cached.Flag = NearEviction
		}
		return cached, nil
	}
	if a.Guard != "" {
		f, err := m.getFilter(a.Guard)
		if err != nil {
			return CacheResult{}, err
		}
		if !f.ContainsString(a.Key) {
			return CacheResult{State: cache.Miss, Flag: RejectedByFilter}, nil
		}
	}
	return CacheResult{Token: m.lastID + 1}, nil
}

// GetCachedValue is the fast path of OpCacheGet. It reports false unless key has a value that is
// not near eviction.
func (m *Machine) GetCachedValue(due time.Duration, ref *MemberRef, key string, size int) (string, bool) {
	caches := &m.caches.members
	if !caches.isCurrent(ref) && !caches.refreshRef(ref) {
		return "", false
	}
	c := caches.At(ref.slot.Load()).member
	if e := c.Get(max(due, m.now.Due), key); e != nil && e.State == cache.Value && (size == 0 || !c.IsNearEviction(e, size)) {
		return e.Value, true
	}
	return "", false
}

// CacheGet is the argument of OpCacheGet.
type CacheGet struct {
	CacheKey
	Guard string // name of a Bloom filter; optional
	Size  int    // the cache's maximum entry count; 0 for no limit
}

func (a *CacheGet) fields(c *wire.Codec) {
	a.CacheKey.fields(c)
	wire.String(c, &a.Guard)
	wire.Int(c, &a.Size)
}

// OpCacheGetBatch is OpCacheGet for a prefix of Keys: at least one key, and no more than fit in a
// result.
var OpCacheGetBatch = declareOp(75, "cache_get_batch", Read, noFlags, func(m *Machine, now clock.Timestamp, a CacheGetBatch) (CacheResultList, error) {
	get := CacheGet{Cache: a.Cache, Guard: a.Guard, Size: a.Size}
	list := make(CacheResultList, 0, len(a.Keys))
	for size := 0; len(list) < len(a.Keys) && size < maxListBytes; {
		get.Key = a.Keys[len(list)]
		cached, err := m.GetCached(now.Due, &get)
		if err != nil {
			return nil, err
		}
		list, size = append(list, cached), size+len(cached.Value)
	}
	return list, nil
})

// MaxCacheKeys is the maximum key count of OpCacheGetBatch. It allows every key to have the maximum
// length.
const MaxCacheKeys = validate.MaxValue / validate.MaxName

// CacheGetBatch is the argument of OpCacheGetBatch.
type CacheGetBatch struct {
	Cache string
	Keys  []string
	Guard string
	Size  int
}

func (a *CacheGetBatch) fields(c *wire.Codec) {
	wire.String(c, &a.Cache)
	wire.List(c, &a.Keys, MaxCacheKeys, stringFields)
	wire.String(c, &a.Guard)
	wire.Int(c, &a.Size)
}

func (a CacheGetBatch) check() error {
	if len(a.Keys) == 0 || len(a.Keys) > MaxCacheKeys {
		return validate.NewInvalidError("a cache read takes 1 to %d keys, not %d", MaxCacheKeys, len(a.Keys))
	}
	for _, key := range a.Keys {
		if err := validate.CheckName("key", key); err != nil {
			return err
		}
	}
	return validate.CheckName("cache name", a.Cache)
}

// CacheResultList is the result of OpCacheGetBatch.
type CacheResultList []CacheResult

func (l *CacheResultList) fields(c *wire.Codec) { wire.List(c, l, MaxCacheKeys, (*CacheResult).fields) }

// OpCacheClaim returns a key's cached value or miss, or else makes the caller the key's only
// loader. If the key already has a loader and Wait is set, it waits until that load completes or
// times out, or the loader's session ends.
var OpCacheClaim = declareOp(71, "cache_claim", Write, noFlags, func(m *Machine, now clock.Timestamp, a CacheClaim) (CacheResult, error) {
	switch e := m.caches.get(a.Cache).Get(now.Due, a.Key); {
	case e == nil || e.State == cache.Loading && m.sessions[e.Owner] == nil:
	case e.State == cache.Loading && a.Wait:
		return CacheResult{}, &waitState{waitKey: a.getWaitKey(), retryAt: e.Expires}
	default:
		return CacheResult{State: e.State, Value: e.Value, Token: e.Token}, nil
	}
	claim := cache.Entry{Name: a.Key, State: cache.Loading, Expires: now.Due + a.Timeout, Owner: m.callContext.session}
	if err := m.checkMemoryLimit(claim.Bytes()); err != nil {
		return CacheResult{}, err
	}
	claim.Token = m.nextID()
	m.caches.edit(a.Cache, func(c *cache.Cache) { c.Put(&claim) })
	return CacheResult{State: cache.Loading, Token: claim.Token, Flag: LoadClaimed}, nil
}).withCompensation(func(m *Machine, a CacheClaim, r CacheResult) {
	if r.Flag == LoadClaimed {
		m.PutCached(&CachePut{CacheKey: a.CacheKey, Token: r.Token})
	}
}).withFlagIf(mayBlock, func(a *CacheClaim) bool { return a.Wait }).withWriteSet(CacheClaim.addWrites)

// CacheClaim is the argument of OpCacheClaim.
type CacheClaim struct {
	CacheKey
	Timeout time.Duration
	Wait    bool
}

func (a *CacheClaim) fields(c *wire.Codec) {
	a.CacheKey.fields(c)
	wire.Int(c, &a.Timeout)
	wire.Bool(c, &a.Wait)
}

func (a CacheClaim) check() error {
	return validate.FirstError(a.CacheKey.check(), validate.CheckDuration("load timeout", a.Timeout, time.Millisecond))
}

// OpCachePut writes a cache entry, or invalidates it if State is Unknown. With a nonzero Token it
// completes that load, and is a no-op if the load has expired or been superseded. In a transaction
// it is deferred to the commit.
var OpCachePut = declareOp(72, "cache_put", Write, transactionStep|infallible, func(m *Machine, _ clock.Timestamp, a CachePut) (None, error) {
	if m.txn != nil {
		put := a // only this branch allocates a copy on the heap
		m.txn.deferred = append(m.txn.deferred, func() { m.PutCached(&put) })
	} else {
		m.PutCached(&a)
	}
	return None{}, nil
}).withWriteSet(CachePut.addWrites)

// CachePut is the argument of OpCachePut.
type CachePut struct {
	CacheKey
	Token uint64
	State cache.State
	Value string
	TTL   time.Duration
	Size  int // if positive, the maximum number of entries in this State
}

func (a *CachePut) fields(c *wire.Codec) {
	a.CacheKey.fields(c)
	wire.Uint(c, &a.Token)
	wire.Uint(c, &a.State)
	wire.String(c, &a.Value)
	wire.Int(c, &a.TTL)
	wire.Int(c, &a.Size)
}

func (a CachePut) check() error { return a.Check() }

// Check validates the arguments of OpCachePut.
func (a *CachePut) Check() error {
	if a.State >= cache.Loading {
		return validate.NewInvalidError("state %d cannot be put into a cache", a.State)
	}
	if err := a.CacheKey.check(); err != nil {
		return err
	}
	if err := validate.CheckSize("value", len(a.Value), validate.MaxValue); err != nil {
		return err
	}
	return checkTTL(a.TTL)
}

// PutCached is OpCachePut outside a transaction. It cannot fail: if the value does not fit even
// after eviction, it deletes the old value, which is stale. The caller must then call
// [Machine.WakeReadyWaiters], which runs eviction.
func (m *Machine) PutCached(a *CachePut) {
	m.putCached(m.caches.beginEdit(a.Cache), a)
	m.caches.endEdit()
}

func (m *Machine) putCached(c *cache.Cache, a *CachePut) {
	entry := &cache.Entry{Name: a.Key, State: a.State, Value: a.Value, Expires: m.now.Due + a.TTL, Token: a.Token}
	available := m.getAvailableBytes()
	full := entry.Bytes() > available
	if a.Token != 0 || full {
		old := c.Get(m.now.Due, a.Key)
		if a.Token != 0 && (old == nil || old.State != cache.Loading || old.Token != a.Token) {
			return
		}
		if full && old != nil && m.version < Version2 { // from Version2, available includes old's bytes
			full = entry.Bytes()-old.Bytes() > max(available, 0)
		}
	}
	m.waiters.markReady(waitCacheLoad, a.Cache, a.Key)
	number := m.nextID() // also for a delete, so that readers can distinguish earlier loads
	if a.State == cache.Unknown || a.TTL == 0 || full {
		c.Delete(a.Key)
		return
	}
	if entry.Token == 0 {
		entry.Token = number
	}
	if m.version < Version2 { // Version1 snapshots do not store Sequence
		entry.Sequence = entry.Token
	}
	if a.Size > 0 {
		entry.LRUOrder = number
	}
	if c.Put(entry); a.Size > 0 {
		c.Trim(a.State, a.Size, sweepLimit)
	}
}

// OpCacheTouch marks a value as the most recently used.
var OpCacheTouch = declareOp(73, "cache_touch", Write, noFlags, func(m *Machine, now clock.Timestamp, k CacheKey) (None, error) {
	m.caches.edit(k.Cache, func(c *cache.Cache) {
		if e := c.Get(now.Due, k.Key); e != nil && e.State == cache.Value {
			touched := *e
			touched.LRUOrder = m.nextID()
			c.Put(&touched)
		}
	})
	return None{}, nil
}).withWriteSet(CacheKey.addAging)

// OpCacheSize counts a cache's entries.
var OpCacheSize = declareOp(74, "cache_size", Read, noFlags, func(m *Machine, _ clock.Timestamp, name CacheName) (CacheSize, error) {
	c := m.caches.get(string(name))
	return CacheSize{c.Count(cache.Value), c.Count(cache.Miss)}, nil
})

// A CacheName is the argument of operations on a whole cache.
type CacheName string

func (n CacheName) check() error          { return validate.CheckName("cache name", string(n)) }
func (n *CacheName) fields(c *wire.Codec) { wire.String(c, n) }

// CacheSize is the result of OpCacheSize.
type CacheSize struct{ Values, Misses int }

func (s *CacheSize) fields(c *wire.Codec) {
	wire.Int(c, &s.Values)
	wire.Int(c, &s.Misses)
}
