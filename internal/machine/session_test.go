package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

func TestResentRequestGetsStoredResult(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s, counter := h.openSession(time.Hour), Key{Name: "n"}
	add := h.newRequest(s, 3, OpAdd.Bind(Add{Key: counter, Amount: 5}))
	first := h.send(add)
	require.Equal(t, first, h.send(add))
	require.Equal(t, first, h.cloneViaSnapshot().send(add))

	h.send(h.newRequest(s, 3, OpAdd.Bind(Add{Key: counter, Amount: 1})))
	require.Nil(t, h.send(add), "reusing the slot acknowledges the previous result")
	require.Equal(t, "6", mustApply(h, s, OpGet, counter).Value)
}

func TestResentRequestGetsStoredFailure(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s, stock := h.openSession(time.Hour), Key{Name: "stock"}
	take := h.newRequest(s, 1, OpAdd.Bind(Add{Key: stock, Amount: 1, Subtract: true}))
	require.ErrorIs(t, getResultError(h.send(take)), validate.ErrRefused)
	mustApply(h, s, OpAdd, Add{Key: stock, Amount: 1})
	require.ErrorIs(t, getResultError(h.send(take)), validate.ErrRefused)
}

func TestResentWaiterKeepsQueuePositionAndReceivesGrant(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	held := mustApply(h, s, OpAcquire, newMutexAcquire("m", 0))
	first := h.startWaiting(s, 1, OpAcquire.Bind(newMutexAcquire("m", 0)))
	h.startWaiting(s, 2, OpAcquire.Bind(newMutexAcquire("m", 0)))
	require.Nil(t, h.send(first))

	h.advanceTime(time.Second)
	mustApply(h, s, OpRelease, LeaseRef{"m", held.Token})
	pushed := h.requireSinglePush(first)
	require.Equal(t, pushed, h.send(first))
	grant := mustDecodeResult(h, OpAcquire, pushed)
	require.Greater(t, grant.Token, held.Token)
	require.Equal(t, time.Second, grant.Waited)
}

func TestCancelBlocksLateRequest(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	lateRequest := h.newRequest(h.openSession(time.Hour), 1, OpAcquire.Bind(newMutexAcquire("m", 0)))
	h.cancelRequest(lateRequest)
	require.Nil(t, h.send(lateRequest))
	require.Zero(t, h.getUsedBytes())
}

func TestCancelRemovesWaiter(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	held := mustApply(h, s, OpAcquire, newMutexAcquire("m", 0))
	h.cancelRequest(h.startWaiting(s, 1, OpAcquire.Bind(newMutexAcquire("m", 0))))
	h.cancelRequest(h.startWaiting(s, 2, OpTake.Bind(newTake(1))))

	mustApply(h, s, OpRelease, LeaseRef{"m", held.Token})
	mustApply(h, s, OpOffer, newOffer("a", 0))
	require.Empty(t, h.DrainPushes())
}

func TestCancelReleasesGrant(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	mustApply(h, s, OpAcquire, newMutexAcquire("m", time.Second))
	canceled := h.startWaiting(s, 1, OpAcquire.Bind(newMutexAcquire("m", 0)))
	next := h.startWaiting(s, 2, OpAcquire.Bind(newMutexAcquire("m", 0)))
	h.advanceTime(time.Second)
	undelivered := mustDecodeResult(h, OpAcquire, h.requireSinglePush(canceled))

	h = h.cloneViaSnapshot()
	h.cancelRequest(canceled)
	require.Greater(t, mustDecodeResult(h, OpAcquire, h.requireSinglePush(next)).Token, undelivered.Token)
}

func TestCancelRequeuesDelivery(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	for _, id := range []string{"a", "b", "c"} {
		mustApply(h, s, OpOffer, newOffer(id, 0))
	}
	take := h.newRequest(s, 1, OpTake.Bind(newTake(2)))
	undelivered := mustDecodeResult(h, OpTake, h.send(take)).List
	h.cancelRequest(take)

	require.ErrorIs(t, getApplyError(h, s, OpUpdateDelivery, UpdateDelivery{Queue: "q", Receipt: undelivered[0].Serial, MustSucceed: true}), validate.ErrStaleReceipt)
	var order string
	for _, m := range mustApply(h, s, OpTake, newTake(3)).List {
		order += m.ID
		require.EqualValues(t, 1, m.Attempts)
	}
	require.Equal(t, "abc", order)
}

func TestCancelDoesNotAffectOtherRequests(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	held := mustApply(h, s, OpAcquire, newMutexAcquire("m", 0))
	h.cancelRequest(h.newRequest(s, 0, OpAcquire.Bind(newMutexAcquire("other", 0))))
	mustApply(h, s, OpCheckLease, LeaseRef{"m", held.Token})
}

func TestKeepAliveDiscardsAcknowledgedResults(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	granted := h.newRequest(s, 1, OpAcquire.Bind(newMutexAcquire("m", 0)))
	result := h.send(granted)
	waiting := h.startWaiting(s, 2, OpAcquire.Bind(newMutexAcquire("m", 0)))

	mustApply(h, 0, OpKeepAlive, KeepAlive{s, []ResultAck{{1, granted.Seq - 1}, {2, waiting.Seq}, {99, 1}}})
	require.Equal(t, result, h.send(granted), "the keep-alive acknowledged a different Seq")

	mustApply(h, 0, OpKeepAlive, KeepAlive{s, []ResultAck{{1, granted.Seq}}})
	require.Nil(t, h.send(granted))
	require.Len(t, mustApply(h, 0, OpInspect, "m").List, 2, "the request did not run again")

	mustApply(h, s, OpRelease, LeaseRef{"m", mustDecodeResult(h, OpAcquire, result).Token})
	h.requireSinglePush(waiting)
}

func TestSessionEndsAtItsDeadline(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(10 * time.Second)
	bound := LeaseRef{"bound", mustApply(h, s, OpAcquire, newMutexAcquire("bound", 0)).Token}
	fixed := LeaseRef{"fixed", mustApply(h, s, OpAcquire, newMutexAcquire("fixed", time.Hour)).Token}
	h.advanceTime(9 * time.Second)
	mustApply(h, 0, OpKeepAlive, KeepAlive{Session: s})
	h.advanceTime(10*time.Second - 1)
	mustApply(h, 0, OpCheckLease, bound)

	h.advanceTime(1)
	require.ErrorIs(t, getApplyError(h, 0, OpCheckLease, bound), validate.ErrNotHeld)
	mustApply(h, 0, OpCheckLease, fixed)
	require.ErrorIs(t, getApplyError(h, 0, OpKeepAlive, KeepAlive{Session: s}), validate.ErrSessionEnded)
	require.ErrorIs(t, getApplyError(h, s, OpDelete, Key{Name: "k"}), validate.ErrSessionEnded)
}

func TestForcedRelease(t *testing.T) {
	for name, end := range map[string]func(*testHarness, uint64, LeaseRef){
		"the holder acknowledges": func(h *testHarness, holder uint64, lease LeaseRef) {
			require.ErrorIs(h.t, getApplyError(h, holder, OpRelease, lease), validate.ErrNotHeld)
			require.Empty(h.t, mustApply(h, 0, OpKeepAlive, KeepAlive{Session: holder}))
		},
		"the holder's session ends": func(h *testHarness, _ uint64, _ LeaseRef) { h.advanceTime(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, validate.DefaultMaxMemory)
			holder, other := h.openSession(time.Minute), h.openSession(time.Hour)
			lease := LeaseRef{"m", mustApply(h, holder, OpAcquire, newMutexAcquire("m", 0)).Token}
			waiter := h.startWaiting(other, 1, OpAcquire.Bind(newMutexAcquire("m", 0)))

			require.EqualValues(t, 1, mustApply(h, other, OpRevoke, "m"))
			require.Zero(t, mustApply(h, other, OpRevoke, "m"))
			require.Equal(t, []Push{{holder, Reply{Kind: ReplyKeepAliveNow}}}, h.DrainPushes(), "the waiter must not be granted the lock yet")
			h = h.cloneViaSnapshot()
			require.ErrorIs(t, getApplyError(h, 0, OpCheckLease, lease), validate.ErrNotHeld)
			require.ErrorIs(t, getApplyError(h, holder, OpRenew, Renew{lease, time.Hour}), validate.ErrNotHeld)
			require.Equal(t, LeaseRefs{lease}, mustApply(h, 0, OpKeepAlive, KeepAlive{Session: holder}))

			end(h, holder, lease)
			require.Greater(t, mustDecodeResult(h, OpAcquire, h.requireSinglePush(waiter)).Token, lease.Token)
		})
	}
}
