package readlease

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/wire"
)

// renewalRetryInterval is the time after which an unanswered renewal is requested again. A leader
// that grants no leases never answers.
const renewalRetryInterval = 100 * time.Millisecond

// A leaderConn is an engine's lease and copies on one connection. The leader bounds their size.
type leaderConn struct {
	cache       *Cache
	copyCount   atomic.Int64 // lets a read skip the clock and mu
	renewalTime atomic.Int64 // from which a hit requests a renewal
	revokedAll  notify.Signal

	lookups lookupCounts

	mu           sync.RWMutex
	conn         machine.Conn
	isClosed     bool
	lastSeq      uint64 // of the last message
	expiry       time.Duration
	values       valueMap
	filters      map[string]*leasedFilter
	filterChunks []byte
}

func newLeaderConn(cache *Cache) *leaderConn {
	return &leaderConn{cache: cache, revokedAll: notify.New(), values: valueMap{}, filters: map[string]*leasedFilter{}}
}

// GetValue implements [machine.LeaseStore]. The caller must hold c.mu.
func (c *leaderConn) GetValue(now time.Duration, scope machine.Scope) (machine.StringResult, bool) {
	leased := c.values.get(&scope)
	if leased == nil || now >= leased.expiry {
		return machine.StringResult{}, false
	}
	addSaturating(&leased.hitCount, 1, admissionThreshold)
	return leased.value, true
}

// addSaturating adds delta to counter unless that has reached limit, so that the readers of a hot
// copy do not contend for its cache line.
func addSaturating(counter *atomic.Int32, delta, limit int32) {
	if counter.Load() < limit {
		counter.Add(delta)
	}
}

func (c *leaderConn) setConn(conn machine.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = conn
}

// send sends r, which also acknowledges the messages processed so far. The caller must hold c.mu.
func (c *leaderConn) send(r request) {
	r.ackedSeq, r.sendTime = c.lastSeq, c.cache.clock.Elapsed()
	c.conn.Send([]machine.Request{r.encode()})
}

func (c *leaderConn) renewIfDue(now time.Duration) {
	due := c.renewalTime.Load()
	if int64(now) < due || !c.renewalTime.CompareAndSwap(due, int64(now+renewalRetryInterval)) {
		return
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.isClosed {
		c.send(request{kind: requestRenewal})
	}
}

// requestGrant requests a copy of r.scope, and reports whether it did. Without a lease it requests
// only that, so a leader that grants none gets few requests.
func (c *leaderConn) requestGrant(r request) bool {
	now := c.cache.clock.Elapsed()
	c.renewIfDue(now)
	c.mu.RLock()
	defer c.mu.RUnlock()
	if now >= c.expiry {
		return false
	}
	r.kind = requestGrant
	c.send(r)
	return true
}

// handleReplies processes the messages among replies, and acknowledges them if a write may be
// waiting for that.
func (c *leaderConn) handleReplies(replies []machine.Reply) {
	isMessage := func(r machine.Reply) bool { return r.Kind == machine.ReplyReadLease }
	if !slices.ContainsFunc(replies, isMessage) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	needsAck := false
	for _, reply := range replies {
		if !isMessage(reply) {
			continue
		}
		var m message
		// A node that is about to disconnect a slow engine drops replies.
		if reply.Seq != c.lastSeq+1 || wire.Decode(reply.Body, m.fields) != nil {
			c.dropCopiesLocked()
			return
		}
		if c.lastSeq++; m.kind == messageRevokeAll {
			c.revokedAll.Notify()
		}
		if !c.isClosed {
			needsAck = c.handleMessage(&m) || needsAck
		}
	}
	if c.copyCount.Store(int64(len(c.values) + len(c.filters))); needsAck {
		c.send(request{kind: requestAck})
	}
}

func (c *leaderConn) handleMessage(m *message) (needsAck bool) {
	switch m.kind {
	case messageRenewal:
		c.expiry = max(c.expiry, m.expiry)
		now := c.cache.clock.Elapsed()
		c.renewalTime.Store(int64(now + (c.expiry-now)/4))
	case messageValue:
		c.values.put(&leasedValue{scope: m.scope, value: m.value, expiry: m.expiry})
		if m.scope.Kind == machine.GuardScope {
			c.lookups.reset(m.scope)
		}
	case messageFilterChunk:
		c.filterChunks = append(c.filterChunks, m.value.Value...)
	case messageFilter:
		c.installFilter(m.scope)
	case messageAnnouncement:
		c.announceKeys(m)
		return true
	case messageAdditions:
		c.applyAdditions(m)
	case messageRevoke:
		c.revokeCopy(m.scope)
		return true
	case messageRevokeAll:
		c.cache.invalidationCount.Add(int64(len(c.values) + len(c.filters)))
		c.values, c.filters = valueMap{}, map[string]*leasedFilter{}
		return true
	}
	return false
}

func (c *leaderConn) revokeCopy(scope machine.Scope) {
	c.cache.invalidationCount.Add(1)
	if scope.Kind == machine.FilterScope {
		delete(c.filters, scope.Name)
	} else if leased := c.values.get(&scope); leased != nil {
		delete(c.values, hashScope(&scope))
		c.cache.getAdmission().recordRevocation(scope, leased.hitCount.Load())
	}
}

// dropCopies ends the use of c for good.
func (c *leaderConn) dropCopies() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropCopiesLocked()
}

func (c *leaderConn) dropCopiesLocked() {
	c.isClosed, c.expiry, c.values, c.filters, c.filterChunks = true, 0, nil, nil, nil
	c.copyCount.Store(0)
}

func (c *leaderConn) close() {
	c.mu.Lock()
	remaining, conn := c.expiry-c.cache.clock.Elapsed(), c.conn
	if c.dropCopiesLocked(); remaining <= 0 {
		c.mu.Unlock()
		return
	}
	select {
	case <-c.revokedAll: // an earlier notification
	default:
	}
	c.send(request{kind: requestClose})
	c.mu.Unlock()
	select {
	case <-c.revokedAll:
	case <-conn.Done():
	case <-time.After(remaining):
	}
}
