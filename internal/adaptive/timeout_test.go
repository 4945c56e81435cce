package adaptive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTimeoutRisesWithDelayAndExpires(t *testing.T) {
	const ms = time.Millisecond
	start := time.Now()
	for _, test := range []struct{ delay, elapsed, expected time.Duration }{
		{100 * ms, 0, 400 * ms},
		{101 * ms, 0, 800 * ms},
		{101 * ms, 799 * ms, 800 * ms},
		{101 * ms, 800 * ms, 400 * ms},
		{400 * ms, 0, 1600 * ms},
		{time.Hour, 0, 3000 * ms},
		{time.Hour, 3000 * ms, 400 * ms},
	} {
		timeout := NewTimeout(400*ms, 3000*ms)
		timeout.Observe(start, test.delay)
		require.Equal(t, test.expected, timeout.Get(start.Add(test.elapsed)), "%v after a delay of %v", test.elapsed, test.delay)
	}
}

func TestSmallerDelayOutlastsExpiredLargerOne(t *testing.T) {
	timeout, start := NewTimeout(time.Second, time.Minute), time.Now()
	timeout.Observe(start, time.Second)
	timeout.Observe(start.Add(3*time.Second), time.Second/2)
	require.Equal(t, 4*time.Second, timeout.Get(start.Add(3*time.Second)))
	require.Equal(t, 2*time.Second, timeout.Get(start.Add(4*time.Second)))
}

func TestMinimumAboveMaximumIsFixed(t *testing.T) {
	timeout, start := NewTimeout(time.Minute, time.Second), time.Now()
	timeout.Observe(start, time.Hour)
	require.Equal(t, time.Minute, timeout.Get(start))
}
