package machine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/rate"
)

func TestNoOpMatchesAppliedCall(t *testing.T) {
	noOpCounts := map[Code]int{}
	forEachSeed(t, func(t *testing.T, seed uint64) {
		p := newReplicaPair(t, seed)
		for range stepCount / 2 {
			p.applyRandomBatch()
			call := p.randomNoOpCandidate()
			for range 2 { // many calls are refused when they are repeated
				if p.checkNoOp(call) {
					noOpCounts[call.getDescriptor().code]++
				}
			}
		}
	})
	for _, op := range operations {
		if op != nil && op.newCall().(interface{ declaresNoOp() bool }).declaresNoOp() {
			require.Greater(t, noOpCounts[op.code], 10, "%s was seldom a no-op", op.name)
		}
	}
}

func (b *BoundCall[A, R]) declaresNoOp() bool { return b.op.evaluateNoOp != nil }
func (*Pipeline) declaresNoOp() bool          { return true }

// randomNoOpCandidate returns a write that satisfies MayBeNoOp. A third are pipelines of such writes
// and reads.
func (p *replicaPair) randomNoOpCandidate() Call {
	generate := func(accept func(Call) bool) Call {
		for {
			if call := p.randomCall().Call; accept(call) {
				return call
			}
		}
	}
	isCandidate := func(call Call) bool { return call.Kind() == Write && MayBeNoOp(call) }
	if p.IntN(3) > 0 {
		return generate(isCandidate)
	}
	pipeline := &Pipeline{Transactional: p.randomBool()}
	for range 1 + p.IntN(2) {
		steps := []Call{generate(func(call Call) bool { return isCandidate(call) && call.hasFlag(pipelineCommand) })}
		if steps[0].hasFlag(transactionStep) && p.randomBool() {
			read := generate(func(call Call) bool { return call.Kind() == Read && call.hasFlag(transactionStep) && !HasScan(call) })
			steps = slices.Insert(steps, p.IntN(2), read)
		}
		pipeline.Commands = append(pipeline.Commands, Command{Steps: steps})
	}
	if k := p.randomKey(); p.IntN(4) == 0 {
		pipeline.Guards = []Guard{{k, p.randomCondition(k).Version}}
	}
	return pipeline
}

// checkNoOp evaluates call as a no-op, slightly after the last batch, and then applies it at that
// time. It reports whether call was a no-op.
func (p *replicaPair) checkNoOp(call Call) bool {
	h := p.harness
	now := h.getTimeAfter(min(pickOne(p.argGenerator, 0, 300*time.Millisecond, time.Second), h.TimeUntilDeadline(h.now)-1))
	request := p.newRequest(call)
	decoded, err := ValidateRequest(nil, &request, Version)
	require.NoError(p.t, err)
	before := h.encodeSnapshot()
	result := h.ReadNoOpRequest(nil, now, &request, decoded)
	require.Equal(p.t, before, h.encodeSnapshot(), "evaluating %T changed the state", call)

	p.apply(Entry{Timestamp: now})
	before, endsWait := encodeWithoutSlots(h), p.endsWait(request)
	applied := p.apply(Entry{Timestamp: now, Requests: []Request{request}})[0]
	if result == nil || endsWait { // an engine never reuses the slot of a parked request
		return false
	}
	require.Equal(p.t, applied, result, "%T", call)
	require.Equal(p.t, before, encodeWithoutSlots(h), "applying %T changed the state", call)
	require.Nil(p.t, h.ReadNoOpRequest(nil, now, &request, decoded), "a duplicate must get the stored result")
	return true
}

func encodeWithoutSlots(h *testHarness) []byte {
	s := h.Snapshot()
	for _, session := range s.sessions {
		session.slots = nil
	}
	return encodeSnapshot(h.t, s)
}

func TestDenialThatReportsReplenishedPermitsIsLogged(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	allow := Allow{Name: "limiter", Limit: rate.Limit{Algorithm: rate.Token, Permits: 3, Period: 3 * time.Second}, N: 3}
	require.True(t, mustApply(h, h.openSession(time.Hour), OpAllow, allow).Allowed)
	isNoOpAfter := func(elapsed time.Duration) bool { return h.ReadNoOp(h.getTimeAfter(elapsed), OpAllow.Bind(allow)) }
	require.True(t, isNoOpAfter(time.Second-1))
	require.False(t, isNoOpAfter(time.Second))
	h.advanceTime(time.Second)
	require.True(t, isNoOpAfter(time.Second-1))
}

func TestAckOfNoOpFreesEarlierResultOfItsSlot(t *testing.T) {
	for version, isFreed := range map[uint32]bool{Version1: false, Version2: true} {
		h := newHarnessAtVersion(t, validate.DefaultMaxMemory, version)
		session := h.openSession(time.Hour)
		mustApply(h, session, OpSet, Set{Name: "key"})
		loggedSeq := h.seq
		mustApply(h, 0, OpKeepAlive, KeepAlive{session, []ResultAck{{0, loggedSeq - 1}}})
		require.NotNil(t, h.sessions[session].slots[0].result, "an earlier request's ack freed the result")
		mustApply(h, 0, OpKeepAlive, KeepAlive{session, []ResultAck{{0, loggedSeq + 1}}})
		require.Equal(t, isFreed, h.sessions[session].slots[0].result == nil, "version %d", version)
	}
}
