package storage

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/notify"
)

func TestAppendsWaitForSnapshotProgressOnceFreeMemoryIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxMemory, freeBytes = 128 << 20, 10 << 20
		throttle := appendThrottle{creditAdded: notify.New()}
		measureDelay := func(byteCount int) time.Duration {
			start := time.Now()
			throttle.waitForCredit(byteCount)
			return time.Since(start)
		}
		require.Zero(t, measureDelay(maxMemory), "no snapshot is being written")

		exhausted := throttle.startSnapshot(maxMemory-freeBytes, maxMemory)
		require.Zero(t, measureDelay(freeBytes+maxMemory/16))
		time.AfterFunc(time.Millisecond, func() { _, _ = throttle.Write(make([]byte, 500*snapshotBytesPerCredit)) })
		time.AfterFunc(2*time.Millisecond, func() { _, _ = throttle.Write(make([]byte, 500*snapshotBytesPerCredit)) })
		require.Equal(t, 2*time.Millisecond, measureDelay(1000))
		<-exhausted

		require.Equal(t, maxAppendDelay, measureDelay(1))
		time.AfterFunc(time.Millisecond, throttle.endSnapshot)
		require.Equal(t, time.Millisecond, measureDelay(1))
	})
}
