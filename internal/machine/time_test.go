package machine

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
)

func TestTimeIsMonotonic(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	h.advanceTime(time.Minute)
	now := h.Now()
	h.advanceTime(-time.Second)
	require.Equal(t, now, h.Now())
}

func TestOutageAdvancesDueTimeButNotLeaseTime(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Second)
	lease := LeaseRef{"m", mustApply(h, s, OpAcquire, newMutexAcquire("m", time.Second)).Token}
	mustApply(h, s, OpOffer, newOffer("a", time.Hour))
	consumer := h.startWaiting(s, 1, OpTake.Bind(newTake(1)))

	h.apply(Entry{Timestamp: clock.Timestamp{Due: time.Hour}})
	h.requireSinglePush(consumer)
	mustApply(h, 0, OpCheckLease, lease)
}

func TestDateIsConvertedToDueTimeOnce(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(validate.MaxDuration)
	h.advanceTime(time.Minute)
	offerAt := func(id string, date int64) {
		mustApply(h, s, OpOffer, Offer{MessageID: MessageID{"q", id}, Date: date})
	}
	offerAt("last", math.MaxInt64)
	offerAt("soon", harnessStartTime.Add(time.Hour).UnixNano())
	offerAt("past", 1)
	overdueMessages := mustApply(h, s, OpTake, newTake(3)).List
	require.Len(t, overdueMessages, 1)
	mustApply(h, s, OpCancel, MessageID{"q", "past"})

	consumer := h.startWaiting(s, 1, OpTake.Bind(newTake(3)))
	require.Equal(t, 59*time.Minute, h.TimeUntilDeadline(h.now))
	afterClockJump := h.getTimeAfter(59*time.Minute - 1)
	afterClockJump.Wall += int64(24 * time.Hour)
	h.apply(Entry{Timestamp: afterClockJump})
	require.Empty(t, h.DrainPushes(), "a wall-clock jump must not change due times")
	h.advanceTime(1)
	futureMessages := mustDecodeResult(h, OpTake, h.requireSinglePush(consumer)).List
	require.Len(t, futureMessages, 1)
	require.Equal(t, "soon", futureMessages[0].ID)
}
