package machine

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

// sumStoredBytes returns the accounted size of the slots' results, and checks that it equals
// resultBytes.
func (h *testHarness) sumStoredBytes() (bytes int64) {
	h.t.Helper()
	for _, s := range h.sessions {
		for _, sl := range s.slots {
			bytes += getAccountedBytes(sl.result)
		}
	}
	require.Equal(h.t, bytes, h.resultBytes)
	return bytes
}

func TestStoredResultsStayWithinTheirBudget(t *testing.T) {
	h := newHarness(t, 2<<20)
	heavySession, lightSession, large := h.openSession(time.Hour), h.openSession(time.Hour), Key{Name: "large"}
	mustApply(h, lightSession, OpSet, Set{Key: large, Value: strings.Repeat("x", 1<<20)})
	newIncrement := func(session uint64, slot uint32) Request {
		return h.newRequest(session, slot, OpCommit.Bind(Commit{Steps: []Call{OpAdd.Bind(Add{Name: "n", Amount: 1}), OpGet.Bind(large)}}))
	}
	earliest := newIncrement(lightSession, 0)
	h.send(earliest)
	var requests []Request
	for slot := range uint32(30) {
		requests = append(requests, newIncrement(heavySession, slot))
		h.send(requests[slot])
	}

	replica := h.cloneViaSnapshot()
	for slot := uint32(30); slot < 33; slot++ {
		requests = append(requests, newIncrement(heavySession, slot))
		require.Greater(t, len(h.send(requests[slot])), 1<<20)
		replica.send(requests[slot])
		require.LessOrEqual(t, h.sumStoredBytes(), h.getResultBudget())
	}
	for _, h := range []*testHarness{h, replica} {
		for i, request := range requests {
			require.Equal(t, i >= 9, len(h.send(request)) > 1<<20, "the oldest results must be evicted first: request %d", i)
		}
		require.ErrorIs(t, getResultError(h.send(requests[0])), validate.ErrResultEvicted)
		require.Greater(t, len(h.send(earliest)), 1<<20, "another session lost its result")
		require.Equal(t, "34", mustApply(h, 0, OpGet, Key{Name: "n"}).Value, "a request ran again")
	}

	mustApply(h, 0, OpCloseSession, CloseSession{heavySession})
	mustApply(h, 0, OpKeepAlive, KeepAlive{lightSession, []ResultAck{{0, earliest.Seq}}})
	require.Zero(t, h.sumStoredBytes())
}

func TestDeliveriesToWaitersCountAsStoredResults(t *testing.T) {
	h := newHarness(t, 2<<20)
	s, take, offer := h.openSession(time.Hour), newTake(1), newOffer("a", 0)
	for slot := range uint32(40) {
		h.startWaiting(s, 1+slot, OpTake.Bind(take))
	}
	offer.Payload = strings.Repeat("x", 1<<20)
	mustApply(h, s, OpOffer, offer)
	for range 40 {
		require.Greater(t, len(h.DrainPushes()[0].Body), 1<<20)
		require.LessOrEqual(t, h.sumStoredBytes(), h.getResultBudget())
		h.advanceTime(take.Visibility)
	}
}
