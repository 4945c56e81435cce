package lock_test

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/lock"
)

// A model is a reference implementation of one lock on a list: the holders, and then the waiters.
type model struct {
	claims  []lock.Claim
	granted []lock.Claim // grants to waiters
	lastID  uint64
}

func (m *model) allocateID() uint64 { m.lastID++; return m.lastID }

// removeAndGrant removes expired leases and the claims that match shouldRemove, and grants the
// waiters that fit.
func (m *model) removeAndGrant(now time.Duration, shouldRemove func(lock.Claim) bool) {
	m.claims = slices.DeleteFunc(m.claims, func(c lock.Claim) bool {
		return shouldRemove(c) || c.Token != 0 && c.Lease > 0 && c.Deadline <= now
	})
	used := 0
	for i := range m.claims {
		c := &m.claims[i]
		if used += c.Weight; c.Token == 0 && used <= c.Capacity {
			c.Token, c.Since, c.Deadline = m.allocateID(), now, now+c.Lease
			m.granted = append(m.granted, *c)
		}
	}
}

func (m *model) acquire(now time.Duration, r lock.Request, wait bool) (lock.Claim, error) {
	used := r.Weight
	for _, c := range m.claims {
		if used += c.Weight; c.Capacity != r.Capacity {
			return lock.Claim{}, lock.ErrCapacity
		}
	}
	if used > r.Capacity && !wait {
		return lock.Claim{}, nil
	}
	c := lock.Claim{Request: r, Ticket: m.allocateID(), Since: now}
	if used <= r.Capacity {
		c.Token, c.Deadline = c.Ticket, now+c.Lease
	}
	m.claims = append(m.claims, c)
	return c, nil
}

func collectClaims(snapshot iter.Seq2[string, lock.Claim]) (claims []lock.Claim) {
	for _, c := range snapshot {
		claims = append(claims, c)
	}
	return claims
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runModel(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func runModel(t *testing.T, random *rand.Rand) {
	const name, owners = "name", 4
	var (
		m       model
		now     time.Duration
		lastID  uint64
		granted []lock.Claim
		readers sync.WaitGroup
	)
	defer readers.Wait()
	newTable := func() *lock.Table {
		return &lock.Table{
			NextSequence: func() uint64 { lastID++; return lastID },
			OnGrant:      func(c lock.Claim, _ time.Duration) { granted = append(granted, c) },
		}
	}
	table := newTable()
	for range 400 {
		c := new(lock.Claim) // an unknown claim, unless an existing one is chosen below
		if i := random.IntN(len(m.claims) + 1); i < len(m.claims) {
			c = &m.claims[i]
		}
		original, isHolder := *c, c.Token != 0 && !c.Revoked
		owner, lease := random.Uint64N(owners), time.Duration(random.IntN(5))
		switch n := random.IntN(16); {
		case n < 7:
			r := lock.Request{Owner: owner, Label: "label", Capacity: 4 + random.IntN(10)/9, Weight: 1 + random.IntN(4), Lease: lease}
			expected, expectedErr := m.acquire(now, r, n > 1)
			actual, err := table.Acquire(now, name, r, n > 1)
			require.ErrorIs(t, err, expectedErr)
			require.Equal(t, expected, actual)
		case n < 9:
			require.Equal(t, isHolder, table.Release(now, name, original.Token))
			m.removeAndGrant(now, func(c lock.Claim) bool { return c.Token != 0 && c == original })
		case n < 10:
			require.Equal(t, isHolder, table.Renew(now, name, original.Token, lease+1))
			if isHolder && c.Lease > 0 {
				c.Deadline = max(c.Deadline, now+lease+1)
			}
		case n < 11:
			table.CancelWaiter(now, name, original.Ticket)
			m.removeAndGrant(now, func(c lock.Claim) bool { return c.Token == 0 && c == original })
		case n < 12:
			var revoked []lock.Claim
			for i := range m.claims {
				if c := &m.claims[i]; c.Token != 0 && !c.Revoked {
					c.Revoked = true
					revoked = append(revoked, *c)
				}
			}
			require.Equal(t, revoked, table.Revoke(now, name, 0))
		case n < 13:
			table.EndOwner(now, owner)
			m.removeAndGrant(now, func(c lock.Claim) bool { return c.Owner == owner && (c.Token == 0 || c.Lease == 0) })
		case n < 15:
			now += lease
			table.Expire(now, 1)
			m.removeAndGrant(now, func(lock.Claim) bool { return false })
		default:
			snapshot, expectedClaims := table.Snapshot(), slices.Clone(m.claims)
			assertUnchanged := func() { assert.True(t, slices.Equal(expectedClaims, collectClaims(snapshot)), "a snapshot changed") }
			readers.Go(assertUnchanged)
			defer assertUnchanged()
			if random.IntN(2) == 0 {
				table = newTable()
				for name, c := range snapshot {
					table.Restore(name, c)
				}
			}
		}
		require.Equal(t, append([]lock.Claim(nil), m.claims...), slices.Collect(table.Claims(now, name)))
		require.True(t, slices.Equal(m.granted, granted), "OnGrant received %v, expected %v", granted, m.granted)
		require.EqualValues(t, len(m.claims)*(lock.ClaimBytes+len(name+"label")), table.Bytes())
	}

	for owner := range uint64(owners) {
		table.EndOwner(now, owner)
	}
	table.Expire(now+time.Hour, 1)
	require.Zero(t, table.Bytes())
	require.EqualValues(t, math.MaxInt64, table.Next())
}

func newMutexRequest(lease time.Duration) lock.Request {
	return lock.Request{Capacity: 1, Weight: 1, Lease: lease}
}

func mustAcquire(t *testing.T, table *lock.Table, name string, r lock.Request) lock.Claim {
	c, err := table.Acquire(0, name, r, true)
	require.NoError(t, err)
	return c
}

func TestLeaseExpiresLazilyAtDeadline(t *testing.T) {
	var table lock.Table
	held := mustAcquire(t, &table, "m", newMutexRequest(10))
	waiter := mustAcquire(t, &table, "m", newMutexRequest(0))
	_, ok := table.Holder(9, "m", held.Token)
	require.True(t, ok)
	_, ok = table.Holder(10, "m", held.Token)
	require.False(t, ok)
	require.Equal(t, []lock.Claim{waiter}, slices.Collect(table.Claims(10, "m")))

	require.False(t, table.Renew(10, "m", held.Token, 10))
	require.Greater(t, slices.Collect(table.Claims(10, "m"))[0].Token, held.Token)
}

func TestExpireIsBoundedAndOrderedByDeadlineThenToken(t *testing.T) {
	var table lock.Table
	for i, name := range []string{"d", "c", "b", "a"} {
		mustAcquire(t, &table, name, newMutexRequest([]time.Duration{2, 1, 2, 2}[i]))
	}
	var changed []string
	table.OnChange = func(name string) { changed = append(changed, name) }
	table.Expire(5, 3)
	require.Equal(t, []string{"c", "d", "b"}, changed)
	require.EqualValues(t, 2, table.Next())
}

func TestTokensIncreaseAfterRestore(t *testing.T) {
	var table, restored lock.Table
	held := mustAcquire(t, &table, "m", newMutexRequest(0))
	for name, c := range table.Snapshot() {
		restored.Restore(name, c)
	}
	require.Greater(t, mustAcquire(t, &restored, "other", newMutexRequest(0)).Token, held.Token)
}

func TestAcquireRejectsInvalidWeightAndTooManyClaims(t *testing.T) {
	var table lock.Table
	for _, weight := range []int{-1, 0, 3} {
		_, err := table.Acquire(0, "m", lock.Request{Capacity: 2, Weight: weight}, true)
		require.ErrorIs(t, err, lock.ErrWeight)
	}
	require.Zero(t, table.Bytes())

	for range lock.MaxClaims {
		mustAcquire(t, &table, "m", newMutexRequest(0))
	}
	_, err := table.Acquire(0, "m", newMutexRequest(0), true)
	require.ErrorIs(t, err, lock.ErrTooManyClaims)
}

// The table caches a bounded number of idle locks, so expiring a lock during a lookup can evict it
// or move another.
func TestExpiredLocksAreReacquiredWithFullIdleCache(t *testing.T) {
	const names = 3000
	var table lock.Table
	acquire := func(now time.Duration, prefix string, i int) uint64 {
		claim, err := table.Acquire(now, prefix+strconv.Itoa(i), lock.Request{Capacity: 1, Weight: 1, Lease: time.Second}, false)
		require.NoError(t, err)
		return claim.Token
	}
	for i := range names {
		acquire(0, "held", i)
	}
	for i := range names {
		require.True(t, table.Release(0, "free"+strconv.Itoa(i), acquire(0, "free", i)))
	}
	for i := range names {
		require.NotZero(t, acquire(time.Second, "held", i))
		require.Zero(t, acquire(time.Second, "held", i))
	}
}
