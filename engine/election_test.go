package engine_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func startWatch(ctx context.Context, el engine.Election) <-chan callResult[engine.Leader] {
	updates := make(chan callResult[engine.Leader], 100)
	go func() {
		defer close(updates)
		for leader, err := range el.Watch(ctx) {
			updates <- newResult(leader, err)
		}
	}()
	synctest.Wait()
	return updates
}

func TestEveryWatcherSeesEachLeaderChange(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		a, b := m.A.Election("resource"), m.B.Election("resource")
		watchers := []<-chan callResult[engine.Leader]{startWatch(m.ctx, a), startWatch(m.ctx, b)}
		requireState := func(expected engine.Leader) {
			t.Helper()
			for _, updates := range watchers {
				receiveWithTimeout(t, updates, maxLatency).requireEqual(t, expected)
			}
			leader := newOptional(b.Leader(m.ctx))
			leader.callResult.requireEqual(t, expected)
			require.Equal(t, expected != engine.Leader{}, leader.found)
		}
		requireState(engine.Leader{})

		ann := newResult(a.Campaign(m.ctx, "ann")).requireOK(t)
		requireState(engine.Leader{Name: "ann", Token: ann.Token()})
		candidate := startCall(func() (*engine.Lease, error) { return b.Campaign(m.ctx, "bob") })
		candidate.requireBlocked(t, time.Second)
		require.NoError(t, ann.Release())
		requireState(engine.Leader{Name: "bob", Token: candidate.waitForResult(t, maxLatency).requireOK(t).Token()})
		newResult(m.lockA.ForceRelease(m.ctx)).requireEqual(t, 1)
		requireState(engine.Leader{})
	})
}

func TestSlowWatcherSkipsToTheLatestLeader(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		next, stop := iter.Pull2(m.B.Election("resource").Watch(m.ctx))
		defer stop()
		leader, err, _ := next()
		newResult(leader, err).requireEqual(t, engine.Leader{})
		require.NoError(t, newResult(m.A.Election("resource").Campaign(m.ctx, "ann")).requireOK(t).Release())
		bob := newResult(m.A.Election("resource").Campaign(m.ctx, "bob")).requireOK(t)
		leader, err, _ = next()
		newResult(leader, err).requireEqual(t, engine.Leader{Name: "bob", Token: bob.Token()})
	})
}

func TestWatchReturnsContextErrorWithoutErrUnknown(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		updates := startWatch(contextWithTimeout(t, time.Second), m.B.Election("resource"))
		receiveWithTimeout(t, updates, maxLatency).requireOK(t)
		last := receiveWithTimeout(t, updates, 2*time.Second)
		last.requireErrorIs(t, context.DeadlineExceeded)
		require.NotErrorIs(t, last.err, engine.ErrUnknown)
		_, more := <-updates
		require.False(t, more)
	})
}

func TestWatcherSeesElectedLeaderCrash(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		newResult(m.A.Election("resource").Campaign(m.ctx, "ann")).requireOK(t)
		updates := startWatch(m.ctx, m.B.Election("resource"))
		require.Equal(t, "ann", receiveWithTimeout(t, updates, maxLatency).requireOK(t).Name)
		m.crashEngineA(t)
		receiveWithTimeout(t, updates, sessionTimeout).requireEqual(t, engine.Leader{})
	})
}

func TestWatchSurvivesSessionExpiry(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		updates := startWatch(m.ctx, m.A.Election("resource"))
		receiveWithTimeout(t, updates, maxLatency).requireOK(t)
		m.Cluster.Net.Isolate(m.hostA)
		time.Sleep(sessionTimeout + time.Second)
		newResult(m.B.Election("resource").Campaign(m.ctx, "bob")).requireOK(t)
		m.Cluster.Net.Heal()
		require.Equal(t, "bob", receiveWithTimeout(t, updates, sessionTimeout).requireOK(t).Name)
	})
}

func TestElectionDoHoldsLeadershipWhileCallbackRuns(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		err := m.A.Election("resource").Do(m.ctx, "ann", func(ctx context.Context, lease *engine.Lease) error {
			newOptional(m.B.Election("resource").Leader(ctx)).requireEqual(t, engine.Leader{Name: "ann", Token: lease.Token()})
			return errInjected
		})
		require.ErrorIs(t, err, errInjected)
		require.False(t, newOptional(m.B.Election("resource").Leader(m.ctx)).found)
	})
}
