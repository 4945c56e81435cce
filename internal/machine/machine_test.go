package machine

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
)

func TestVersionIsMonotonic(t *testing.T) {
	h := newHarness(t, 1000)
	h.apply(Entry{TermStart: true, Version: Version - 1, MaxMemory: 2000})
	require.EqualValues(t, Version, h.Version())
	_, limit := h.MemoryUsage()
	require.EqualValues(t, 2000, limit, "each term-start entry sets the limit")

	err := h.Apply(&Entry{TermStart: true, Version: Version + 1}, nil)
	require.ErrorIs(t, err, validate.ErrUnsupported)
	require.ErrorContains(t, err, "version "+strconv.Itoa(Version+1))
}

func TestUnknownOperationStopsTheMachine(t *testing.T) {
	unknown := Request{Op: []byte{0}}
	_, err := ValidateRequest(nil, &unknown, Version)
	require.ErrorIs(t, err, validate.ErrUnsupported)

	err = newHarness(t, validate.DefaultMaxMemory).Apply(&Entry{Requests: []Request{unknown}}, nil)
	require.ErrorIs(t, err, validate.ErrUnsupported)
	require.ErrorContains(t, err, "code 0")
}

func TestValidateRequestRejectsInvalidRequests(t *testing.T) {
	key := Key{Name: "k"}
	write := func(call Call) Request { return Request{Session: 1, Op: Encode(nil, call)} }
	commit := func(steps ...Call) Call { return OpCommit.Bind(Commit{Steps: steps}) }
	large := OpSet.Bind(Set{Key: key, Value: strings.Repeat("v", validate.MaxValue)})
	for name, c := range map[string]struct {
		request  Request
		expected error
	}{
		"a write with no session":  {Request{Op: Encode(nil, OpDelete.Bind(key))}, validate.ErrInvalid},
		"a read with a session":    {write(OpGet.Bind(key)), validate.ErrInvalid},
		"a slot beyond the last":   {Request{Session: 1, Slot: validate.MaxSlots, Op: Encode(nil, OpDelete.Bind(key))}, validate.ErrInvalid},
		"an empty name":            {write(OpDelete.Bind(Key{})), validate.ErrInvalid},
		"a long name":              {write(OpDelete.Bind(Key{Name: strings.Repeat("k", validate.MaxName+1)})), validate.ErrTooLarge},
		"an unknown database":      {write(OpDelete.Bind(Key{InternalDatabase + 1, "k"})), validate.ErrInvalid},
		"a lease that overflows":   {write(OpAcquire.Bind(newMutexAcquire("m", Never))), validate.ErrTooLarge},
		"a date before 1970":       {write(OpReschedule.Bind(Reschedule{MessageID{"q", "a"}, DueTime{Date: -1}})), validate.ErrInvalid},
		"an empty transaction":     {write(commit()), validate.ErrInvalid},
		"a bad step":               {write(commit(OpDelete.Bind(Key{}))), validate.ErrInvalid},
		"a step that can wait":     {write(commit(OpTake.Bind(newTake(1)))), validate.ErrUnsupported},
		"a nested transaction":     {write(commit(commit(OpDelete.Bind(key)))), validate.ErrUnsupported},
		"an oversized transaction": {write(commit(large, large)), validate.ErrTooLarge},
	} {
		_, err := ValidateRequest(nil, &c.request, Version)
		require.ErrorIs(t, err, c.expected, name)
	}

	request := write(OpDelete.Bind(key))
	_, err := ValidateRequest(nil, &request, 0)
	require.ErrorIs(t, err, validate.ErrUnsupported, "an operation newer than the cluster")
}

// A leader does not decode a call that is already checked, but its followers must.
func TestCheckBoundsHashesAsTheDecoderDoes(t *testing.T) {
	for rest, valid := range map[int]bool{MaxHashes: true, MaxHashes + 1: false} {
		call := OpFilterAdd.Bind(Hashes{Name: "f", Rest: make([]bloom.Hash, rest)})
		_, err := operations.decode(nil, Encode(nil, call))
		require.Equal(t, valid, err == nil, "decoding %d", rest)
		require.Equal(t, valid, call.Check() == nil, "checking %d", rest)
	}
}

func TestIDCounterStartsFromWallClock(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	first := h.openSession(time.Hour)
	require.EqualValues(t, harnessStartTime.UnixMicro()+1, first)
	h.apply(Entry{TermStart: true, Timestamp: clock.Timestamp{Wall: 1}, Version: Version})
	require.Greater(t, h.openSession(time.Hour), first, "a leader with a slow clock must not decrease the counter")
}

func TestErrorsKeepTheirKindAndText(t *testing.T) {
	for _, kind := range errorCodes[1:] {
		sent := errors.Join(kind, errors.New("detail"))
		actual := getResultError(EncodeError(sent))
		require.ErrorIs(t, actual, kind)
		require.EqualError(t, actual, sent.Error())
	}
}

func TestOperationsThatFreeMemorySucceedAtMemoryLimit(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s, key := h.openSession(time.Hour), Key{Name: "k"}
	lease := LeaseRef{"m", mustApply(h, s, OpAcquire, newMutexAcquire("m", time.Second)).Token}
	mustApply(h, s, OpSet, Set{Key: key, Value: "long"})
	mustApply(h, s, OpOffer, newOffer("a", 0))
	h.apply(Entry{TermStart: true, Version: Version, MaxMemory: 1})

	require.ErrorIs(t, getApplyError(h, s, OpSet, Set{Key: key, Value: "longer"}), validate.ErrFull)
	require.ErrorIs(t, getApplyError(h, s, OpOffer, newOffer("b", 0)), validate.ErrFull)
	require.ErrorIs(t, getApplyError(h, s, OpAcquire, newMutexAcquire("other", 0)), validate.ErrFull)

	s = h.openSession(time.Hour)
	mustApply(h, s, OpSet, Set{Key: key, Value: "v"})
	mustApply(h, s, OpDelete, key)
	mustApply(h, s, OpRenew, Renew{lease, time.Minute})
	mustApply(h, s, OpRelease, lease)
	mustApply(h, s, OpUpdateDelivery, UpdateDelivery{Queue: "q", Receipt: mustApply(h, s, OpTake, newTake(1)).List[0].Serial})
	require.Zero(t, h.getUsedBytes())
}

// One batch frees at most sweepLimit expired items. The remainder must not be visible in any
// result.
func TestIncompleteSweepDoesNotAffectResults(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s := h.openSession(time.Hour)
	var last LeaseRef
	for i := range 2*sweepLimit + 1 {
		last.Name = strconv.Itoa(i)
		last.Token = mustApply(h, s, OpAcquire, newMutexAcquire(last.Name, time.Second)).Token
		mustApply(h, s, OpSet, Set{Name: last.Name, TTL: time.Second})
	}
	h.advanceTime(time.Second)
	require.Positive(t, h.getUsedBytes())
	require.LessOrEqual(t, h.TimeUntilDeadline(h.now), time.Duration(0), "another sweep must be due")
	require.ErrorIs(t, getResultError(h.Read(h.now, OpCheckLease.Bind(last))), validate.ErrNotHeld)
	require.False(t, mustDecodeResult(h, OpGet, h.Read(h.now, OpGet.Bind(Key{Name: last.Name}))).Found)

	replica := h.cloneViaSnapshot()
	for range 2 {
		h.advanceTime(0)
		replica.advanceTime(0)
		require.Equal(t, h.encodeSnapshot(), replica.encodeSnapshot())
	}
	require.Zero(t, h.getUsedBytes())
}

func TestTransactionSpansPrimitives(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s, key := h.openSession(time.Hour), Key{Name: "n"}
	lease := LeaseRef{"m", mustApply(h, s, OpAcquire, newMutexAcquire("m", 0)).Token}
	h.startWaiting(s, 1, OpAcquire.Bind(newMutexAcquire("m", 0)))
	h.startWaiting(s, 2, OpTake.Bind(newTake(1)))
	absent := Require{key, Condition{Kind: IfUnchanged, Version: mustApply(h, s, OpGet, key).Version}}
	get := OpGet.Bind(key)
	steps := []Call{OpAdd.Bind(Add{Key: key, Amount: 7}), get, OpOffer.Bind(newOffer("a", 0)), OpRelease.Bind(lease)}

	refused := mustApply(h, s, OpCommit, Commit{Steps: append(steps, OpRequire.Bind(Require{key, Condition{Kind: IfAbsent}}))})
	require.Equal(t, 5, refused.RefusedStep)
	require.ErrorIs(t, getApplyError(h, s, OpCommit, Commit{Steps: append(steps, OpCheckLease.Bind(LeaseRef{"m", 1}))}), validate.ErrNotHeld)
	mustApply(h, s, OpCommit, Commit{Mode: DryRun, Steps: steps})
	require.Empty(t, h.DrainPushes(), "rolled-back steps must not wake waiters")
	mustApply(h, s, OpRequire, absent)

	outcome := mustApply(h, s, OpCommit, Commit{Steps: steps})
	require.NoError(t, outcome.DecodeStepResults(steps))
	require.Equal(t, "7", get.Result.Value)
	require.Len(t, h.DrainPushes(), 2)
	mustApply(h, s, OpDelete, key)
	require.ErrorIs(t, getApplyError(h, s, OpRequire, absent), validate.ErrConflict)
}

// Restore lays out tables and heaps by name and slot, so this test creates the entries in a
// different order. All their deadlines then pass in one batch.
func TestTiesDoNotDependOnLayout(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	owner, waiter := h.openSession(time.Second), h.openSession(time.Hour)
	for i, name := range []string{"e", "b", "f", "a", "d", "c"} {
		slot := 100 - 4*uint32(i)
		for kind, claim := range []struct {
			session uint64
			lease   time.Duration
		}{{owner, 0}, {h.openSession(time.Second), 0}, {waiter, time.Second}} {
			lock := name + strconv.Itoa(kind)
			mustApply(h, claim.session, OpAcquire, newMutexAcquire(lock, claim.lease))
			h.startWaiting(waiter, slot+uint32(kind), OpAcquire.Bind(newMutexAcquire(lock, 0)))
		}
		mustApply(h, waiter, OpOffer, Offer{MessageID: MessageID{name, "id"}, Delay: time.Second})
		h.startWaiting(waiter, slot+3, OpTake.Bind(Take{Queue: name, Visibility: time.Minute, Max: 1, Wait: true}))
	}
	replicas := []*testHarness{h.cloneViaSnapshot(), h.cloneViaSnapshot(), h.cloneViaSnapshot()}
	h.advanceTime(time.Second)
	pushes := h.DrainPushes()
	require.Len(t, pushes, 6*4)
	for _, replica := range replicas {
		replica.advanceTime(time.Second)
		require.Equal(t, pushes, replica.DrainPushes())
		require.Equal(t, h.encodeSnapshot(), replica.encodeSnapshot())
	}
}
