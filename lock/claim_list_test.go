package lock_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/lock"
)

// The holder count grows from zero to hundreds and back, through both release and expiry.
func TestManyHoldersAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var locks lock.Table
	var expected []lock.Claim
	for step := range 6000 {
		now, lease := time.Duration(step), time.Duration(random.IntN(600))
		locks.Expire(now, 1)
		expected = slices.DeleteFunc(expected, func(c lock.Claim) bool { return c.Lease > 0 && c.Deadline <= now })
		switch i, growing := random.IntN(len(expected)+1), step/1000%2 == 0; {
		case i == len(expected) || growing && step%4 > 1:
			c, err := locks.Acquire(now, "pool", lock.Request{Capacity: 1000, Weight: 1, Lease: lease * time.Duration(min(step%9, 1))}, false)
			require.NoError(t, err)
			expected = append(expected, c)
		case step%4 == 0:
			require.True(t, locks.Renew(now, "pool", expected[i].Token, lease))
			if expected[i].Lease > 0 {
				expected[i].Deadline = max(expected[i].Deadline, now+lease)
			}
		default:
			require.True(t, locks.Release(now, "pool", expected[i].Token))
			require.False(t, locks.Release(now, "pool", expected[i].Token))
			expected = slices.Delete(expected, i, i+1)
		}

		next := time.Duration(math.MaxInt64)
		for _, c := range expected {
			if c.Lease > 0 {
				next = min(next, c.Deadline)
			}
		}
		require.Equal(t, next, locks.Next(), "step %d", step)
		require.True(t, slices.Equal(expected, slices.Collect(locks.Claims(now, "pool"))), "step %d", step)
		if step%100 == 0 {
			locks.Snapshot() // forces a copy-on-write at the next change
		}
	}
}

func TestSemaphoreWithMaxClaims(t *testing.T) {
	var locks lock.Table
	permit := lock.Request{Capacity: lock.MaxClaims, Weight: 1, Lease: time.Hour}
	for range lock.MaxClaims {
		_, _ = locks.Acquire(0, "pool", permit, false)
	}
	released := 0
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(lock.MaxClaims) {
		if locks.Release(0, "pool", uint64(i+1)) {
			released++
		}
	}
	require.Equal(t, lock.MaxClaims, released)
	require.Zero(t, locks.Bytes())
}
