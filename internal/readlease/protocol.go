package readlease

import (
	"math"
	"time"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/wire"
)

// A request goes from an engine to the leader. It has no result, and is never resent: losing one
// delays a write or a lease, but is safe.
type request struct {
	kind     requestKind
	ackedSeq uint64        // the last message that the engine has processed
	sendTime time.Duration // on the engine's clock

	scope       machine.Scope // to acquire or release
	cacheSize   int           // see [machine.Machine.ReadForLease]
	lookupCount int           // in a filter or guard scope, since its last grant
}

type requestKind uint8

const (
	requestAck     requestKind = iota
	requestRenewal             // of the lease
	requestGrant               // of a copy of scope
	requestRelease             // the engine has dropped its copy of scope
	requestClose               // the engine uses no copy from now on
)

func (r *request) fields(c *wire.Codec) {
	code := machine.ReadLeaseCode
	wire.Uint(c, &code)
	wire.Uint(c, &r.kind)
	wire.Uint(c, &r.ackedSeq)
	wire.Int(c, &r.sendTime)
	r.scope.Fields(c)
	wire.Int(c, &r.cacheSize)
	wire.Int(c, &r.lookupCount)
}

// encode returns r in a slot that no call uses, so that the engine ignores the error with which a
// leader of format 1 replies.
func (r *request) encode() machine.Request {
	return machine.Request{Slot: math.MaxUint32, Op: wire.Marshal(r.fields)}
}

// IsRequest reports whether r is for [Holder.HandleRequest].
func IsRequest(r *machine.Request) bool {
	return len(r.Op) > 0 && machine.Code(r.Op[0]) == machine.ReadLeaseCode
}

// A message goes from the leader to an engine, as the body of a [machine.ReplyReadLease].
type message struct {
	kind   messageKind
	scope  machine.Scope
	expiry time.Duration // of the lease or of value, on the engine's clock
	value  machine.StringResult

	hashes      []bloom.Hash // keys that are announced, or that were added
	unaddedKeys []bloom.Hash // announced keys that were not added
}

type messageKind uint8

const (
	messageRenewal      messageKind = iota
	messageValue                    // grants value
	messageFilterChunk              // value is a part of the next filter's encoding
	messageFilter                   // grants the filter of the preceding chunks
	messageRevoke                   // the copy of scope
	messageRevokeAll                // every copy
	messageAnnouncement             // hashes may be added to the filter from now on
	messageAdditions                // the outcome for announced keys
)

func (m *message) fields(c *wire.Codec) {
	wire.Uint(c, &m.kind)
	m.scope.Fields(c)
	wire.Int(c, &m.expiry)
	wire.Bool(c, &m.value.Found)
	wire.String(c, &m.value.Value)
	hashFields := func(h *bloom.Hash, c *wire.Codec) { wire.Fixed(c, h) }
	wire.List(c, &m.hashes, maxAnnouncedKeys, hashFields)
	wire.List(c, &m.unaddedKeys, maxAnnouncedKeys, hashFields)
}
