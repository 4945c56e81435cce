package machine

import (
	"slices"
	"time"

	"github.com/tenon/tenon/internal/container/btree"
)

// A getWaitKey identifies a condition that requests wait for.
type waitKey struct {
	kind      waitKind
	name, key string
}

type waitKind uint8

const (
	waitLockGrant  waitKind = iota + 1 // a lock grant; the lock table queues these waiters
	waitLockHolder                     // a change of a lock's holder
	waitDueMessage                     // a due message in a queue
	waitPermits                        // permits for a key of a limiter
	waitCacheLoad                      // the end of a load of a cache's key
	waitExactLock                      // no hand-off of a lock is possible; from Version2
)

// A waitState is the error that an operation returns to be parked. There is no polling: when a change
// marks its getWaitKey ready, or the first waiter's retryAt passes, the parked operations are retried
// in FIFO order until one still has to wait.
type waitState struct {
	waitKey
	retryAt time.Duration // a future due time, or Never
	ticket  uint64        // assigned by park, except for lock waiters
}

func (*waitState) Error() string { return "the operation has to wait" }

func asWait(err error) *waitState {
	w, _ := err.(*waitState) //nolint:errorlint // A waitState is never wrapped.
	return w
}

// A slotRef identifies a slot of a session.
type slotRef struct {
	session *session
	index   uint32
}

func (p slotRef) getSlot() *slot { return &p.session.slots[p.index] }

// A waitTimer is the retry time of the first waiter of a getWaitKey.
type waitTimer struct {
	at     time.Duration
	ticket uint64
}

func (t waitTimer) isBefore(other waitTimer) bool {
	return t.at < other.at || t.at == other.at && t.ticket < other.ticket
}

// waiterIndex is derived from the slots that have a parked request.
type waiterIndex struct {
	parked          map[uint64]slotRef                      // by ticket
	lists           map[waitKey]btree.Map[uint64, struct{}] // of tickets
	timers          btree.Set[waitTimer]
	nextDeadline    time.Duration
	ready           []waitKey
	lockWaiterCount int // parked requests of kind waitLockGrant
}

func newWaiters() waiterIndex {
	return waiterIndex{
		parked: map[uint64]slotRef{}, lists: map[waitKey]btree.Map[uint64, struct{}]{},
		timers: btree.NewSet(0, waitTimer.isBefore), nextDeadline: Never,
	}
}

// getFirst returns the wait at the head of key's list, or nil.
func (ws *waiterIndex) getFirst(key waitKey) *waitState {
	if len(ws.lists) == 0 || ws.lists[key] == nil {
		return nil
	}
	ticket, _, _ := ws.lists[key].Min()
	return &ws.parked[ticket].getSlot().wait
}

func (ws *waiterIndex) add(p slotRef) {
	w := &p.getSlot().wait
	ws.parked[w.ticket] = p
	if w.kind == waitLockGrant {
		ws.lockWaiterCount++
		return
	}
	if ws.lists[w.waitKey] == nil {
		ws.lists[w.waitKey] = btree.NewMap[uint64, struct{}](0)
	}
	ws.lists[w.waitKey].Set(w.ticket, struct{}{})
	ws.setTimer(w, w.retryAt)
}

func (ws *waiterIndex) remove(w *waitState) {
	delete(ws.parked, w.ticket)
	if w.kind == waitLockGrant {
		ws.lockWaiterCount--
	} else if list := ws.lists[w.waitKey]; list != nil {
		if list.Delete(w.ticket); list.Len() == 0 {
			delete(ws.lists, w.waitKey)
		}
		ws.setTimer(w, Never)
	}
	*w = waitState{}
}

func (ws *waiterIndex) setTimer(w *waitState, at time.Duration) {
	if w.retryAt == Never && at == Never {
		return
	}
	ws.timers.Delete(waitTimer{w.retryAt, w.ticket})
	if w.retryAt = at; at != Never {
		ws.timers.Set(waitTimer{at, w.ticket})
	}
	ws.nextDeadline = Never
	if first, ok := ws.timers.Min(); ok {
		ws.nextDeadline = first.at
	}
}

// markReady schedules a retry of a getWaitKey's waiters after the current operation or transaction. It
// takes the fields separately, so that no getWaitKey is built while there are no waiters.
func (ws *waiterIndex) markReady(kind waitKind, name, key string) {
	if len(ws.lists) > 0 && ws.lists[waitKey{kind, name, key}] != nil {
		ws.ready = append(ws.ready, waitKey{kind, name, key})
	}
}

// markAllReady marks every getWaitKey of that kind ready, in the ticket order of their first waiters.
func (ws *waiterIndex) markAllReady(kind waitKind) {
	var tickets []uint64
	for key := range ws.lists {
		if key.kind == kind {
			tickets = append(tickets, ws.getFirst(key).ticket)
		}
	}
	slices.Sort(tickets)
	for _, ticket := range tickets {
		ws.ready = append(ws.ready, ws.parked[ticket].getSlot().wait.waitKey)
	}
}

func (m *Machine) park(p slotRef, w waitState) {
	if w.ticket == 0 {
		w.ticket = m.nextID()
	}
	if m.waiters.getFirst(w.waitKey) != nil {
		w.retryAt = Never
	}
	p.getSlot().wait = w
	m.waiters.add(p)
}

// unpark removes sl's parked request, if any, without sending a result.
func (m *Machine) unpark(sl *slot) {
	if sl.wait.ticket == 0 {
		return
	}
	w := sl.wait
	m.waiters.remove(&sl.wait)
	if w.kind == waitLockGrant {
		m.locks.CancelWaiter(m.now.Lease, w.name, w.ticket)
	}
	m.waiters.markReady(w.kind, w.name, w.key)
}

// completeRequest stores and pushes the result of a parked request. An engine that misses the push
// gets the stored result by resending the request.
func (m *Machine) completeRequest(p slotRef, result []byte) {
	sl := p.getSlot()
	m.storeResult(sl, result)
	m.pushes = append(m.pushes, Push{p.session.id, Reply{Slot: p.index, Seq: sl.seq, Body: result}})
}

// WakeReadyWaiters finishes a direct call: it retries the waiters that the call marked ready, and
// evicts cache entries if the state exceeds the memory limit. Timers are left to [Machine.Advance].
func (m *Machine) WakeReadyWaiters() {
	if len(m.waiters.ready) > 0 || m.needsEviction() {
		m.finishOperation()
	}
}

// finishOperation serves waiters and evicts cache entries. Waiters may grow the state, and evicting
// a load wakes its waiters, so the two alternate until no getWaitKey is ready.
func (m *Machine) finishOperation() {
	for {
		m.serveWaiters()
		if m.evictCacheEntries(); len(m.waiters.ready) == 0 {
			return
		}
	}
}

// serveWaiters retries the waiters of each getWaitKey that is ready or whose timer has expired.
func (m *Machine) serveWaiters() {
	ws := &m.waiters
	for i := 0; i < len(ws.ready) || ws.nextDeadline <= m.now.Due; i++ {
		if i == len(ws.ready) {
			due, _ := ws.timers.Min()
			ws.ready = append(ws.ready, ws.parked[due.ticket].getSlot().wait.waitKey)
		}
		for m.retryFirstWaiter(ws.ready[i]) {
			continue
		}
	}
	ws.ready = ws.ready[:0]
}

// retryFirstWaiter reruns the first waiter of key, and reports whether it completed.
func (m *Machine) retryFirstWaiter(key waitKey) bool {
	w := m.waiters.getFirst(key)
	if w == nil {
		return false
	}
	p := m.waiters.parked[w.ticket]
	m.callContext = callContext{session: p.session.id, slot: p.getSlot(), isWakeup: true}
	call, err := operations.decode(&m.coder, p.getSlot().op)
	if err == nil {
		err = call.run(m, m.now)
	}
	if next := asWait(err); next != nil {
		m.waiters.setTimer(w, next.retryAt)
		return false
	}
	m.waiters.remove(w)
	m.completeRequest(p, encodeResult(&m.coder, call, err))
	return true
}
