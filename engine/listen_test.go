package engine_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

type event = engine.Event[string]

func TestListenerReceivesSelectedChangesWithValues(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		all := newResult(m.keysB.Listen(m.ctx, "c", engine.AnyChange)).requireOK(t)
		removals := newResult(m.keysB.Listen(m.ctx, "", engine.Deleted|engine.Expired)).requireOK(t)
		require.NoError(t, m.keysA.Set(m.ctx, "c1", "a", engine.Forever))
		newResult(m.keysA.SetIfAbsent(m.ctx, "c1", "unwritten", engine.Forever)).requireEqual(t, false)
		require.NoError(t, m.keysA.Set(m.ctx, "other", "b", time.Second))
		require.NoError(t, newCartHash(m.A).Set(m.ctx, "f", "v", time.Second))
		newResult(m.A.Counter("count").Add(m.ctx, 2)).requireOK(t)
		newResult(m.keysA.Delete(m.ctx, "c1")).requireEqual(t, true)
		newResult(m.keysA.Expire(m.ctx, "count", time.Second)).requireEqual(t, true)
		deleted := event{Change: engine.Deleted, Key: "c1", Value: "a"}
		requireEvents(t, removals, deleted)
		time.Sleep(time.Second)
		expired := event{Change: engine.Expired, Key: "count", Value: "2"}
		requireEvents(t, removals, event{Change: engine.Expired, Key: "other", Value: "b"}, expired)
		requireEvents(t, all, event{Change: engine.Changed, Key: "c1", Value: "a"}, event{Change: engine.Changed, Key: "count", Value: "2"}, deleted, expired)
	})
}

func TestHashListenerReceivesEventPerField(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		h, s := newCartHash(m.A), newResult(newCartHash(m.B).Listen(m.ctx, engine.AnyChange)).requireOK(t)
		newEvent := func(change engine.Change, field string) event {
			return event{Change: change, Key: "cart", Field: field, Value: "of " + field}
		}
		require.NoError(t, engine.NewHash(m.A, "cart2", engine.String()).Set(m.ctx, "a", "v", time.Second))
		for i, field := range []string{"a", "b", "c", "d"} {
			require.NoError(t, h.Set(m.ctx, field, "of "+field, cmp.Or(time.Duration(i)*time.Second, engine.Forever)))
			requireEvents(t, s, newEvent(engine.Changed, field))
		}
		newResult(h.Delete(m.ctx, "d")).requireEqual(t, true)
		time.Sleep(time.Second)
		newResult(m.keysA.Delete(m.ctx, "cart")).requireEqual(t, true)
		requireEvents(t, s, newEvent(engine.Deleted, "d"), newEvent(engine.Expired, "b"), newEvent(engine.Deleted, "a"), newEvent(engine.Deleted, "c"))
	})
}

func TestExpiryEventsArriveOnTimeAfterLongIdlePeriod(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		idle := 2 * time.Hour
		if m.Name != "memory" { // heartbeats and keep-alives make idle time slow to simulate
			idle = time.Duration(scaleSize(int(time.Minute)))
		}
		s, keys := newResult(m.keysB.Listen(m.ctx, "", engine.Expired)).requireOK(t), generateNames("k", 1500)
		time.Sleep(idle)
		startTime := time.Now()
		require.NoError(t, m.commitTx(func(tx *engine.Tx) {
			for _, key := range keys {
				m.keysA.In(tx).Set(key, "of "+key, time.Second)
			}
		}))
		ctx := contextWithTimeout(t, 2*time.Second)
		for _, key := range keys {
			newResult(s.Receive(ctx)).requireEqual(t, event{Change: engine.Expired, Key: key, Value: "of " + key})
			requireElapsed(t, startTime, time.Second)
		}
	})
}

func TestExpiryDuringAnElectionIsDeliveredOnce(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		s := newResult(m.keysB.Listen(m.ctx, "", engine.Expired)).requireOK(t)
		require.NoError(t, m.keysA.Set(m.ctx, "k", "v", maxLatency))
		m.Cluster.Kill(m.Cluster.Leader())
		newResult(s.Receive(contextWithTimeout(t, failoverTimeout))).requireEqual(t, event{Change: engine.Expired, Key: "k", Value: "v"})
		time.Sleep(failoverTimeout)
		requireEvents(t, s)
	})
}

func TestOnlyTheElectedListenerHandlesAnExpiry(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		handled := make(chan string, 10)
		startInstance := func(e *engine.Engine, name string) {
			startFunc(func() error {
				lease, err := e.Election("expiries").Campaign(m.ctx, name)
				if err != nil {
					return err
				}
				s, err := engine.NewKeys(e, engine.String()).Listen(m.ctx, "", engine.Expired)
				for err == nil {
					var expiry event
					if expiry, err = s.Receive(lease.Context()); err == nil {
						handled <- name + " " + expiry.Key
					}
				}
				return err
			})
			time.Sleep(maxLatency)
		}
		startInstance(m.A, "a")
		startInstance(m.B, "b")
		require.NoError(t, m.keysB.Set(m.ctx, "first", "v", time.Second))
		require.NoError(t, m.keysB.Set(m.ctx, "second", "v", sessionTimeout+2*time.Second))
		require.Equal(t, "a first", receiveWithTimeout(t, handled, time.Second+maxLatency))
		m.Cluster.Net.Isolate(m.hostA)
		require.Equal(t, "b second", receiveWithTimeout(t, handled, 2*sessionTimeout))
		m.Cluster.Net.Heal()
		time.Sleep(sessionTimeout)
		require.Empty(t, handled)
	})
}
