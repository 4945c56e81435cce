package machine

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testlimits"
	"github.com/tenon/tenon/internal/validate"
)

// requireRejectedAfter requires that n calls succeed, and that the next fails with ErrTooLarge and
// has no effect.
func requireRejectedAfter[A, R any](h *testHarness, n int64, session uint64, op *Op[A, R], args func(i int64) A) {
	for i := range n {
		if _, _, err := op.ApplyDirect(h.Machine, session, new(args(i))); err != nil {
			require.NoError(h.t, err, "call %d", i)
		}
	}
	used, counter := h.getUsedBytes(), h.lastID
	require.ErrorIs(h.t, getApplyError(h, session, op, args(n)), validate.ErrTooLarge)
	require.Equal(h.t, used, h.getUsedBytes())
	require.Equal(h.t, counter, h.lastID)
}

// addLockClaims makes n claims on mutex "m", and returns their session.
func addLockClaims(h *testHarness, n int64) (session uint64) {
	session = h.openSession(time.Hour)
	op, entry := Encode(nil, OpAcquire.Bind(newMutexAcquire("m", 0))), Entry{Timestamp: h.now}
	for slot := uint32(n); slot > 0; slot-- {
		entry.Requests = append(entry.Requests, Request{Session: session, Slot: slot, Seq: 1, Op: op})
	}
	h.apply(entry)
	return session
}

// countRetainedScripts caches n scripts of size bytes, and returns how many remain loaded.
func countRetainedScripts(h *testHarness, n, size int64) int64 {
	for i := range n {
		_, _, err := OpCacheScript.ApplyDirect(h.Machine, 0, new(Script(string(rune(0x800+i))+strings.Repeat(" ", int(size)-3))))
		require.NoError(h.t, err)
	}
	return int64(len(h.scripts.sources))
}

func TestStateLimits(t *testing.T) {
	checks := map[string]func(h *testHarness, n int64){
		"The whole state (`MaxMemory`)": func(h *testHarness, n int64) {
			require.NoError(t, h.checkMemoryLimit(n))
			require.ErrorIs(t, h.checkMemoryLimit(n+1), validate.ErrFull)
		},
		"Holders and waiters of one lock": func(h *testHarness, n int64) {
			require.ErrorIs(t, getApplyError(h, addLockClaims(h, n), OpAcquire, newMutexAcquire("m", 0)), validate.ErrTooLarge)
			require.EqualValues(t, n-1, h.waiters.lockWaiterCount)
		},
		"Holders and waiters that `Inspect` lists": func(h *testHarness, n int64) {
			addLockClaims(h, n+1)
			require.Len(t, mustApply(h, 0, OpInspect, "m").List, int(n))
		},
		"Sessions: one for each engine that writes": func(h *testHarness, n int64) {
			requireRejectedAfter(h, n, 0, OpOpenSession, func(int64) OpenSession { return OpenSession{"engine", time.Hour} })
		},
		"least: A session timeout": func(h *testHarness, n int64) {
			h.openSession(time.Duration(n))
			require.ErrorIs(t, OpOpenSession.Check(OpenSession{"engine", time.Duration(n - 1)}), validate.ErrInvalid)
		},
		"Subscriptions to patterns": func(h *testHarness, n int64) {
			requireRejectedAfter(h, n, h.openSession(time.Hour), OpSubscribe, func(i int64) Subscribe {
				return Subscribe{uint32(i), Source{Kind: Pattern, Name: "*"}}
			})
		},
		"Results over 256 bytes that are kept for a resend": func(h *testHarness, n int64) {
			require.Equal(t, n, h.getResultBudget())
			require.Equal(t, 256, maxSmallResultBytes)
		},
		"Scripts that only EVAL has loaded": func(h *testHarness, n int64) { require.Equal(t, n, countRetainedScripts(h, n+1, 3)) },
		"The sources of those scripts": func(h *testHarness, n int64) {
			require.EqualValues(t, 16, countRetainedScripts(h, 17, n/16-scriptBytes))
		},
		"The time of a transaction's scripts": func(h *testHarness, n int64) {
			for elapsed, runs := range map[time.Duration]bool{time.Duration(n): true, time.Duration(n + 1): false} {
				require.Equal(t, runs, runsScriptAfterDelay(t, h, elapsed))
			}
		},
	}
	testlimits.ForEach(t, "../..", "State", checks, func(limitName string, limit testlimits.Limit, check func(*testHarness, int64)) {
		t.Log(limitName)
		check(newHarness(t, validate.DefaultMaxMemory), limit.LastAllowed)
	})
}

// runsScriptAfterDelay reports whether a transaction's second script runs, after a
// first that takes the given time.
func runsScriptAfterDelay(t *testing.T, h *testHarness, first time.Duration) bool {
	eval := func() Command { return Command{Steps: []Call{OpEval.Bind(Eval{})}} }
	p, runs := &Pipeline{Transactional: true, Commands: []Command{eval(), eval()}}, 0
	request := h.newRequest(h.openSession(time.Hour), 0, p)
	synctest.Test(t, func(*testing.T) {
		h.NewScriptBatch(h.now, func(*Overlay, *Eval) (EncodedReply, bool) {
			runs++
			time.Sleep(first)
			return nil, true
		}).Execute(&request, p)
	})
	return runs == 2
}

// An engine exempts calls for which MayWait is true from its flow-control window, which a parked
// call would otherwise block.
func TestMayWaitIsTrueForEveryParkedCall(t *testing.T) {
	p, parked := newReplicaPair(t, 0), 0
	for range 3000 {
		call := p.randomCall()
		if p.harness.send(p.newRequest(call)) == nil {
			parked++
			require.True(t, MayWait(call.Call), "operation %d", call.getDescriptor().code)
		}
	}
	require.NotZero(t, parked)
}
