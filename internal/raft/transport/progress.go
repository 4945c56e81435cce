package transport

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tenon/tenon/internal/cluster"
)

// A progressTracker records the leader's last contact with each follower and that follower's match
// index, which hashicorp/raft does not expose. It is safe for concurrent use.
type progressTracker struct {
	mu     sync.Mutex
	term   uint64
	byName map[cluster.ServerName]FollowerProgress
}

// FollowerProgress is the leader's record of one follower.
type FollowerProgress struct {
	lastSuccess  time.Time // of the last RPC; zero if that RPC failed
	LastResponse time.Time
	MatchIndex   uint64 // the highest index known to be replicated
}

// recordResult records the outcome of an RPC to server id. MatchIndex is 0 if the RPC verified no
// log entry.
func (t *progressTracker) recordResult(id raft.ServerID, term uint64, responded bool, matchIndex uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term < t.term {
		return
	}
	if term > t.term || t.byName == nil {
		t.term, t.byName = term, map[cluster.ServerName]FollowerProgress{}
	}
	next := t.byName[cluster.ServerName(id)]
	next.lastSuccess, next.MatchIndex = time.Time{}, max(matchIndex, next.MatchIndex)
	if responded {
		next.lastSuccess = time.Now()
		next.LastResponse = next.lastSuccess
	}
	t.byName[cluster.ServerName(id)] = next
}

func (t *progressTracker) getProgress(name cluster.ServerName, term uint64) FollowerProgress {
	t.mu.Lock()
	defer t.mu.Unlock()
	if term != t.term {
		return FollowerProgress{}
	}
	return t.byName[name]
}

// GetProgress returns what this node has recorded about follower name as the leader of term.
func (t *Transport) GetProgress(name cluster.ServerName, term uint64) FollowerProgress {
	return t.progress.getProgress(name, term)
}

// IsReachable reports whether the last RPC to follower name in term succeeded, within the election
// timeout.
func (t *Transport) IsReachable(name cluster.ServerName, term uint64) bool {
	return time.Since(t.GetProgress(name, term).lastSuccess) < t.timeouts.GetElectionTimeout()
}
