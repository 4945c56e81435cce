package bench

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const defaultCallers = 64 // concurrent callers, unless a benchmark sets another count

// Units of the metrics that a loadGenerator reports.
const (
	throughputUnit = "ops/s"
	p99Unit        = "p99-us"
	allocsUnit     = "allocs/op" // in the callers' process
)

// An operation is the work that one caller repeats.
type operation func(ctx context.Context) error

// cycleKeys returns an operation that visits keys round-robin, starting at a random index.
func cycleKeys(keys []string, visit func(ctx context.Context, i int) error) operation {
	i := rand.IntN(len(keys))
	return func(ctx context.Context) error {
		if i++; i == len(keys) {
			i = 0
		}
		return visit(ctx, i)
	}
}

// runConcurrently makes n calls from up to 1,000 goroutines. waitTimeout applies to each chunk of
// chunkSize calls, so that a slow system can complete a million.
func runConcurrently(b *testing.B, n int, call func(i int) error) {
	const callers, chunkSize = 1000, 100_000
	for start := 0; start < n; start += chunkSize {
		var group errgroup.Group
		end := min(start+chunkSize, n)
		for first := start; first < min(start+callers, end); first++ {
			group.Go(func() (err error) {
				for i := first; i < end && err == nil; i += callers {
					err = call(i)
				}
				return err
			})
		}
		waitForGroup(b, &group)
	}
}

// Phases of a round.
const (
	phaseWarmUp int32 = iota
	phaseMeasure
	phaseStop
)

// A loadGenerator runs a closed loop in which each caller repeats its operation. Its overhead per
// operation is an indirect call, a counter decrement and an atomic load of a cached flag. It is not
// safe for concurrent use.
type loadGenerator struct {
	b          *testing.B
	operations []operation
	window     time.Duration
	// One operation in sampleInterval is timed, because reading the clock can cost more than the
	// operation.
	sampleInterval int64
	samples        [][]time.Duration // latencies, indexed by caller
	totalOps       int64             // operations in all rounds, including warm-up
}

func newLoadGenerator(b *testing.B, callers int, prepare func(caller int) operation) *loadGenerator {
	l := &loadGenerator{b: b, window: settings.window, sampleInterval: 61, samples: make([][]time.Duration, callers)}
	for i := range callers {
		l.operations = append(l.operations, prepare(i))
	}
	return l
}

// newLoadWorkload returns a workload that runs a loadGenerator and has no verify step.
func newLoadWorkload(b *testing.B, callers int, prepare func(caller int) operation) workload {
	return workload{runRound: newLoadGenerator(b, callers, prepare).runRound}
}

// runRound starts the callers, warms up for a third of l.window, measures for l.window, and waits
// for the callers to stop.
func (l *loadGenerator) runRound() roundMetrics {
	var (
		phase         atomic.Int32
		totals        [phaseStop + 1]atomic.Int64
		group         errgroup.Group
		before, after runtime.MemStats
	)
	runtime.ReadMemStats(&before)
	startTime := time.Now()
	for caller := range l.operations {
		group.Go(func() error {
			counts, err := l.runCaller(caller, &phase)
			for p, measuredOps := range counts {
				totals[p].Add(measuredOps)
			}
			return err
		})
	}
	time.Sleep(l.window / 3)
	start := time.Now()
	phase.Store(phaseMeasure)
	time.Sleep(l.window)
	phase.Store(phaseStop)
	elapsed := time.Since(start)
	waitForGroup(l.b, &group)
	totalElapsed := time.Since(startTime)
	runtime.ReadMemStats(&after)

	measuredOps := totals[phaseMeasure].Load()
	totalOps := totals[phaseWarmUp].Load() + measuredOps + totals[phaseStop].Load()
	if measuredOps < 2*int64(len(l.operations)) { // With so few operations, the window boundaries would dominate the result.
		measuredOps, elapsed = totalOps, totalElapsed
	}
	l.totalOps += totalOps
	l.sampleInterval = measuredOps/4096 | 1
	metrics := roundMetrics{
		throughputUnit: float64(measuredOps) / elapsed.Seconds(),
		allocsUnit:     math.Round(10*float64(after.Mallocs-before.Mallocs)/float64(totalOps)) / 10,
	}
	if samples := slices.Concat(l.samples...); len(samples) > 0 {
		metrics[p99Unit] = 1000 * toMilliseconds(computeP99(samples))
	}
	return metrics
}

// runCaller runs one caller's loop for a round, and returns its operation count in each phase.
func (l *loadGenerator) runCaller(caller int, phase *atomic.Int32) (counts [phaseStop + 1]int64, err error) {
	// rueidis uses a slower code path for a cancellable context.
	ctx := context.Background()
	op, samples, opsUntilSample := l.operations[caller], l.samples[caller][:0], int64(caller)%l.sampleInterval
	for counts[phaseStop] == 0 && err == nil {
		if opsUntilSample--; opsUntilSample >= 0 {
			err = op(ctx)
		} else {
			start := time.Now()
			if err, opsUntilSample = op(ctx), l.sampleInterval-1; phase.Load() != phaseWarmUp {
				samples = append(samples, time.Since(start))
			}
		}
		counts[phase.Load()]++
	}
	l.samples[caller] = samples
	return counts, err
}

// waitForGroup waits for group, and fails tb on an error or after waitTimeout.
func waitForGroup(tb testing.TB, group *errgroup.Group) {
	tb.Helper()
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	select {
	case err := <-done:
		require.NoError(tb, err)
	case <-time.After(waitTimeout):
		tb.Fatalf("calls are still pending after %v", waitTimeout)
	}
}

// contextWithTimeout returns a context that is cancelled when tb ends or after waitTimeout.
func contextWithTimeout(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), waitTimeout)
	tb.Cleanup(cancel)
	return ctx
}

// computeP99 sorts samples in place, and returns their 99th percentile.
func computeP99(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)*99/100]
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func measureDuration(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// An idGenerator generates 16-byte IDs. Generators with different numbers never generate the same
// ID. It is not safe for concurrent use.
type idGenerator struct {
	last   uint64
	buffer string // IDs are generated in batches to amortize their cost
}

func newIDGenerator(number int) idGenerator { return idGenerator{last: uint64(number) << 40} }

func (s *idGenerator) next() (id string) {
	if s.buffer == "" {
		var raw [64 * 8]byte
		for i := 0; i < len(raw); i += 8 {
			s.last++
			binary.BigEndian.PutUint64(raw[i:], s.last)
		}
		s.buffer = hex.EncodeToString(raw[:])
	}
	id, s.buffer = s.buffer[:16], s.buffer[16:]
	return id
}

func makeIDs(n int) []string {
	source, ids := newIDGenerator(0), make([]string, n)
	for i := range ids {
		ids[i] = source.next()
	}
	return ids
}

// checkResult returns err if it is not nil, or an error with message if ok is false.
func checkResult(ok bool, err error, message string) error {
	if err == nil && !ok {
		return fmt.Errorf("unexpected result: %s", message)
	}
	return err
}

// discardResult discards a call's result and returns its error.
func discardResult[T any](_ T, err error) error { return err }

// checkTrue is checkResult for a call that returns a success flag.
func checkTrue(ok bool, err error) error { return checkResult(ok, err, "the call returned false") }

// checkFound is checkResult for a call that returns a value and a found flag.
func checkFound[T any](_ T, found bool, err error) error { return checkTrue(found, err) }
