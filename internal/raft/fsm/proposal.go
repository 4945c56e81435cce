package fsm

import (
	"time"

	"github.com/tenon/tenon/internal/machine"
)

// A Proposal is an entry that the leader has submitted to Raft, with its results.
type Proposal struct {
	Entry   *machine.Entry
	Data    []byte                                 // the encoding of entry
	OnReply func(request int, reply machine.Reply) // called for each reply while entry is applied
	Applied chan struct{}

	Pushes []machine.Push
}

// SetProposal registers p as the entry in flight, so that applying it produces its replies.
func (f *FSM) SetProposal(p *Proposal) { f.proposal.Store(p) }

// HasUndeliveredPushes reports whether the last proposal has pushes that the leader has yet to deliver.
func (f *FSM) HasUndeliveredPushes() bool { return f.hasUndeliveredPushes.Load() }

// MarkPushesDelivered records that the leader has delivered the pushes of the last proposal.
func (f *FSM) MarkPushesDelivered() { f.hasUndeliveredPushes.Store(false) }

// ApplyDirectly is Apply for a proposal that bypasses the log.
func (f *FSM) ApplyDirectly(p *Proposal) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recordApplied(f.appliedIndex.Load()+1, f.applyEntry(p.Entry, p, time.Now()))
}

// RecordDirectApply counts changes that the caller made to [FSM.Machine] as one entry, and returns
// their pushes. The caller must hold the write lock.
func (f *FSM) RecordDirectApply() []machine.Push {
	f.receivedAt = time.Time{} // it referred to an earlier timestamp
	f.recordApplied(f.appliedIndex.Load()+1, nil)
	pushes := f.machine.DrainPushes()
	f.eventHistory.add(pushes)
	return pushes
}
