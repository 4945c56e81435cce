package leader

import (
	"context"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/raft/raftconfig"
)

// A readIndexQuorum confirms leadership with a round of heartbeats, as in Raft's ReadIndex
// protocol, so that linearizable reads need no log entry. VerifyLeader of hashicorp/raft is unsafe
// for this: it counts responses to heartbeats that were sent before the read arrived, and responses
// from non-voters.
type readIndexQuorum struct {
	*Prober // of the other voters
}

func startReadIndexQuorum(ctx context.Context, config *Config) *readIndexQuorum {
	return &readIndexQuorum{StartProber(ctx, config.ListOtherVoters(), config.IsFollowing, config.StartWorker)}
}

func (q *readIndexQuorum) isSoleVoter() bool { return len(q.servers) == 0 }

// getRequiredAcks returns how many other voters form a majority with this node.
func (q *readIndexQuorum) getRequiredAcks() int { return raftconfig.GetRequiredAcks(len(q.servers)) }

// confirmLeadership waits until a quorum has acknowledged a heartbeat sent after the call began.
// Without a quorum the node soon steps down, which cancels ctx, and the result is false.
func (q *readIndexQuorum) confirmLeadership(ctx context.Context) bool {
	isMajority := func(responders []cluster.Server) bool { return len(responders) >= q.getRequiredAcks() }
	for !isMajority(q.Probe(ctx, isMajority)) && ctx.Err() == nil {
		continue // the senders delay their retries
	}
	return ctx.Err() == nil
}
