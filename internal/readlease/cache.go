package readlease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/striped"
	"github.com/tenon/tenon/internal/suspend"
)

// A Cache serves one engine's reads from leased copies. It wraps the engine's [machine.Backend], and
// starts empty on each connection. It is safe for concurrent use.
type Cache struct {
	backend machine.Backend
	clock   suspend.Stopwatch
	current atomic.Pointer[leaderConn]

	getAdmission      func() *admissionFilter // allocates it on first use
	hitCount          striped.Counter
	invalidationCount atomic.Int64
}

// NewCache returns a cache that is to be used in place of backend.
func NewCache(backend machine.Backend) *Cache {
	c := &Cache{backend: backend}
	c.clock.Start(time.Now())
	c.getAdmission = sync.OnceValue(func() *admissionFilter { return new(admissionFilter) })
	c.current.Store(&leaderConn{cache: c, isClosed: true})
	return c
}

// Connect implements [machine.Backend].
func (c *Cache) Connect(ctx context.Context, receive func([]machine.Reply)) (machine.Conn, error) {
	c.current.Swap(&leaderConn{cache: c, isClosed: true}).dropCopies()
	next := newLeaderConn(c)
	conn, err := c.backend.Connect(ctx, func(replies []machine.Reply) {
		next.handleReplies(replies) // before the results, so that a caller's next read finds its grant
		receive(replies)
	})
	if err == nil {
		next.setConn(conn)
		c.current.Store(next)
	}
	return conn, err
}

// HasCopies reports whether a read can hit.
func (c *Cache) HasCopies() bool { return c.current.Load().copyCount.Load() > 0 }

// Read returns the result of read for args, or false if the engine lacks a copy or a lease.
func (c *Cache) Read[A, R any](read *machine.LeasedRead[A, R], args A) (result R, ok bool) {
	if conn, now := c.beginRead(); conn != nil {
		result, ok = read.Read(conn, now, args)
		c.endRead(conn, now, ok)
	}
	return result, ok
}

// ReadPipeline is Read for a checked pipeline of kind Read. It stores the results in p.
func (c *Cache) ReadPipeline(p *machine.Pipeline) (ok bool) {
	if conn, now := c.beginRead(); conn != nil {
		ok = p.ReadLeased(conn, now)
		c.endRead(conn, now, ok)
	}
	return ok
}

// beginRead returns the current connection, read-locked, if its lease is valid at now. Otherwise it
// returns nil.
func (c *Cache) beginRead() (_ *leaderConn, now time.Duration) {
	conn, now := c.current.Load(), c.clock.Elapsed()
	if conn.mu.RLock(); now >= conn.expiry {
		conn.mu.RUnlock()
		conn.renewIfDue(now)
		return nil, 0
	}
	return conn, now
}

// endRead unlocks conn. Only reads renew the lease, so an idle engine sends nothing.
func (c *Cache) endRead(conn *leaderConn, now time.Duration, isHit bool) {
	if conn.mu.RUnlock(); isHit {
		c.hitCount.Add(striped.GetStripe(), 1)
		conn.renewIfDue(now)
	}
}

// ObserveValue implements [machine.LeaseObserver].
func (c *Cache) ObserveValue(scope machine.Scope, fingerprint uint64, cacheSize int) {
	if c.getAdmission().countRead(scope, fingerprint) {
		c.current.Load().requestGrant(request{scope: scope, cacheSize: cacheSize})
	}
}

// ObserveLookups implements [machine.LeaseObserver].
func (c *Cache) ObserveLookups(scope machine.Scope, keyCount int) {
	c.current.Load().countLookups(scope, keyCount)
}

// GetStats returns the number of reads that were served from copies, and of copies that the leader
// revoked.
func (c *Cache) GetStats() (hitCount, invalidationCount int64) {
	return c.hitCount.Load(), c.invalidationCount.Load()
}

// Close gives up the engine's copies, so that no write waits for its lease to expire. It waits for
// the leader's confirmation until that expiry at most.
func (c *Cache) Close() { c.current.Load().close() }
