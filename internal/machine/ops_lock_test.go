package machine

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

// When several sessions expire in one batch, none of their waiters may be granted the lock.
func TestLockIsNotGrantedToSessionsExpiringInSameBatch(t *testing.T) {
	for name, lease := range map[string]time.Duration{"the holder's session ends": 0, "the holder's lease ends": time.Second} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, validate.DefaultMaxMemory)
			mustApply(h, h.openSession(time.Second), OpAcquire, newMutexAcquire("m", lease))
			for range 3 {
				h.startWaiting(h.openSession(time.Second), 0, OpAcquire.Bind(newMutexAcquire("m", time.Hour)))
			}
			survivor := h.openSession(time.Hour)
			h.startWaiting(survivor, 0, OpAcquire.Bind(newMutexAcquire("m", 0)))

			h.advanceTime(time.Second)
			pushes := h.DrainPushes()
			for _, push := range pushes {
				if push.Session != survivor {
					require.ErrorIs(t, DecodeResult(nil, OpAcquire.newCall(), push.Body), validate.ErrSessionEnded)
				}
			}
			require.Len(t, pushes, 4)
			require.Equal(t, survivor, mustApply(h, 0, OpInspect, "m").List[0].Owner)
		})
	}
}

func TestForcedReleaseOfManyHoldersStaysWithinFrames(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	s, name := h.openSession(time.Hour), strings.Repeat("n", validate.MaxName)
	const holders = 2*validate.MaxFrame/validate.MaxName + 1
	for range holders {
		mustApply(h, s, OpAcquire, Acquire{Name: name, Capacity: holders, Weight: 1})
	}
	require.EqualValues(t, holders, mustApply(h, s, OpRevoke, LockName(name)))

	if result := h.send(h.newRequest(0, 0, OpKeepAlive.Bind(KeepAlive{Session: s}))); len(result) > validate.MaxRequest {
		t.Errorf("the keep-alive result has %d bytes, and the limit is %d", len(result), validate.MaxRequest)
	}
	require.Equal(t, h.getUsedBytes(), h.cloneViaSnapshot().getUsedBytes())
}
