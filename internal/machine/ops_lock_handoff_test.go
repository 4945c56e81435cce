package machine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/lock"
)

func newHandoffAcquire(capacity, weight int) Acquire {
	return Acquire{Name: "m", Capacity: capacity, Weight: weight, Ref: HandoffRef, Wait: true}
}

// releaseToWaiters queues claims in session behind a holder of the whole capacity, releases that
// after holdTime, and returns the resulting grants. The claims use the slots from 1.
func (h *testHarness) releaseToWaiters(session uint64, holdTime time.Duration, claims ...Acquire) (grants []Grant) {
	held := mustApply(h, session, OpAcquire, newHandoffAcquire(claims[0].Capacity, claims[0].Capacity))
	for i, claim := range claims {
		h.startWaiting(session, uint32(1+i), OpAcquire.Bind(claim))
	}
	h.advanceTime(holdTime)
	mustApply(h, session, OpRelease, LeaseRef{"m", held.Token})
	for _, push := range h.DrainPushes() {
		grants = append(grants, mustDecodeResult(h, OpAcquire, push.Body))
	}
	return grants
}

// newRunHarness returns a machine whose mutex is granted to a run of three claims.
func newRunHarness(t *testing.T) (h *testHarness, session uint64, run []LeaseRef) {
	h = newHarness(t, validate.DefaultMaxMemory)
	session = h.openSession(time.Hour)
	for _, grant := range h.releaseToWaiters(session, 0, slices.Repeat([]Acquire{newHandoffAcquire(1, 1)}, 3)...) {
		run = append(run, LeaseRef{"m", grant.Token})
	}
	require.Len(t, run, 3)
	return h, session, run
}

func TestRunHasOnlyEligibleConsecutiveClaims(t *testing.T) {
	mutex, oldEngine, fixed := newHandoffAcquire(1, 1), newMutexAcquire("m", 0), newMutexAcquire("m", time.Hour)
	fixed.Ref = HandoffRef
	writer, reader := newHandoffAcquire(lock.Whole, lock.Whole), newHandoffAcquire(lock.Whole, 1)
	pair := newHandoffAcquire(5, 2)
	for name, test := range map[string]struct {
		version                    uint32
		holdTime                   time.Duration
		claims                     []Acquire
		holderCount, reservedCount int
	}{
		"mutex":                  {Version2, maxContendedHold, []Acquire{mutex, mutex, mutex}, 1, 2},
		"bounded":                {Version2, 0, slices.Repeat([]Acquire{mutex}, 2*lock.MaxRun), 1, lock.MaxRun - 1},
		"Version1":               {Version1, 0, []Acquire{mutex, mutex}, 1, 0},
		"long hold":              {Version2, maxContendedHold + 1, []Acquire{mutex, mutex}, 1, 0},
		"old engine":             {Version2, 0, []Acquire{oldEngine, oldEngine}, 1, 0},
		"fixed lease first":      {Version2, 0, []Acquire{fixed, mutex}, 1, 0},
		"fixed lease in between": {Version2, 0, []Acquire{mutex, mutex, fixed, mutex}, 1, 1},
		"readers after a writer": {Version2, 0, []Acquire{writer, reader, reader}, 1, 0},
		"writer after readers":   {Version2, 0, []Acquire{reader, reader, writer}, 2, 0},
		"shared permits":         {Version2, 0, []Acquire{pair, pair, pair, newHandoffAcquire(5, 1)}, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarnessAtVersion(t, validate.DefaultMaxMemory, test.version)
			grants := h.releaseToWaiters(h.openSession(time.Hour), test.holdTime, test.claims...)
			require.Len(t, grants, test.holderCount+test.reservedCount)
			for i, grant := range grants {
				require.Equal(t, i >= test.holderCount, grant.IsReserved(), "grant %d", i)
				require.Equal(t, grants[0].Token+uint64(i), grant.Token)
			}
		})
	}
}

func TestRunEndsAtAnotherSession(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	a, b := h.openSession(time.Hour), h.openSession(time.Hour)
	held := mustApply(h, a, OpAcquire, newHandoffAcquire(1, 1))
	for i, session := range []uint64{a, a, b, a} {
		h.startWaiting(session, uint32(1+i), OpAcquire.Bind(newHandoffAcquire(1, 1)))
	}
	mustApply(h, a, OpRelease, LeaseRef{"m", held.Token})
	require.Len(t, h.DrainPushes(), 2)
}

func TestReservedTokenIsValidAndReleasesMayBeReordered(t *testing.T) {
	h, s, run := newRunHarness(t)
	other := h.startWaiting(h.openSession(time.Hour), 0, OpAcquire.Bind(newHandoffAcquire(1, 1)))
	mustApply(h, s, OpCheckLease, run[1])
	mustApply(h, s, OpRenew, Renew{run[1], time.Second})
	mustApply(h, s, OpCommit, Commit{Steps: []Call{OpRelease.Bind(run[1])}})
	mustApply(h, s, OpBeginRelease, run[2])
	require.ErrorIs(t, getApplyError(h, s, OpRelease, run[2]), validate.ErrNotHeld)

	for _, h := range []*testHarness{h.cloneViaSnapshot(), h} {
		for _, ref := range run[1:] {
			require.ErrorIs(t, getApplyError(h, s, OpCheckLease, ref), validate.ErrNotHeld)
			require.ErrorIs(t, getApplyError(h, s, OpRenew, Renew{ref, time.Second}), validate.ErrNotHeld)
		}
		require.False(t, mustApply(h, 0, OpInspect, "m").IsExact())
		require.Empty(t, h.DrainPushes())
		mustApply(h, s, OpRelease, run[0])
		require.Greater(t, mustDecodeResult(h, OpAcquire, h.requireSinglePush(other)).Token, run[2].Token)
	}
}

func TestRevokeWaitsUntilEveryReservedClaimIsAwaited(t *testing.T) {
	h, s, run := newRunHarness(t)
	other := h.openSession(time.Hour)
	require.ErrorIs(t, getApplyError(h, other, OpAwaitGrant, run[1]), validate.ErrInvalid)
	revoke := h.startWaiting(other, 1, OpRevoke.Bind("m"))
	second := h.startWaiting(s, 4, OpAwaitGrant.Bind(run[1]))
	require.ErrorIs(t, getApplyError(h, s, OpAwaitGrant, run[1]), validate.ErrInvalid)
	require.Empty(t, h.DrainPushes())

	h = h.cloneViaSnapshot()
	third := h.startWaiting(s, 5, OpAwaitGrant.Bind(run[2]))
	require.Contains(t, h.DrainPushes(), Push{other, revoke.NewReply(encodeResult(nil, &BoundCall[LockName, Int]{op: OpRevoke, Result: 1}, nil))})
	h.cancelRequest(third)
	require.ErrorIs(t, getApplyError(h, s, OpRelease, run[0]), validate.ErrNotHeld)
	require.Equal(t, Grant{Token: run[1].Token, Waited: 1}, mustDecodeResult(h, OpAwaitGrant, h.requireSinglePush(second)))
	require.Len(t, mustApply(h, 0, OpInspect, "m").List, 1)
}

func TestNoRunStartsWhileAnInspectionWaits(t *testing.T) {
	h, s, run := newRunHarness(t)
	other := h.openSession(time.Hour)
	for slot := range uint32(2) {
		h.startWaiting(other, 1+slot, OpAcquire.Bind(newHandoffAcquire(1, 1)))
	}
	h.startWaiting(other, 3, OpInspectExact.Bind("m"))
	for _, ref := range slices.Backward(run) {
		mustApply(h, s, OpRelease, ref)
	}
	pushes := h.DrainPushes()
	require.Len(t, pushes, 2)
	require.Len(t, mustDecodeResult(h, OpInspectExact, pushes[1].Body).List, 2)
}

func TestGrantThatNeverArrivedIsSkippedInRun(t *testing.T) {
	h, s, run := newRunHarness(t)
	for slot := range uint32(2) {
		h.cancelRequest(Request{Session: s, Slot: 1 + slot, Seq: h.sessions[s].slots[1+slot].seq})
		require.Equal(t, []Push{{s, Reply{Kind: ReplyLockGranted, Seq: run[1+slot].Token}}}, h.DrainPushes())
	}
	require.Equal(t, Grant{Token: run[2].Token}, mustApply(h, s, OpAwaitGrant, run[2]))
}

// The generic determinism test rarely queues enough equal claims to start a run.
func TestReplicasAgreeOnRuns(t *testing.T) {
	reservedCount := 0
	forEachSeed(t, func(t *testing.T, seed uint64) {
		p := newReplicaPair(t, 6*seed)
		session, capacity := p.randomSession(), 1+int(seed%3)
		for step := range stepCount {
			ref := LeaseRef{Name: "m"}
			if claims := slices.Collect(p.harness.locks.Claims(p.harness.now.Lease, "m")); len(claims) > 0 {
				ref.Token = pickOne(p.argGenerator, claims[0], pickOne(p.argGenerator, claims...)).Token
			}
			acquire := OpAcquire.Bind(newHandoffAcquire(capacity, 1))
			call := pickOne[Call](p.argGenerator, acquire, acquire, acquire, acquire, acquire, OpRelease.Bind(ref), OpRelease.Bind(ref), OpRelease.Bind(ref),
				OpBeginRelease.Bind(ref), OpAwaitGrant.Bind(ref), OpCancelGrant.Bind(ref), OpRevoke.Bind("m"), OpInspectExact.Bind("m"))
			if p.IntN(20) == 0 {
				session = p.randomSession()
			}
			p.apply(Entry{Timestamp: p.harness.now, Requests: []Request{p.harness.newRequest(session, p.Uint32N(32), call)}})
			reservedCount += len(slices.Collect(p.harness.locks.Reserved("m")))
			if step%10 == 0 {
				p.requireNoLostWakeup()
				require.Equal(t, p.harness.encodeSnapshot(), p.replica.encodeSnapshot())
				p.replica = p.replica.cloneViaSnapshot()
			}
		}
		p.apply(Entry{Timestamp: p.harness.getTimeAfter(time.Hour)})
		require.Zero(t, p.harness.locks.Bytes())
		require.Empty(t, p.harness.waiters.parked)
	})
	require.Greater(t, reservedCount, stepCount)
}
