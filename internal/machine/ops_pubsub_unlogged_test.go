package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

func TestPublishIsUnloggedOnlyIfNewAndForOwnSession(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	publisher, other := h.openSession(time.Minute), h.openSession(time.Minute)
	subscribe := Subscribe{Stream: 1, Kind: Channel, Name: "c"}
	mustApply(h, publisher, OpSubscribe, subscribe)
	publish := OpPublish.Bind(Publish{"c", "news"})

	request := h.newRequest(publisher, 1, publish)
	require.Len(t, h.PublishUnlogged(&request, publish, new(OperationCounters)), 2, "expected one event and the result")
	h.send(request)
	require.Nil(t, h.PublishUnlogged(&request, publish, new(OperationCounters)), "a resend of a logged request must not bypass the log")

	mustApply(h, other, OpSubscribe, subscribe)
	request = h.newRequest(publisher, 1, publish)
	require.Nil(t, h.PublishUnlogged(&request, publish, new(OperationCounters)))
}
