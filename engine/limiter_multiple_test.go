package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/rate"
)

func TestShortAndLongLimitOnOneNameBothApply(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		short, long := m.A.Limiter("api", rate.SlidingWindow(10, time.Second)), m.B.Limiter("api", rate.SlidingWindow(5, time.Hour))
		allowedCount := 0
		for range 100 {
			require.Equal(t, 1, countAllowed(t, short, 1))
			allowedCount += countAllowed(t, long, 1)
			time.Sleep(1100 * time.Millisecond)
		}
		require.Equal(t, 5, allowedCount)
	})
}
