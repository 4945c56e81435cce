package machine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
	"github.com/tenon/tenon/lock"
)

func claimLock(t testing.TB, m *Machine, name string) {
	_, err := m.locks.Acquire(0, name, lock.Request{Owner: 1, Capacity: 1, Weight: 1}, true)
	require.NoError(t, err)
}

func putMessage(m *Machine, queue string, message delay.Message) {
	message.Serial = m.nextID()
	m.editQueue(queue, func(q *delay.Queue) { q.Restore(message) })
}

func TestCollectStatsListsTopEntriesAndTotals(t *testing.T) {
	m := New()
	for i := range 3 * rowsPerYield {
		claimLock(t, m, fmt.Sprint("lock", i))
		putMessage(m, fmt.Sprint("queue", i), delay.Message{ID: "a", Due: time.Hour})
	}
	for i := range 20 {
		claimLock(t, m, "lock5000")
		putMessage(m, "queue5000", delay.Message{ID: fmt.Sprint(i), Reason: "bad", Payload: "x" + strings.Repeat("é", 500)})
	}
	putMessage(m, "queue6000", delay.Message{ID: "late", Due: time.Second})
	for i := range maxScannedDeadLetters + 1 {
		putMessage(m, "dead-letters", delay.Message{ID: fmt.Sprint(i), Reason: "bad"})
	}

	yieldCount := 0
	s := m.CollectStats(clock.Timestamp{Lease: time.Minute, Due: time.Minute}, func() { yieldCount++ })
	assert.GreaterOrEqual(t, yieldCount, 6)
	assert.Equal(t, 3*rowsPerYield, s.Locks.Count)
	require.Len(t, s.Locks.List, maxListedNames)
	assert.Equal(t, "lock5000", s.Locks.List[0].Name)
	assert.Equal(t, 20, s.Locks.List[0].Waiters)
	assert.Len(t, s.Locks.List[0].Claims, maxListedClaims)

	assert.Equal(t, Backlog{Waiting: 3*rowsPerYield + 1, Dead: maxScannedDeadLetters + 21, Lateness: 59 * time.Second}, s.Queues.Backlog)
	require.Len(t, s.Queues.List, maxListedNames)
	assert.Empty(t, s.Queues.List[0].Letters)
	require.Len(t, s.Queues.List[1].Letters, maxListedDeadLetters)
	assert.Equal(t, "x"+strings.Repeat("é", 99)+"…", s.Queues.List[1].Letters[0].Payload)

	used, _ := m.MemoryUsage()
	assert.Equal(t, used, s.MemoryByKind["locks"]+s.MemoryByKind["queues"])
}

func TestCollectStatsToleratesDeletesDuringYield(t *testing.T) {
	m := New()
	const names = 2 * rowsPerYield
	for i := range names {
		claimLock(t, m, fmt.Sprint(i))
		putMessage(m, fmt.Sprint(i), delay.Message{ID: "a"})
	}
	yieldCount := 0
	s := m.CollectStats(clock.Timestamp{}, func() {
		if yieldCount++; yieldCount == 1 {
			m.locks.EndOwner(0, 1)
			return
		}
		for i := range names {
			m.editQueue(fmt.Sprint(i), func(q *delay.Queue) { q.Cancel("a") })
		}
	})
	assert.Empty(t, s.Locks.List[0].Claims)
	assert.Less(t, s.Queues.Waiting, names)
}

func TestEveryErrorHasName(t *testing.T) {
	assert.Len(t, errorNames, len(errorCodes))
}

func TestOperationCountersDoNotAllocate(t *testing.T) {
	counters, call, full := new(OperationCounters), OpSet.Bind(Set{}), EncodeError(validate.ErrFull)
	assert.Zero(t, testing.AllocsPerRun(9, func() {
		counters.CountCall(call, full)
		counters.Count(OpSet.Code(), validate.ErrWrongType)
	}))
	assert.Equal(t, []OperationStats{{"key_set", 20, map[string]uint64{"full": 10, "wrong_type": 10}}}, counters.Operations())
}

func TestOperationCountersCountPipelineCommands(t *testing.T) {
	newExecuted := func(err error) Command {
		return Command{encodedResult: wire.Marshal((&Command{Err: err}).outcomeFields)}
	}
	set := []Call{OpSet.Bind(Set{})}
	counters := new(OperationCounters)
	counters.CountCall(&Pipeline{Done: 4, Commands: []Command{
		{Steps: set}, {Steps: set, Err: validate.ErrFull}, newExecuted(nil), newExecuted(fmt.Errorf("%w%200s", validate.ErrTooLarge, "")), {Steps: set},
	}}, nil)
	counters.CountCall(new(Pipeline), EncodeError(validate.ErrSessionEnded))
	counters.CountCall(nil, EncodeError(validate.ErrUnsupported))
	assert.Equal(t, []OperationStats{
		{"key_set", 2, map[string]uint64{"full": 1}},
		{"pipeline", 1, map[string]uint64{"session_ended": 1}},
		{"script", 2, map[string]uint64{"too_large": 1}},
		{"unknown", 1, map[string]uint64{"unsupported": 1}},
	}, counters.Operations())
}

func BenchmarkCountOperation(b *testing.B) {
	counters, call, result := new(OperationCounters), OpSet.Bind(Set{}), []byte{0}
	for b.Loop() {
		counters.CountCall(call, result)
	}
}

// BenchmarkCollectStats also reports how long CollectStats blocks a write, with a million entries.
func BenchmarkCollectStats(b *testing.B) {
	for _, c := range []struct {
		name string
		add  func(m *Machine, i int)
	}{
		{"locks", func(m *Machine, i int) { claimLock(b, m, fmt.Sprint(i)) }},
		{"queues", func(m *Machine, i int) { putMessage(m, fmt.Sprint(i), delay.Message{ID: "a"}) }},
		{"messages", func(m *Machine, i int) { putMessage(m, "q", delay.Message{ID: fmt.Sprint(i)}) }},
		{"dead", func(m *Machine, i int) {
			putMessage(m, fmt.Sprint(i/maxScannedDeadLetters), delay.Message{ID: fmt.Sprint(i), Reason: "bad"})
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			m := New()
			for i := range 1_000_000 {
				c.add(m, i)
			}
			var holdTimes []time.Duration
			var since time.Time
			yieldLock := func() { holdTimes, since = append(holdTimes, time.Since(since)), time.Now() }
			for b.Loop() {
				since = time.Now()
				m.CollectStats(clock.Timestamp{}, yieldLock)
				yieldLock()
			}
			slices.Sort(holdTimes)
			b.ReportMetric(float64(holdTimes[len(holdTimes)*99/100]), "p99-hold-ns")
			b.ReportMetric(float64(slices.Max(holdTimes)), "max-hold-ns")
		})
	}
}
