package storage

import (
	"math"
	"sync/atomic"
)

// An AsyncAppend lets a leader fsync an entry in parallel with its followers, where hashicorp/raft
// would finish the local write first (section 10.2.1 of Ongaro's thesis).
//
// Raft then counts the leader's copy before it is durable, so its commit index can be too high.
// Everything that acts on that index therefore waits for the fsync: the leader's own apply, and the
// commit index that is sent to followers. A leader that steps down also waits, before it can
// acknowledge its log to another leader.
type AsyncAppend struct {
	isLeader       atomic.Bool
	hasOtherVoters atomic.Bool
	inflight       atomic.Pointer[backgroundWrite]
}

type backgroundWrite struct {
	index uint64
	done  chan struct{}
	err   error // set before done is closed
}

// SetLeader records the node's role and waits for the write in flight. Raft's main loop calls it on
// every role change.
func (a *AsyncAppend) SetLeader(isLeader bool) error {
	a.isLeader.Store(isLeader)
	return a.WaitForSync(math.MaxUint64)
}

// SetHasOtherVoters enables asynchronous appends, which gain nothing on a sole voter.
func (a *AsyncAppend) SetHasOtherVoters(hasOtherVoters bool) { a.hasOtherVoters.Store(hasOtherVoters) }

// startWrite writes the entry at index in the background. The previous entry must be durable.
func (a *AsyncAppend) startWrite(index uint64, write func() error) {
	w := &backgroundWrite{index: index, done: make(chan struct{})}
	a.inflight.Store(w)
	go func() {
		if w.err = write(); w.err == nil {
			a.inflight.CompareAndSwap(w, nil)
		}
		close(w.done)
	}()
}

// WaitForSync waits until the log is durable up to index.
func (a *AsyncAppend) WaitForSync(index uint64) error {
	w := a.inflight.Load()
	if w == nil || index < w.index {
		return nil
	}
	<-w.done
	return w.err
}

// ClampToSynced returns the highest durable log index that is at most index.
func (a *AsyncAppend) ClampToSynced(index uint64) uint64 {
	if w := a.inflight.Load(); w != nil {
		return min(index, w.index-1)
	}
	return index
}
