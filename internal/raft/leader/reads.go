package leader

import (
	"slices"
	"time"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
)

const (
	// maxCopiedBytes limits the bytes of large results that one round of reads copies.
	maxCopiedBytes = 32 << 20
	// maxScanTime ends a round of scans whose cost was underestimated.
	maxScanTime = 20 * time.Millisecond
)

// A queuedScan is a read for which leadership is confirmed, so it may run on any later state.
type queuedScan struct {
	queuedRequest
	now clock.Timestamp
}

// A readBudget is what one round of reads has used. The leader commits a batch between
// two rounds, so a renewal waits for one round however many reads there are.
type readBudget struct {
	copiedBytes, scanCost int
	scanTime              time.Duration
}

func (b *readBudget) allowsScan() bool {
	return b.scanCost < machine.BatchScanCost && b.scanTime < maxScanTime
}

// needsBatch reports whether any of reads depends on a deadline that must be logged first.
func (l *Loop) needsBatch(now clock.Timestamp, reads []queuedRequest) bool {
	l.fsm.RLock()
	defer l.fsm.RUnlock()
	return slices.ContainsFunc(reads, func(read queuedRequest) bool { return l.fsm.Machine().NeedsBatch(now, read.call) })
}

// serveReads serves the reads of a batch after leadership is confirmed, which completes the batch.
// Scans that are large or over the budget go to l.scans instead.
func (l *Loop) serveReads(now clock.Timestamp, reads []queuedRequest) {
	var budget readBudget
	for i := range reads {
		read := &reads[i]
		if !read.hasScan {
			l.serveRead(now, read, &budget)
		} else if !budget.allowsScan() || !l.tryScan(now, read, &budget, true) {
			l.scans = append(l.scans, queuedScan{*read, now})
			l.queue.Add(read.size()) // so that backpressure bounds the queue
		}
	}
	l.replies.flush()
	l.config.Metrics.Latency.ObserveSince(l.queue.batchArrival, l.queue.getBatchSize())
}

// serveQueuedScans serves one round of l.scans, in order.
func (l *Loop) serveQueuedScans() {
	var budget readBudget
	for len(l.scans) > 0 && budget.allowsScan() {
		scan := l.scans[0]
		l.scans[0], l.scans = queuedScan{}, l.scans[1:]
		l.queue.Add(-scan.size())
		if !l.conns.isClosed(scan.conn) {
			l.tryScan(scan.now, &scan.queuedRequest, &budget, false)
		}
	}
	l.replies.flush()
}

// tryScan serves a read that has a scan. It returns false instead if onlySmall is set and the scan
// is large.
func (l *Loop) tryScan(now clock.Timestamp, read *queuedRequest, budget *readBudget, onlySmall bool) bool {
	start := time.Now()
	defer func() { budget.scanTime += time.Since(start) }()
	limit := machine.BatchScanCost
	if onlySmall {
		limit = machine.SmallScanCost
	}
	cost := l.estimateScanCost(now, read.call, limit)
	if onlySmall && cost > limit {
		return false
	}
	budget.scanCost += cost
	l.serveRead(now, read, budget)
	return true
}

func (l *Loop) serveRead(now clock.Timestamp, read *queuedRequest, budget *readBudget) {
	l.fsm.RLock()
	result := read.conn.executeRead(l.fsm.Machine(), now, read.call, budget.copiedBytes >= maxCopiedBytes)
	l.fsm.RUnlock()
	budget.copiedBytes += len(result)
	l.replies.add(read.conn, l.newUnloggedReply(&read.Request, read.call, result))
}

func (l *Loop) estimateScanCost(now clock.Timestamp, call machine.Call, limit int) int {
	l.fsm.RLock()
	defer l.fsm.RUnlock()
	return l.fsm.Machine().EstimateScanCost(now, call, limit)
}

// limitLoggedScans returns writes without the pipelines whose scans exceed the budget of one entry,
// and requeues those. Scripts have their own budget.
func (l *Loop) limitLoggedScans(now clock.Timestamp, writes []queuedRequest) []queuedRequest {
	keptCount, cost := 0, 0
	for i := range writes {
		if write := &writes[i]; write.hasScan && !write.hasScript {
			if cost >= machine.BatchScanCost {
				l.queue.enqueue(writes[i : i+1])
				continue
			}
			cost += l.estimateScanCost(now, write.call, machine.BatchScanCost)
		}
		if keptCount != i {
			writes[keptCount] = writes[i]
		}
		keptCount++
	}
	return writes[:keptCount]
}
