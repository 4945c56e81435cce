package engine_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

type periodic = engine.Periodic[string]

func startSchedule(t *testing.T, q engine.Queue[string], job periodic) backgroundTask {
	return startBackgroundTask(t, func(ctx context.Context) error { return q.Schedule(ctx, job) })
}

// drainOccurrences acknowledges all due messages and returns their occurrence times, formatted with
// layout.
func (m mode) drainOccurrences(t *testing.T, layout string) (list []string) {
	t.Helper()
	synctest.Wait()
	for newResult(m.queueB.Counts(m.ctx)).requireOK(t).Ready > 0 {
		d := m.takeMessage(t, time.Minute)
		require.NoError(t, d.Ack(m.ctx))
		list = append(list, newResult(time.Parse(time.RFC3339Nano, d.Headers[engine.OccurrenceHeader])).requireOK(t).Format(layout))
	}
	return list
}

// sleepUntil sleeps until sinceMidnight after the start of fake time, which is midnight UTC on 1
// January 2000.
func sleepUntil(sinceMidnight time.Duration) {
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(sinceMidnight)))
}

func TestEachOccurrenceIsOfferedOnceAcrossInstances(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		job := periodic{Name: "report", Payload: "daily", Headers: engine.Headers{"team": "ops"}, Every: time.Second}
		var instances []backgroundTask
		for _, q := range []engine.Queue[string]{m.queueA, m.queueB, m.queueA, m.queueB} {
			instances = append(instances, startSchedule(t, q, job))
		}
		// The immediate Ack frees the message ID, so ID deduplication cannot be what prevents a
		// duplicate.
		for next := time.Now().Truncate(time.Second); len(instances) > 0; instances = instances[1:] {
			next = next.Add(time.Second)
			d := m.takeMessage(t, time.Minute)
			require.NoError(t, d.Ack(m.ctx))
			requireElapsed(t, next, 0)
			require.Equal(t, "daily", d.Payload)
			require.Equal(t, engine.Headers{"team": "ops", engine.OccurrenceHeader: next.UTC().Format(time.RFC3339Nano)}, d.Headers)
			require.True(t, strings.HasPrefix(d.ID, "report"))
			instances[0].stop()
			instances[0].waitForResult(t, maxLatency).requireOK(t)
		}
		time.Sleep(2 * time.Second)
		m.requireCounts(t, delay.Counts{})
	})
}

func TestCronJobsRunInTheirOwnTimeZones(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		startSchedule(t, m.queueA, periodic{Name: "utc", Cron: "7 0 0 * * *"})
		startSchedule(t, m.queueA, periodic{Name: "india", Cron: "8 30 5 * * SAT", Location: time.FixedZone("IST", 5*3600+1800)})
		startSchedule(t, m.queueA, periodic{Name: "tokyo", Cron: "9 0 0 * * *", Location: time.FixedZone("JST", 9*3600)})
		sleepUntil(10 * time.Second)
		require.Equal(t, []string{"00:00:07", "00:00:08"}, m.drainOccurrences(t, time.TimeOnly))
	})
}

func TestOccurrencesMissedDuringRestartAreCoalesced(t *testing.T) {
	forEachDurableMode(t, func(t *testing.T, m mode, restart restartFunc) {
		job := periodic{Name: "report", Every: 30 * time.Second}
		instance := startSchedule(t, m.queueA, job)
		sleepUntil(35 * time.Second)
		require.Equal(t, []string{"00:00:30"}, m.drainOccurrences(t, time.TimeOnly))

		m = restart(0)
		instance.waitForResult(t, maxLatency).requireErrorIs(t, engine.ErrClosed)
		startSchedule(t, m.queueA, job)
		require.Empty(t, m.drainOccurrences(t, time.TimeOnly))

		m = restart(time.Hour)
		startSchedule(t, m.queueA, job)
		require.Equal(t, []string{"00:01:00", "01:00:00", "01:00:30"}, m.drainOccurrences(t, time.TimeOnly))
	})
}

func TestScheduleSurvivesOutage(t *testing.T) {
	forEachClusterMode(t, func(t *testing.T, m mode) {
		instance := startSchedule(t, m.queueA, periodic{Name: "report", Every: 10 * time.Second})
		sleepUntil(9 * time.Second)
		m.Cluster.Net.Isolate(m.hostA)
		sleepUntil(25 * time.Second)
		m.Cluster.Net.Heal()
		sleepUntil(35 * time.Second)
		instance.requireBlocked(t, 0)
		require.Equal(t, []string{"00:00:10", "00:00:20", "00:00:30"}, m.drainOccurrences(t, time.TimeOnly))
	})
}

// No engine runs while the test sleeps until each DST transition.
func TestNightlyJobRunsOnceAcrossDSTTransitions(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		berlin := newResult(time.LoadLocation("Europe/Berlin")).requireOK(t)
		for _, night := range []struct {
			start    time.Time
			expected string
		}{
			{time.Date(2000, 3, 26, 0, 0, 0, 0, berlin), "03-26 01:00"},
			{time.Date(2000, 10, 29, 0, 0, 0, 0, berlin), "10-29"},
		} {
			time.Sleep(time.Until(night.start))
			e := newResult(engine.New(engine.Config{})).requireOK(t)
			m := newMode(t, testcluster.Mode{A: e, B: e})
			startSchedule(t, m.queueA, periodic{Name: "backup", Cron: "30 2 * * *", Location: berlin})
			time.Sleep(6 * time.Hour)
			require.Equal(t, []string{night.expected}, m.drainOccurrences(t, "01-02 15:04"[:len(night.expected)]))
			require.NoError(t, e.Close())
		}
	})
}
