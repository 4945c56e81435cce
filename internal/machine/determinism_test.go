package machine

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

const (
	seedCount = 18
	stepCount = 400
	slotCount = 6
)

// forEachSeed runs subtests that are named after their seeds.
func forEachSeed(t *testing.T, run func(*testing.T, uint64)) {
	for seed := range uint64(seedCount) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { run(t, seed) })
	}
}

func TestReplicasAgree(t *testing.T)        { forEachSeed(t, checkReplicasAgree) }
func TestDirectMatchesEncoded(t *testing.T) { forEachSeed(t, checkDirectMatchesEncoded) }

// FuzzSeeds tries more seeds for the two tests above.
func FuzzSeeds(f *testing.F) {
	f.Fuzz(func(t *testing.T, seed uint64) {
		t.Log("seed", seed)
		checkReplicasAgree(t, seed)
		checkDirectMatchesEncoded(t, seed)
	})
}

// A generator whose calls always fail would leave its operation untested.
func TestEveryGeneratorSucceedsSometimes(t *testing.T) {
	p, pending := newReplicaPair(t, 0), map[Code]bool{}
	for _, generator := range listOpGenerators() {
		pending[generator.code] = true
	}
	delete(pending, OpEval.code) // only a ScriptBatch runs it
	for i := 0; i < 20_000 && len(pending) > 0; i++ {
		call := p.randomCall()
		if result := p.harness.send(p.newRequest(call)); result != nil && DecodeResult(nil, call.Call, result) == nil {
			delete(pending, call.getDescriptor().code)
		}
	}
	require.Empty(t, pending, "these operations never succeeded")
}

// A replicaPair is the argGenerator's machine, and a replica that must agree with it.
type replicaPair struct {
	*argGenerator
	t            testing.TB
	replica      *testHarness
	sentRequests []Request
}

// newReplicaPair gives odd seeds a memory limit low enough to reach, and starts a third of the
// seeds at Version1.
func newReplicaPair(t testing.TB, seed uint64) *replicaPair {
	h := newHarnessAtVersion(t, []int64{validate.DefaultMaxMemory, 8 << 10}[seed%2], []uint32{Version, Version, Version1}[seed%3])
	for range 3 {
		h.openSession(time.Minute)
	}
	return &replicaPair{argGenerator: newArgGenerator(h, seed), t: t, replica: h.cloneViaSnapshot()}
}

func (p *replicaPair) newRequest(call Call) Request {
	request := p.harness.newRequest(p.randomSession(), p.Uint32N(slotCount), call)
	p.sentRequests = append(p.sentRequests, request)
	return request
}

// apply applies e to both machines. The replica gets it encoded and decoded, as from a log.
func (p *replicaPair) apply(e Entry) [][]byte {
	var logged Entry
	require.NoError(p.t, wire.Decode(wire.Marshal(e.Fields), logged.Fields))
	results := p.harness.apply(e)
	require.Equal(p.t, results, p.replica.apply(logged))
	p.requireEqualPushes()
	return results
}

func (p *replicaPair) requireEqualPushes() {
	require.Equal(p.t, append([]Push(nil), p.harness.DrainPushes()...), append([]Push(nil), p.replica.DrainPushes()...))
	require.Equal(p.t, p.harness.getUsedBytes(), p.replica.getUsedBytes(), "the accounted memory differs")
	require.Positive(p.t, p.harness.TimeUntilDeadline(p.harness.now), "a passed deadline was not processed")
}

// fillCache writes long-lived cache entries, so that later calls cause evictions.
func (p *replicaPair) fillCache() {
	e := Entry{Timestamp: p.harness.now}
	for range 4 {
		key := CacheKey{p.randomName(), fmt.Sprint(p.IntN(20))}
		e.Requests = append(e.Requests, p.newRequest(OpCachePut.Bind(CachePut{CacheKey: key, State: cache.Value, Value: p.randomValue(), TTL: time.Minute})))
	}
	p.apply(e)
}

// checkReplicasAgree compares a machine that has applied every entry with one that
// is often restored from a snapshot.
func checkReplicasAgree(t *testing.T, seed uint64) {
	p := newReplicaPair(t, seed)
	var writers sync.WaitGroup
	defer writers.Wait()
	for step := range stepCount {
		if step == stepCount*2/3 { // ends a rolling upgrade
			termStart := Entry{TermStart: true, Timestamp: p.harness.now, Version: Version, MaxMemory: p.harness.maxMemory}
			p.harness.apply(termStart)
			p.replica.apply(termStart)
			p.apply(Entry{Timestamp: p.harness.now})
		}
		if seed%2 == 1 && p.IntN(4) == 0 {
			p.fillCache()
		}
		switch n := p.IntN(20); {
		case n < 11:
			p.applyAndCheckCall()
		case n < 18:
			p.applyRandomBatch()
		default:
			encoded := p.harness.encodeSnapshot()
			require.Equal(t, encoded, p.replica.encodeSnapshot(), "the snapshots differ")
			p.requireNoLostWakeup()
			p.replica = p.replica.cloneViaSnapshot()
			require.Equal(t, encoded, p.replica.encodeSnapshot(), "restoring changed the snapshot")

			snapshot := p.harness.Snapshot()
			assertUnchanged := func() {
				var buf bytes.Buffer
				assert.NoError(t, snapshot.Write(&buf))
				assert.True(t, bytes.Equal(encoded, buf.Bytes()), "later operations changed a snapshot")
			}
			if p.randomBool() {
				writers.Go(assertUnchanged)
			} else {
				defer assertUnchanged()
			}
		}
	}
	p.apply(Entry{Timestamp: p.harness.getTimeAfter(time.Hour)})
	require.Equal(t, p.harness.encodeSnapshot(), p.replica.encodeSnapshot())
	require.Empty(t, p.harness.waiters.parked, "waiters outlived their sessions")
	require.Empty(t, p.harness.waiters.lists)
}

// applyRandomBatch applies new, resent and canceled requests, and may advance time.
func (p *replicaPair) applyRandomBatch() {
	e := Entry{Timestamp: p.harness.getTimeAfter(pickOne(p.argGenerator, 0, 0, time.Second, p.randomDuration()))}
	e.Timestamp.Due += pickOne(p.argGenerator, 0, 0, 0, p.randomDuration())
	for range p.IntN(5) {
		request := p.newRequest(p.randomCall())
		old := pickOne(p.argGenerator, p.sentRequests[max(0, len(p.sentRequests)-10):]...)
		switch n := p.IntN(5); {
		case n == 0: // the new request arrives late, if at all
			request = old
		case n == 1 && old.Session != 0:
			request = p.harness.newRequest(old.Session, old.Slot, OpCancelRequest.Bind(CancelRequest{old.Seq}))
		}
		e.Requests = append(e.Requests, request)
	}
	p.apply(e)
	if len(p.harness.sessions) < 2 {
		open := p.newRequest(OpOpenSession.Bind(OpenSession{"engine", 10 * time.Second}))
		p.apply(Entry{Timestamp: p.harness.now, Requests: []Request{open}})
	}
}

// applyAndCheckCall applies one random call, and checks that a read or a failed call does not
// modify the state.
func (p *replicaPair) applyAndCheckCall() {
	call := p.randomCall().Call
	request := p.newRequest(call)
	e := Entry{Timestamp: p.harness.now, Requests: []Request{request}}
	if call.Kind().IsRead() {
		before := p.harness.encodeSnapshot()
		p.harness.Read(p.harness.getTimeAfter(time.Hour), call)
		require.Equal(p.t, p.harness.Read(p.harness.now, call), p.apply(e)[0])
		require.Equal(p.t, before, p.harness.encodeSnapshot(), "%T changed the state", call)
		return
	}
	before, mayChangeState := p.encodeVisibleState(), p.endsWait(request) || p.acknowledgesRevocation(call)
	if result := p.apply(e)[0]; result != nil && !mayChangeState && isFailedOrRolledBack(call, result) {
		require.Equal(p.t, before, p.encodeVisibleState(), "%T failed or was undone, but changed the state", call)
	}
}

func (p *replicaPair) endsWait(request Request) bool {
	s := p.harness.sessions[request.Session]
	return s != nil && int(request.Slot) < len(s.slots) && s.slots[request.Slot].wait.ticket != 0
}

// acknowledgesRevocation reports whether call releases a revoked grant, which is the only call that
// fails but takes effect.
func (p *replicaPair) acknowledgesRevocation(call Call) bool {
	release, ok := call.(*BoundCall[LeaseRef, None])
	if !ok {
		return false
	}
	c, _ := p.harness.locks.Holder(p.harness.now.Lease, release.args.Name, release.args.Token)
	return c.Revoked
}

func isFailedOrRolledBack(call Call, result []byte) bool {
	err := DecodeResult(nil, call, result)
	commit, ok := call.(*BoundCall[Commit, CommitResult])
	return err != nil || ok && (commit.Result.RefusedStep != 0 || commit.args.Mode == DryRun)
}

// encodeVisibleState encodes the state without the parts that a failed call may change: sessions,
// the ID counter and revisions.
func (p *replicaPair) encodeVisibleState() []byte {
	s := p.harness.Snapshot()
	s.sessions, s.header.lastID, s.keys = nil, 0, nil
	state := fmt.Append(encodeSnapshot(p.t, s), p.harness.getUsedBytes())
	for _, k := range listTestKeys() {
		v, err := OpGet.apply(p.harness.Machine, p.harness.now, k)
		if !v.Found {
			v.Version = 0
		}
		fields, _ := OpFields.apply(p.harness.Machine, p.harness.now, PageArgs{DB: k.DB, Name: k.Name})
		state = fmt.Append(state, v, err, fields)
	}
	return state
}

// requireNoLostWakeup checks, on a copy, that no parked request would complete if retried.
func (p *replicaPair) requireNoLostWakeup() {
	h := p.harness.cloneViaSnapshot()
	for _, key := range slices.Collect(maps.Keys(h.waiters.lists)) {
		require.False(p.t, h.retryFirstWaiter(key), "a waiter for %v was not woken", key)
	}
}

// checkDirectMatchesEncoded drives the replica as memory mode does: a call is applied directly, and
// is sent as a request only if it has to wait.
func checkDirectMatchesEncoded(t *testing.T, seed uint64) {
	p := newReplicaPair(t, seed)
	for i := range uint32(stepCount) {
		p.apply(Entry{Timestamp: p.harness.getTimeAfter(pickOne(p.argGenerator, 0, 0, 0, 0, time.Second))})
		if seed%2 == 1 && p.IntN(4) == 0 {
			p.fillCache()
		}
		call, session := p.randomCall(), p.randomSession()
		if call.getDescriptor().code == OpCancelRequest.code || call.Kind() == Write && p.harness.sessions[session] == nil {
			continue
		}
		request := p.harness.newRequest(session, slotCount+i, call.Call)
		result, done := call.applyDirect(p.replica.Machine, request.Session)
		if !done {
			result = p.replica.send(request)
			require.Nil(t, result, "%T waits only when it is direct", call.Call)
		}
		require.Equal(t, p.harness.send(request), result, "%T", call.Call)
		p.requireEqualPushes()
	}
	require.Equal(t, encodeWithoutSlots(p.harness), encodeWithoutSlots(p.replica))
}
