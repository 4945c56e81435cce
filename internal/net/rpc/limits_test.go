package rpc

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/testutil/testlimits"
)

func TestLimitsOfUnreadReplies(t *testing.T) {
	probes := map[string]machine.Reply{
		"Unread replies of one engine, for a large result": {Body: make([]byte, MaxSmallResult+1)},
		"Unread replies of one engine, for an event":       {Kind: machine.ReplyEvent, Event: new(machine.Event)},
		"Unread replies of one engine":                     {Kind: machine.ReplyEventCount},
	}
	testlimits.ForEach(t, "../../..", "Connection", probes, func(limitName string, limit testlimits.Limit, reply machine.Reply) {
		deliverWithBacklog := func(unread int64) []machine.Reply {
			s := NewServer()
			s.replyQueue.Add(int(unread))
			s.Deliver([]machine.Reply{reply})
			return s.replyQueue.queue
		}
		assert.Contains(t, deliverWithBacklog(limit.LastAllowed), reply, limitName)
		assert.NotContains(t, deliverWithBacklog(limit.FirstRejected), reply, limitName)
	})
}
