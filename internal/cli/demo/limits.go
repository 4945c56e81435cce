package demo

import (
	"context"
	"slices"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

// runLimits runs its three sections concurrently, and always in real time: on a loaded machine,
// requests would miss the boundary of a window a tenth as long.
func runLimits(ctx context.Context, env *environment) (Output, error) {
	env.logProgress("two bursts at four limiters, visits by address, and permits by client (10 s)")
	var bursts []Check
	var chart Chart
	var visits, permits []Check
	err := runAllParallel(ctx,
		func(ctx context.Context) (err error) { bursts, chart, err = compareAlgorithms(ctx, env); return err },
		func(ctx context.Context) (err error) { visits, err = limitVisits(ctx, env); return err },
		func(ctx context.Context) (err error) { permits, err = limitClients(ctx, env); return err })
	return Output{
		Description: "Requests come through all three nodes. Expected counts depend on their response times.",
		Control:     "the same limits, but each node counts separately.",
		Checks: slices.Concat(
			setSection("150 per 3 s: 150 on each side of a window boundary", bursts...),
			setSection("3 visits per 10 s for each address, of 10 tried", visits...),
			setSection("5 permits per 10 s; three clients, each requesting 10", permits...)),
		Charts: []Chart{chart},
	}, err
}

// nodeLimiters holds one handle of a limiter per node.
type nodeLimiters = nodeHandles[engine.Limiter]

// newLimiters returns a limiter that all nodes share, and one that is local to each node.
func (env *environment) newLimiters(name string, limit rate.Limit) (shared, local nodeLimiters) {
	for _, e := range env.engines {
		l := e.Limiter("limits/"+name, limit)
		shared, local = append(shared, l), append(local, l.PerEngine())
	}
	return shared, local
}

// A request is a call for one permit.
type request struct {
	interval
	admitted bool
}

// A requestBatch is a non-empty list of requests.
type requestBatch []request

// A permitFunc is [engine.Limiter.Allow] or [engine.Limiter.Wait].
type permitFunc func(engine.Limiter, context.Context, int64) (rate.Decision, error)

// sendRequests makes n concurrent requests, distributed over limiters.
func sendRequests(ctx context.Context, limiters nodeLimiters, n int, requestPermit permitFunc) (requestBatch, error) {
	batch := make(requestBatch, n)
	return batch, runParallel(ctx, n, func(ctx context.Context, caller int) (err error) {
		r := &batch[caller]
		r.interval, err = timeCall(func() error {
			decision, err := requestPermit(limiters.forCaller(caller), ctx, 1)
			r.admitted = decision.Allowed
			return err
		})
		return err
	})
}

func (batch requestBatch) countAdmitted() int {
	return countIf(batch, func(r request) bool { return r.admitted })
}

// getInterval returns the smallest interval that covers all the requests.
func (batch requestBatch) getInterval() interval {
	return interval{
		slices.MinFunc(batch, func(a, b request) int { return a.start.Compare(b.start) }).start,
		slices.MaxFunc(batch, func(a, b request) int { return a.end.Compare(b.end) }).end,
	}
}

// getAdmissionTimes returns the sorted end times of the admitted requests, relative to the earliest
// start.
func (batch requestBatch) getAdmissionTimes() (times []time.Duration) {
	start := batch.getInterval().start
	for _, r := range batch {
		if r.admitted {
			times = append(times, r.end.Sub(start))
		}
	}
	slices.Sort(times)
	return times
}

// checkSliding expects a sliding window to admit its permits, and no more unless
// the requests took longer than its period.
func (batch requestBatch) checkSliding(label string, limit rate.Limit) Check {
	permits, periods := int(limit.Permits), 1+int(batch.getInterval().duration()/limit.Period)
	return checkInRange(label, permits, min(permits*periods, len(batch)), batch.countAdmitted())
}
