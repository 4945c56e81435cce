package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/internal/wire"
)

// Two builds that differed in these bytes would complete the handshake, and then misparse each
// other's messages.
func TestRequestsAndRepliesKeepTheirEncoding(t *testing.T) {
	const failureMessage = "a new encoding needs a new protocol version in the handshake"

	requests := []Request{{Session: 5, Slot: 1, Seq: 20, Op: []byte("a")}, {Session: 5, Slot: 2, Seq: 21, Op: []byte("b")}}
	assert.Equal(t,
		[]byte{2, 10, 1, 40, 1, 'a', 0, 2, 2, 1, 'b'},
		wire.Marshal(func(c *wire.Codec) { RequestList(c, &requests, len(requests)) }), failureMessage)

	replies := []Reply{
		{Kind: ReplyResult, Slot: 1, Seq: 20, Body: []byte("a")},
		{Kind: ReplyEvent, Slot: 7, Seq: 21, Event: &Event{Name: "n", Field: "f", Value: "v", Change: 1, Type: 2}},
	}
	assert.Equal(t,
		[]byte{2, 0, 1, 20, 1, 'a', 3, 7, 21, 1, 'n', 1, 'f', 1, 'v', 1, 2},
		wire.Marshal(func(c *wire.Codec) { ReplyList(c, &replies, len(replies)) }), failureMessage)
}
