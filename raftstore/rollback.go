package raftstore

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
)

// checkCommittedPrefix stops the node if request, from a current leader, contradicts an
// entry that the node knows to be committed. That leader was elected by members that
// had lost entries. Raft would truncate the log and keep the machine's state, and the
// replicas would diverge. The data directory may have the only copy of those entries.
func (n *Node) checkCommittedPrefix(request *raft.AppendEntriesRequest) error {
	committed := max(n.storage.AsyncAppend.ClampToSynced(n.raft.CommitIndex()), n.fsm.GetAppliedIndex())
	// By log matching, the last committed entry that the request describes decides.
	index, term := min(committed, request.PrevLogEntry+uint64(len(request.Entries))), request.PrevLogTerm
	if index == 0 || index < request.PrevLogEntry || request.Term < n.raft.CurrentTerm() {
		return nil
	}
	if index > request.PrevLogEntry {
		term = request.Entries[index-request.PrevLogEntry-1].Term
	}
	var stored raft.Log
	if n.storage.Logs.GetLog(index, &stored) != nil || stored.Term == 0 || stored.Term == term { // compacted, or equal
		return nil
	}
	err := n.identity.MarkSuperseded(fmt.Sprintf("leader %s contradicts committed entry %d: it has term %d, not %d",
		cluster.ServerName(request.ID).ID(), index, term, stored.Term))
	n.fail(err)
	return err
}
