package bench

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenon/tenon/bench/internal/report"
)

// addedDelayUnit is the unit of the delay that a latencyInjector actually added.
const addedDelayUnit = "added-ms"

func listAddedRoundTrips() []time.Duration {
	return []time.Duration{0, 500 * time.Microsecond, 2 * time.Millisecond}
}
func listNetworkCallerCounts() []int { return []int{1, defaultCallers, 256} }

// BenchmarkNetwork is BenchmarkLockPairs with time added to every round trip,
// between members and from a client.
func BenchmarkNetwork(b *testing.B) {
	run := func(mode string, start func(*testing.B, *latencyInjector) tenonInstance) {
		b.Run(mode, func(b *testing.B) {
			injectors, engines := make([]*latencyInjector, len(listAddedRoundTrips())), make([]tenonInstance, len(listAddedRoundTrips()))
			for i, added := range listAddedRoundTrips() {
				if added > 0 {
					injectors[i] = &latencyInjector{RoundTrip: added}
				}
				engines[i] = start(b, injectors[i])
			}
			forEachCallerCount(b, listNetworkCallerCounts(), func(b *testing.B, callers int) {
				runner := newComparison(b, getGroupName(b))
				for i, added := range listAddedRoundTrips() {
					runner.addSystem(added.String(), injectors[i].withDelayMetric(newLockPairWorkload(b, callers, newTenonMutexFactory(b, engines[i]))))
				}
				runner.run(getMatrixRounds())
			})
		})
	}
	run(tenonLeader, func(b *testing.B, latency *latencyInjector) tenonInstance { return startMember(b, true, latency) })
	run(tenonRemote, func(b *testing.B, latency *latencyInjector) tenonInstance {
		return startCluster(b, latency).dialClient(b)
	})
}

// A latencyInjector delays the data that the dialing side of a connection writes by RoundTrip,
// without blocking the writer. A nil latencyInjector adds no delay. It is safe for concurrent use.
type latencyInjector struct {
	RoundTrip              time.Duration
	writeCount, totalDelay atomic.Int64 // writes in this process, and their total delay in nanoseconds
}

// withDelayMetric adds the mean delay measured in this process to the metrics of each round of w.
func (injector *latencyInjector) withDelayMetric(w workload) workload {
	if injector == nil {
		return w
	}
	return workload{runRound: func() roundMetrics {
		writes, totalDelay := injector.writeCount.Load(), injector.totalDelay.Load()
		metrics := w.runRound()
		metrics[addedDelayUnit] = toMilliseconds(time.Duration((injector.totalDelay.Load() - totalDelay) / max(injector.writeCount.Load()-writes, 1)))
		return metrics
	}}
}

func (injector *latencyInjector) dialFunc() func(context.Context, string) (net.Conn, error) {
	if injector == nil {
		return nil
	}
	return func(ctx context.Context, addr string) (net.Conn, error) {
		timer, err := newHighResTimer()
		if err != nil {
			return nil, err
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			timer.Close()
			return nil, err
		}
		c := &delayedConn{Conn: conn, packets: make(chan packet, 1024)}
		c.ctx, c.cancel = context.WithCancel(context.Background())
		go injector.deliver(c, timer)
		return c, nil
	}
}

func (injector *latencyInjector) deliver(c *delayedConn, timer highResTimer) {
	defer timer.Close()
	defer c.Close()
	for {
		select {
		case p := <-c.packets:
			if timer.sleep(injector.RoundTrip-time.Since(p.sent)) != nil {
				return
			}
			injector.writeCount.Add(1)
			injector.totalDelay.Add(int64(time.Since(p.sent)))
			if _, err := c.Conn.Write(p.data); err != nil {
				return
			}
		case <-c.ctx.Done():
			return
		}
	}
}

type delayedConn struct {
	net.Conn
	packets chan packet
	ctx     context.Context
	cancel  context.CancelFunc
}

type packet struct {
	data []byte
	sent time.Time
}

func (c *delayedConn) Write(data []byte) (int, error) {
	select {
	case c.packets <- packet{bytes.Clone(data), time.Now()}:
		return len(data), nil
	case <-c.ctx.Done():
		return 0, net.ErrClosed
	}
}

func (c *delayedConn) Close() error {
	c.cancel()
	return c.Conn.Close()
}

// buildNetworkTable returns a table of the throughput for each caller location and added round-trip
// time.
func buildNetworkTable(level detailLevel) func(report.Results) *report.Table {
	return func(results report.Results) *report.Table {
		table := report.NewTable("Callers in", "Added RTT, ms", "Measured delay, ms", "1 caller", "64 callers", "256 callers", "p99 with 64 callers, µs")
		for _, system := range []string{tenonLeader, tenonRemote} {
			group := func(callers int) string { return fmt.Sprint("Network/", system, "/callers=", callers) }
			for _, added := range listAddedRoundTrips() {
				if _, ok := results.Summarize(group(defaultCallers), added.String(), throughputUnit); !ok {
					continue
				}
				row := []string{getCallerLocation(system), report.FormatNumber(toMilliseconds(added)), formatMedian(results, group(defaultCallers), added.String(), addedDelayUnit)}
				for _, callers := range listNetworkCallerCounts() {
					row = append(row, formatResult(results, group(callers), added.String(), throughputUnit, level))
				}
				table.AddRow(append(row, formatMedian(results, group(defaultCallers), added.String(), p99Unit))...)
			}
		}
		return table
	}
}
