package machine

import (
	"context"
	"errors"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/striped"
	"github.com/tenon/tenon/internal/wire"
)

// ErrRolledBack means that the cluster has lost committed entries, possibly including the engine's
// leases. The engine abandons its session and reconnects.
var ErrRolledBack = errors.New("the cluster was rolled back")

// A Backend connects an engine to a local or remote state machine.
type Backend interface {
	// Connect blocks until it reaches the leader. It fails only when ctx ends, with a permanent
	// error, or with [ErrRolledBack]. The connection passes replies to receive from any goroutine,
	// even from inside Send. receive must not block, and must copy the slice or an event to retain
	// it.
	Connect(ctx context.Context, receive func([]Reply)) (Conn, error)
}

// A LocalReplica is a machine in the engine's own process. A Backend that implements it lets reads
// skip encoding.
type LocalReplica interface {
	// RLockState read-locks the machine and returns it with the timestamp to read at, or returns
	// nil if the read must go to the leader. The read is linearizable unless allowStale is set.
	RLockState(allowStale bool) (*Machine, clock.Timestamp, ReadLock)
	// RUnlockState must promptly follow each RLockState that returned a machine.
	RUnlockState(ReadLock)
	// Counters returns the counters for local reads, or nil.
	Counters() *OperationCounters
}

// A ReadLock records how a LocalReplica registered a reader, for RUnlockState.
type ReadLock struct {
	Stripe striped.Stripe
	Shared bool // with other readers
}

// A Conn carries requests to one leader. It is safe for concurrent use.
type Conn interface {
	// Send queues requests. It neither blocks nor retains the slice. Each request gets a reply
	// unless the connection ends first, in which case its outcome is unknown.
	Send([]Request)
	// Done is closed when the connection has ended.
	Done() <-chan struct{}
	// Close ends the connection and waits for its goroutines.
	Close()
}

// A Request is one encoded call. An engine keeps its in-flight calls in numbered slots, and the
// machine stores the last Seq and result of each slot of a session. That deduplicates a resent
// request, and reusing a slot acknowledges its previous result.
type Request struct {
	Session uint64 // 0 for a read or an idempotent write
	Slot    uint32
	Seq     uint64 // increases with each request of an engine
	Op      []byte // the code and the arguments

	// ValidatedCall is the call that Op encodes, if it originated in this process and has passed its
	// check. It belongs to the caller, and must not be run.
	ValidatedCall Call
}

// RequestList encodes or decodes at most limit requests. Adjacent requests mostly have the same
// Session and consecutive Seq values, so delta encoding takes one byte for each.
func RequestList(c *wire.Codec, list *[]Request, limit int) {
	var session, seq uint64
	wire.List(c, list, limit, func(r *Request, c *wire.Codec) {
		wire.Delta(c, &r.Session, &session)
		wire.Uint(c, &r.Slot)
		wire.Delta(c, &r.Seq, &seq)
		wire.String(c, &r.Op)
	})
}

// A ReplyKind is the type of a Reply.
type ReplyKind uint8

// The kinds of reply.
const (
	// ReplyResult carries the result of the request with its Slot and Seq.
	ReplyResult ReplyKind = iota
	// ReplyRetry asks the engine to resend that request, which gets no result otherwise.
	ReplyRetry
	// ReplyKeepAliveNow asks for an immediate keep-alive, whose result lists revoked leases.
	ReplyKeepAliveNow
	// ReplyEvent carries event number Seq of the subscription whose stream is Slot. Seq is 0 for an
	// unnumbered event; see [Machine.PublishUnlogged].
	ReplyEvent
	// ReplyEventCount says that Seq events of that subscription have been sent.
	ReplyEventCount
	// ReplyCommitIndex says that the log is committed up to index Seq. The RPC layer sends it.
	ReplyCommitIndex
	// ReplyReadLease carries message number Seq of package readlease.
	ReplyReadLease
	// ReplyLockGranted says that the reserved claim whose token is Seq now holds its lock. It may be
	// lost, because OpAwaitGrant has the same effect later.
	ReplyLockGranted
)

// A Reply is a message from the machine to an engine. Body is immutable, but Event may be reused;
// see [Backend].
type Reply struct {
	Kind  ReplyKind
	Slot  uint32
	Seq   uint64
	Body  []byte
	Event *Event // set if Kind is ReplyEvent
}

// ReplyList encodes or decodes at most limit replies.
func ReplyList(c *wire.Codec, list *[]Reply, limit int) { wire.List(c, list, limit, (*Reply).fields) }

func (r *Reply) fields(c *wire.Codec) {
	wire.Uint(c, &r.Kind)
	wire.Uint(c, &r.Slot)
	wire.Uint(c, &r.Seq)
	if r.Kind != ReplyEvent {
		wire.String(c, &r.Body)
		return
	}
	if c.Decoding() {
		r.Event = new(Event)
	}
	r.Event.fields(c)
}

// Bytes returns the reply's approximate size in memory.
func (r *Reply) Bytes() int {
	if r.Kind == ReplyEvent {
		return r.Event.Bytes()
	}
	return 32 + len(r.Body)
}

// NewReply returns the reply that carries the request's result.
func (r *Request) NewReply(result []byte) Reply { return Reply{Slot: r.Slot, Seq: r.Seq, Body: result} }

// A Push is a reply that is routed by session, to whichever connection the session uses.
type Push struct {
	Session uint64
	Reply
}
