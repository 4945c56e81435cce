package tenontest_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/tenontest"
)

func acquireLock(t *testing.T, e *engine.Engine) *engine.Lease {
	lease, err := e.Lock("resource").Acquire(t.Context())
	require.NoError(t, err)
	return lease
}

func TestEngineRunsInFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reminders, start := engine.NewQueue(tenontest.NewEngine(t), "reminders", engine.String()), time.Now()
		_, err := reminders.Offer(t.Context(), "renew", "", time.Hour)
		require.NoError(t, err)
		_, err = reminders.Take(t.Context(), time.Minute)
		require.NoError(t, err)
		require.Equal(t, time.Hour, time.Since(start))
	})
}

func TestIsolationOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tenontest.NewCluster(t)
		id := c.Followers()[0]
		c.Isolate(id)
		c.Kill(id)
		visits := c.Restart(id).Counter("visits")
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := visits.Get(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		c.Heal()
		_, err = visits.Get(t.Context())
		require.NoError(t, err)
	})
}

func TestKilledHoldersReleaseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tenontest.NewCluster(t)
		leader, survivor := c.Leader(), c.Engine(c.Followers()[0])
		for id, e := range map[string]*engine.Engine{leader: c.Engine(leader), "app": c.Dial("app")} {
			acquireLock(t, e)
			start := time.Now()
			c.Kill(id)
			require.NoError(t, acquireLock(t, survivor).Release())
			require.Greater(t, time.Since(start), engine.DefaultSessionTimeout/2, id)
			require.ErrorIs(t, e.Counter("n").Set(t.Context(), 1), engine.ErrClosed, id)
		}
		acquireLock(t, c.Restart(leader))
	})
}

func TestIsolatedHolderLosesItsLeaseAndReconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tenontest.NewCluster(t)
		leader, other := c.Leader(), c.Followers()[0]
		first := acquireLock(t, c.Engine(leader))
		c.Isolate(leader)
		require.NoError(t, acquireLock(t, c.Engine(other)).Release())
		require.ErrorIs(t, context.Cause(first.Context()), engine.ErrNotHeld)
		require.NotEqual(t, leader, c.Leader())
		c.Heal()
		acquireLock(t, c.Engine(leader))
	})
}

// A panickingTB panics with the message of Fatalf.
type panickingTB struct{ testing.TB }

func (panickingTB) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestInvalidIDFailsTheTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := tenontest.NewCluster(panickingTB{t})
		assert.PanicsWithValue(t, `tenontest: there is no running node "n4"`, func() { c.Engine("n4") })
		assert.PanicsWithValue(t, `tenontest: there is no running node "n5"`, func() { c.Kill("n5") })
		assert.PanicsWithValue(t, `tenontest: there is no node or client "n4"`, func() { c.Isolate("n4") })
		assert.PanicsWithValue(t, `tenontest: "n1" is not a killed node`, func() { c.Restart("n1") })
		assert.PanicsWithValue(t, `tenontest: the ID "n1" is in use`, func() { c.Dial("n1") })
	})
}
