package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// followerThrottleDelay is how long replication pauses to a follower that a commit did not need. It
// is also the most that a commit is delayed when another follower stalls.
const followerThrottleDelay = 10 * time.Millisecond

// A followerThrottle keeps the followers beyond the quorum slightly behind. They then receive many
// entries with one RPC and one fsync, which on a busy leader or a shared disk leaves more capacity
// for the commits that callers wait for.
type followerThrottle struct {
	requiredAcks atomic.Int64 // follower acknowledgments needed for a commit

	mu           sync.Mutex
	term         uint64
	ackedIndexes map[raft.ServerID]uint64
}

// recordAck records that follower id has replicated up to index. It reports whether enough other
// followers did so first to commit index without it.
func (t *followerThrottle) recordAck(id raft.ServerID, term, index uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.term != term {
		t.term, t.ackedIndexes = term, map[raft.ServerID]uint64{}
	}
	aheadCount := 0
	for other, acked := range t.ackedIndexes {
		if other != id && acked >= index {
			aheadCount++
		}
	}
	t.ackedIndexes[id] = index
	return aheadCount > 0 && aheadCount >= int(t.requiredAcks.Load())
}

// SetRequiredAcks sets how many followers must acknowledge an entry to commit it.
func (t *Transport) SetRequiredAcks(count int) { t.followerThrottle.requiredAcks.Store(int64(count)) }
