package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/private"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

// The schedules are in seconds, because simulating an hour of Raft heartbeats is slow.
func TestChangedScheduleHasNoPastOccurrences(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		changes := []struct {
			before, after periodic
		}{
			{periodic{Name: "cron", Cron: "10 * * * * *"}, periodic{Name: "cron", Cron: "15 * * * * *"}},
			{periodic{Name: "interval", Every: 10 * time.Second}, periodic{Name: "interval", Every: 15 * time.Second}},
			{periodic{Name: "zone", Cron: "10 * * * * *"}, periodic{Name: "zone", Cron: "10 * * * * *", Location: time.FixedZone("", -5)}},
			// The same schedule in another notation keeps its missed occurrence.
			{periodic{Name: "same", Cron: "10,14 * * * * *"}, periodic{Name: "same", Cron: "10-14/4 * * * * ?"}},
		}
		var instances []backgroundTask
		for _, change := range changes {
			instances = append(instances, startSchedule(t, m.queueA, change.before))
		}
		sleepUntil(12 * time.Second)
		require.Equal(t, []string{"00:10", "00:10", "00:10", "00:10"}, m.drainOccurrences(t, "04:05"))
		for _, instance := range instances {
			instance.stop()
		}

		// The second deployment finds the definition that the first one stored.
		sleepUntil(20 * time.Second)
		for _, expected := range [][]string{{"00:14"}, nil} {
			for i, change := range changes {
				instances[i].stop()
				instances[i] = startSchedule(t, m.queueB, change.after)
			}
			time.Sleep(time.Second)
			require.Equal(t, expected, m.drainOccurrences(t, "04:05"))
		}
		sleepUntil(31 * time.Second)
		require.Equal(t, []string{"00:30"}, m.drainOccurrences(t, "04:05"))
	})
}

func TestNightlyJobMovedByAnHourWaitsForTheNextNight(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		e := testcluster.NewMemoryEngine(t, engine.Config{})
		m := newMode(t, testcluster.Mode{A: e, B: e})
		instance := startSchedule(t, m.queueA, periodic{Name: "report", Cron: "0 2 * * *"})
		sleepUntil(14 * time.Hour)
		instance.stop()
		startSchedule(t, m.queueA, periodic{Name: "report", Cron: "0 3 * * *"})
		sleepUntil(28 * time.Hour)
		require.Equal(t, []string{"01-01 02:00", "01-02 03:00"}, m.drainOccurrences(t, "01-02 15:04"))
	})
}

func TestOverlappingDeploymentsOfferEachOccurrenceOnce(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		sleepUntil(5 * time.Second)
		startSchedule(t, m.queueA, periodic{Name: "report", Every: 6 * time.Second})
		startSchedule(t, m.queueB, periodic{Name: "report", Every: 4 * time.Second})
		var actual []string
		for second := 6; second <= 18; second++ {
			sleepUntil(time.Duration(second)*time.Second + maxLatency)
			actual = append(actual, m.drainOccurrences(t, "05")...)
		}
		require.Equal(t, []string{"06", "08", "12", "16", "18"}, actual)
	})
}

func TestStoredOccurrenceWithoutDefinitionIsComparedWithSchedule(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		sleepUntil(20 * time.Second)
		for name, expression := range map[string]string{"unchanged": "10,14 * * * * *", "changed": "15 * * * * *"} {
			key := machine.Key{DB: machine.InternalDatabase, Name: `"jobs"` + name}
			require.NoError(t, private.DispatcherOf(m.A).CallBlocking(m.ctx, machine.OpSet.Bind(machine.Set{Key: key, Value: `"2000-01-01T00:00:10Z"`})))
			startSchedule(t, m.queueA, periodic{Name: name, Cron: expression})
		}
		require.Equal(t, []string{"00:14"}, m.drainOccurrences(t, "04:05"))
	})
}

func TestScheduleRejectsStepLargerThanItsField(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startSchedule(t, m.queueA, periodic{Name: "report", Cron: "*/90 * * * *"}).waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrInvalid)
	})
}
