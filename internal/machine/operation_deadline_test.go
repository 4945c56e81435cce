package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

func TestQueueReadNeedsBatchOnlyAfterUnloggedDueTime(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	session := h.openSession(time.Hour)
	mustApply(h, session, OpOffer, newOffer("taken", 0))
	mustApply(h, session, OpTake, newTake(1))
	mustApply(h, session, OpOffer, newOffer("ready", 0))
	mustApply(h, session, OpOffer, newOffer("delayed", time.Second))
	reads := map[string]Call{
		"count": OpCount.Bind("q"), "list": OpList.Bind(List{Queue: "q", Limit: 10}),
		"other queue": OpCount.Bind("other"), "dead letters": OpList.Bind(List{Queue: "q", Dead: true, Limit: 10}),
	}
	for _, id := range []string{"taken", "ready", "delayed", "missing"} {
		reads[id] = OpLookup.Bind(MessageID{"q", id})
	}
	requireNeedBatch := func(elapsed time.Duration, expected ...string) {
		t.Helper()
		var actual []string
		for name, call := range reads {
			if h.NeedsBatch(h.getTimeAfter(elapsed), call) {
				actual = append(actual, name)
			}
		}
		require.ElementsMatch(t, expected, actual)
	}
	requireNeedBatch(time.Second - 1)
	requireNeedBatch(time.Second, "count", "list", "delayed")
	h.advanceTime(time.Second)
	requireNeedBatch(59*time.Second - 1)
	requireNeedBatch(59*time.Second, "count", "list", "taken")
	h.advanceTime(59 * time.Second)
	requireNeedBatch(time.Minute)
}
