package machine

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/internal/validate"
)

func FuzzHeaders(f *testing.F) {
	f.Add(Headers{"trace": "abc", "": ""}.encodeWith(RetryHistory{"boom", 2}))
	f.Fuzz(func(t *testing.T, encoded string) {
		if headers, history, err := DecodeHeaders(encoded); err == nil {
			actualHeaders, actualHistory, err := DecodeHeaders(headers.encodeWith(history))
			require.NoError(t, err)
			require.Equal(t, headers, actualHeaders)
			require.Equal(t, history, actualHistory)
		}
	})
}

// takeAndUpdate takes message "a" from queue "q", applies update to the delivery, and returns the
// stored message.
func takeAndUpdate(h *testHarness, session uint64, update UpdateDelivery) delay.Message {
	update.Queue, update.Receipt, update.MustSucceed = "q", mustApply(h, session, OpTake, newTake(1)).List[0].Serial, true
	mustApply(h, session, OpUpdateDelivery, update)
	message, _ := h.queues.get("q").Lookup("a")
	return message
}

func TestRetryHistoryAndUncountedAttemptsNeedVersion2(t *testing.T) {
	for version, expected := range map[uint32]struct {
		headers  Headers
		attempts uint32
	}{
		Version1: {Headers{"trace": "1"}, 4},
		Version2: {Headers{"trace": "1", "tenon-last-error": "boom", "tenon-deferrals": "1"}, 2},
	} {
		h := newHarnessAtVersion(t, 1<<20, version)
		s, offer := h.openSession(time.Hour), newOffer("a", 0)
		offer.Header = Headers{"trace": "1"}.Encode()
		mustApply(h, s, OpOffer, offer)
		takeAndUpdate(h, s, UpdateDelivery{Action: Retry, Reason: "boom"})
		h = h.cloneViaSnapshot()
		message := takeAndUpdate(h, s, UpdateDelivery{Action: Retry})
		require.Equal(t, expected.headers.Encode(), message.Header)
		require.Empty(t, message.Reason, "older engines treat a message with a Reason as a dead letter")

		mustApply(h, s, OpTake, newTake(1))
		for range 2 { // the second finds no delivery to subtract
			mustApply(h, s, OpReschedule, Reschedule{MessageID: offer.MessageID})
		}
		message = takeAndUpdate(h, s, UpdateDelivery{Action: Bury, Reason: "crashed", Delay: NotAttempted})
		require.Equal(t, expected.attempts, message.Attempts)
		require.Equal(t, offer.Header, message.Header)
	}
}

func TestRetryOmitsALastErrorThatDoesNotFit(t *testing.T) {
	for name, c := range map[string]struct {
		header    string
		maxMemory int64
	}{
		"header limit":       {Headers{"padding": strings.Repeat("x", validate.MaxHeader-100)}.Encode(), 1 << 20},
		"full header":        {Headers{"padding": strings.Repeat("x", validate.MaxHeader-12)}.Encode(), 1 << 20},
		"memory limit":       {"", validate.MaxName / 2},
		"undecodable header": {"\xff", 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, c.maxMemory)
			s, offer := h.openSession(time.Hour), newOffer("a", 0)
			offer.Header = c.header
			mustApply(h, s, OpOffer, offer)
			takeAndUpdate(h, s, UpdateDelivery{Action: Retry, Reason: "outdated"})
			require.Equal(t, c.header, takeAndUpdate(h, s, UpdateDelivery{Action: Retry, Reason: strings.Repeat("x", validate.MaxName)}).Header)
			takeAndUpdate(h, s, UpdateDelivery{Action: Retry})
			require.Equal(t, h.getUsedBytes(), h.cloneViaSnapshot().getUsedBytes())
		})
	}
}
