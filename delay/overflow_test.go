package delay_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
)

func TestMaxVisibilityTimeoutDoesNotOverflow(t *testing.T) {
	var q delay.Queue
	_, _ = q.Offer("a", "", "", 0)
	_, ok := q.Take(time.Second, math.MaxInt64, 0)
	require.True(t, ok)
	_, ok = q.Take(time.Hour, time.Second, 0)
	require.False(t, ok)
}

func TestTakeFromEmptyQueueAtNextFails(t *testing.T) {
	var q delay.Queue
	_, ok := q.Take(q.Next(), time.Second, 0)
	require.False(t, ok)
}
