package machine

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/clock"
)

// harnessStartTime is the initial wall-clock time of a testHarness.
var harnessStartTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A testHarness drives one machine as its leader would.
type testHarness struct {
	*Machine
	t   testing.TB
	seq uint64
}

func newHarness(t testing.TB, maxMemory int64) *testHarness {
	return newHarnessAtVersion(t, maxMemory, Version)
}

func newHarnessAtVersion(t testing.TB, maxMemory int64, version uint32) *testHarness {
	h := &testHarness{Machine: New(), t: t}
	start := clock.Timestamp{Wall: harnessStartTime.UnixNano()}
	h.apply(Entry{TermStart: true, Timestamp: start, Version: version, MaxMemory: maxMemory})
	h.apply(Entry{Timestamp: start})
	return h
}

// apply applies e and returns each request's result, which is nil if it got no reply.
func (h *testHarness) apply(e Entry) [][]byte {
	results := make([][]byte, len(e.Requests))
	require.NoError(h.t, h.Apply(&e, func(i int, reply Reply) {
		require.Equal(h.t, e.Requests[i].NewReply(reply.Body), reply)
		results[i] = reply.Body
	}))
	return results
}

func (h *testHarness) getTimeAfter(d time.Duration) clock.Timestamp {
	return clock.Timestamp{Lease: h.now.Lease + d, Due: h.now.Due + d, Wall: h.now.Wall + int64(d)}
}

// advanceTime applies an empty batch d after the last one.
func (h *testHarness) advanceTime(d time.Duration) { h.apply(Entry{Timestamp: h.getTimeAfter(d)}) }

// newRequest returns a validated request for call with the next Seq. Only a Write carries the
// session.
func (h *testHarness) newRequest(session uint64, slot uint32, call Call) Request {
	h.t.Helper()
	if call.Kind() != Write {
		session = 0
	}
	h.seq++
	request := Request{Session: session, Slot: slot, Seq: h.seq, Op: Encode(nil, call)}
	_, err := ValidateRequest(nil, &request, Version)
	require.NoError(h.t, err)
	return request
}

// send applies request and returns its result, or nil.
func (h *testHarness) send(request Request) []byte {
	return h.apply(Entry{Timestamp: h.now, Requests: []Request{request}})[0]
}

// startWaiting sends a call that has to wait.
func (h *testHarness) startWaiting(session uint64, slot uint32, call Call) Request {
	h.t.Helper()
	request := h.newRequest(session, slot, call)
	require.Nil(h.t, h.send(request), "the call did not wait")
	return request
}

func (h *testHarness) cancelRequest(request Request) {
	h.t.Helper()
	result := h.send(h.newRequest(request.Session, request.Slot, OpCancelRequest.Bind(CancelRequest{request.Seq})))
	mustDecodeResult(h, OpCancelRequest, result)
}

func (h *testHarness) openSession(timeout time.Duration) uint64 {
	return uint64(mustApply(h, 0, OpOpenSession, OpenSession{Name: "engine", Timeout: timeout}))
}

// requireSinglePush requires exactly one push, addressed to request, and returns its body.
func (h *testHarness) requireSinglePush(request Request) []byte {
	h.t.Helper()
	pushes := h.DrainPushes()
	require.Len(h.t, pushes, 1)
	require.Equal(h.t, Push{request.Session, request.NewReply(pushes[0].Body)}, pushes[0])
	return pushes[0].Body
}

// cloneViaSnapshot returns a harness that is restored from a snapshot of h.
func (h *testHarness) cloneViaSnapshot() *testHarness {
	h.t.Helper()
	m, err := Restore(bytes.NewReader(h.encodeSnapshot()))
	require.NoError(h.t, err)
	return &testHarness{Machine: m, t: h.t, seq: h.seq}
}

// encodeSnapshot returns the bytes of a snapshot.
func (h *testHarness) encodeSnapshot() []byte { return encodeSnapshot(h.t, h.Snapshot()) }

func encodeSnapshot(t testing.TB, s *Snapshot) []byte {
	var buf bytes.Buffer
	require.NoError(t, s.Write(&buf))
	return buf.Bytes()
}

func (h *testHarness) getUsedBytes() int64 {
	used, _ := h.MemoryUsage()
	return used
}

// tryApply applies op in slot 0, and requires that it does not wait.
func tryApply[A, R any](h *testHarness, session uint64, op *Op[A, R], args A) (R, error) {
	h.t.Helper()
	call := op.Bind(args)
	result := h.send(h.newRequest(session, 0, call))
	require.NotNil(h.t, result, "the call was parked")
	err := DecodeResult(nil, call, result)
	return call.Result, err
}

func mustApply[A, R any](h *testHarness, session uint64, op *Op[A, R], args A) R {
	h.t.Helper()
	result, err := tryApply(h, session, op, args)
	require.NoError(h.t, err)
	return result
}

func getApplyError[A, R any](h *testHarness, session uint64, op *Op[A, R], args A) error {
	h.t.Helper()
	_, err := tryApply(h, session, op, args)
	return err
}

func mustDecodeResult[A, R any](h *testHarness, op *Op[A, R], result []byte) R {
	h.t.Helper()
	call := &BoundCall[A, R]{op: op}
	require.NoError(h.t, DecodeResult(nil, call, result))
	return call.Result
}

// getResultError returns the error in an encoded result that must carry one.
func getResultError(result []byte) error { return DecodeResult(nil, OpCancelRequest.newCall(), result) }

func newMutexAcquire(name string, lease time.Duration) Acquire {
	return Acquire{Name: name, Capacity: 1, Weight: 1, Lease: lease, Wait: true}
}

func newOffer(id string, delay time.Duration) Offer {
	return Offer{MessageID: MessageID{"q", id}, Delay: delay, Payload: "payload"}
}

func newTake(n int) Take { return Take{Queue: "q", Visibility: time.Minute, Max: n, Wait: true} }
