package leader

import (
	"time"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/fsm"
	"github.com/tenon/tenon/internal/raft/histogram"
	"github.com/tenon/tenon/internal/raft/transport"
	"github.com/tenon/tenon/internal/readlease"
	"github.com/tenon/tenon/internal/striped"
)

// Config connects a [Loop] to its node.
type Config struct {
	Term        uint64
	FSM         *fsm.FSM
	Metrics     *Metrics
	InMemory    bool   // apply entries directly, without Propose
	MaxMemory   int64  // the limit that the term-start entry sets
	Version     uint32 // the machine version that the term-start entry requests
	QuorumReads bool   // use no read leases

	// Propose submits an encoded entry to Raft, and does not wait for its commit.
	Propose func(data []byte)
	// NextSerial returns a number that no earlier entry of this process has used.
	NextSerial func() uint64
	// GetInterpreter returns nil unless the node runs scripts.
	GetInterpreter     func() *machine.Interpreter
	GetElectionTimeout func() time.Duration

	// ListOtherVoters is called once, after the term-start entry is committed.
	ListOtherVoters func() []cluster.Server
	// IsFollowing sends one heartbeat, and reports whether server accepts it for Term.
	IsFollowing func(server cluster.Server) bool
	// StartLease is [transport.Transport.StartLease] for Term.
	StartLease func(otherVoters []cluster.Server, readClock func() time.Duration) *transport.LeaderLease
	// StartWorker runs work in a goroutine that the node waits for when it stops.
	StartWorker func(work func())
}

// Metrics holds the counters and histograms that all of a node's loops update.
type Metrics struct {
	machine.OperationCounters
	Latency   histogram.Recorder // microseconds that calls spend in the leader
	BatchSize histogram.Recorder // writes per entry

	LeaderLeaseReads striped.Counter
	EngineLeases     readlease.Metrics
}
