package leader

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/rpc"
	"github.com/tenon/tenon/internal/notify"
)

const (
	// maxBatchBytes is the size at which a batch accepts no more requests.
	maxBatchBytes = 512 << 10
	// maxQueuedBytes is the queue size at which backpressure stops reads from busy connections. One
	// engine has at most about 3 MiB in flight, so only many engines can reach it.
	maxQueuedBytes = 64 << 20
	// maxBatchDelay bounds the group-commit delay that waitForBatch adds to a slow commit.
	maxBatchDelay = 10 * time.Millisecond
	// maxBackoffExponent makes waitForBatch wait at least once in 256 commits.
	maxBackoffExponent = 8
)

// A queuedRequest is a validated request that waits for the leader loop.
type queuedRequest struct {
	machine.Request
	// call may be owned by the caller, unless it is a read or has a script or a scan. The leader
	// loop must not access a caller-owned call: the next leader may already have replied, and the
	// caller may be reusing it.
	call           machine.Call
	conn           *clientConn
	runnableCall   machine.Call // see machine.GetRunnableCall
	kind           machine.Kind
	hasScript      bool
	hasScan        bool
	isHighPriority bool // see machine.IsHighPriority
}

func (r *queuedRequest) size() int { return 32 + len(r.Op) }

// A requestQueue collects requests for the next batch. It has many producers and one consumer, the
// leader loop.
type requestQueue struct {
	*rpc.Backpressure
	ready           notify.Signal // wakes the consumer
	count           atomic.Int64
	notifyThreshold atomic.Int64 // the count at which ready is notified

	mu            sync.Mutex
	normal        []queuedRequest
	highPriority  []queuedRequest // requests that bypass a backlog in normal
	normalBytes   int             // total size of normal
	mayHaveReads  bool            // false only if no read is queued
	oldestArrival time.Time       // lower bound on the arrival times in normal

	// Only the consumer accesses these fields.
	writes, reads              []queuedRequest // the last batch
	batchArrival               time.Time       // lower bound on the arrival times in the last batch
	hasDeferredLarge           bool            // the last batch had only high-priority requests, ahead of a large request
	timer                      *time.Timer
	backoffExponent, skipCount int // of waitForBatch: its recent timeouts, and the calls left to skip
}

// NewQueueBackpressure returns the flow control of a loop's request queue, whose limit is maxQueuedBytes.
func NewQueueBackpressure() *rpc.Backpressure { return rpc.NewBackpressure(maxQueuedBytes) }

func newRequestQueue() *requestQueue {
	q := &requestQueue{Backpressure: NewQueueBackpressure(), ready: notify.New(), timer: time.NewTimer(0)}
	q.notifyThreshold.Store(1)
	return q
}

func (q *requestQueue) enqueue(requests []queuedRequest) {
	q.mu.Lock()
	if len(q.normal) == 0 {
		q.oldestArrival = time.Now()
	}
	size := 0
	for i := range requests {
		request := &requests[i]
		if size += request.size(); request.isHighPriority && q.normalBytes >= maxBatchBytes {
			q.highPriority = append(q.highPriority, *request)
		} else {
			q.normal, q.normalBytes = append(q.normal, *request), q.normalBytes+request.size()
		}
		q.mayHaveReads = q.mayHaveReads || request.kind.IsRead()
	}
	q.Add(size)
	excess := q.count.Add(int64(len(requests))) - q.notifyThreshold.Load()
	q.mu.Unlock()
	if excess >= 0 && excess < int64(len(requests)) {
		q.ready.Notify()
	}
}

// enqueueFirst puts writes ahead of all other normal requests. Only the consumer may call it.
func (q *requestQueue) enqueueFirst(writes []queuedRequest) {
	size := 0
	for i := range writes {
		size += writes[i].size()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.normal) == 0 {
		q.oldestArrival = time.Now()
	}
	q.normal, q.normalBytes = slices.Insert(q.normal, 0, writes...), q.normalBytes+size
	q.Add(size)
	q.count.Add(int64(len(writes)))
}

func (q *requestQueue) getQueuedCount() int { return int(q.count.Load()) }

// getBatchSize returns the number of requests in the last batch.
func (q *requestQueue) getBatchSize() int { return len(q.writes) + len(q.reads) }

// dequeueBatch returns the requests of one batch. The slices are valid until the next call.
func (q *requestQueue) dequeueBatch() (writes, reads []queuedRequest) {
	clear(q.writes)
	clear(q.reads)
	q.writes, q.reads = q.writes[:0], q.reads[:0]

	q.mu.Lock()
	defer q.mu.Unlock()
	q.batchArrival = q.oldestArrival
	priorityBytes, size := q.moveToBatch(&q.highPriority), q.normalBytes
	switch {
	case priorityBytes == 0 && !q.mayHaveReads && size < maxBatchBytes:
		q.writes, q.normal = q.normal, q.writes
	case priorityBytes > 0 && !q.hasDeferredLarge && q.hasLargeRequestFirst():
		// On a slow link the high-priority requests would wait for the large request's transfer, so
		// it goes in the next batch.
		size, q.hasDeferredLarge = 0, true
	default:
		size, q.hasDeferredLarge = q.moveToBatch(&q.normal), false
	}
	q.mayHaveReads = q.mayHaveReads && len(q.normal) > 0
	q.normalBytes -= size
	q.count.Store(int64(len(q.highPriority) + len(q.normal)))
	q.Add(-priorityBytes - size)
	return q.writes, q.reads
}

func (q *requestQueue) hasLargeRequestFirst() bool {
	return len(q.normal) > 0 && q.normal[0].size() >= maxBatchBytes
}

// moveToBatch moves requests from the front of queue to the batch, and returns their size. A large
// request never follows another request, which would have to wait for its transfer. Also, a script
// before it could write as many bytes again, and the two would exceed the log's entry size limit.
func (q *requestQueue) moveToBatch(queue *[]queuedRequest) (size int) {
	requests, n := *queue, 0
	for ; n < len(requests) && size < maxBatchBytes && (n == 0 || requests[n].size() < maxBatchBytes); n++ {
		request := &requests[n]
		if size += request.size(); request.kind.IsRead() {
			q.reads = append(q.reads, *request)
		} else {
			q.writes = append(q.writes, *request)
		}
	}
	remaining := copy(requests, requests[n:])
	clear(requests[remaining:])
	*queue = requests[:remaining]
	return size
}

// waitForBatch is the group-commit delay: it waits for the next requests of the replyCount callers
// that the last commit replied to. Otherwise the first of them would get a commit almost to itself,
// and the callers would then alternate in two groups, each waiting for the other's commit.
// arrivalCount is the number of requests that arrived during the commit.
//
// Waiting helps only if the callers send again soon, so it backs off exponentially after each
// timeout. The timeout is commitTime, or three times that if few requests arrived during the
// commit.
func (q *requestQueue) waitForBatch(replyCount, arrivalCount int, commitTime time.Duration) {
	expected, timeout := replyCount+arrivalCount, commitTime
	if arrivalCount <= replyCount/8 {
		timeout *= 3
	}
	timeout = min(timeout, maxBatchDelay)
	if q.skipCount > 0 {
		q.skipCount--
		return
	}
	if expected < 2 || commitTime == 0 {
		return
	}
	start := time.Now()
	q.notifyThreshold.Store(int64(expected))
	q.timer.Reset(timeout)
	for timedOut := false; !timedOut && q.getQueuedCount() < expected; {
		select {
		case <-q.ready:
		case <-q.timer.C:
			timedOut = true
		}
	}
	q.timer.Stop()
	q.notifyThreshold.Store(1)
	if time.Since(start) <= timeout {
		q.backoffExponent = max(q.backoffExponent-1, 0)
		return
	}
	q.backoffExponent = min(q.backoffExponent+1, maxBackoffExponent)
	q.skipCount = 1<<q.backoffExponent - 2
}
