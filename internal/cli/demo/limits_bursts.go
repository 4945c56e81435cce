package demo

import (
	"context"
	"slices"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

const (
	burstSize      = 150 // requests per burst, and permits per period
	burstPeriod    = 3 * time.Second
	permitInterval = burstPeriod / burstSize
	boundaryMargin = 200 * time.Millisecond // from each burst to the window boundary
)

// compareAlgorithms sends the same two bursts to a limiter of each algorithm.
func compareAlgorithms(ctx context.Context, env *environment) ([]Check, Chart, error) {
	limits := []rate.Limit{
		rate.FixedWindow(burstSize, burstPeriod),
		rate.SlidingWindow(burstSize, burstPeriod),
		rate.TokenBucket(burstSize, burstPeriod, burstSize),
		rate.LeakyBucket(burstSize, burstPeriod),
	}
	actual, control := make([]burstResult, len(limits)), make([]burstResult, len(limits))
	err := runParallel(ctx, len(limits), func(ctx context.Context, i int) error {
		shared, local := env.newLimiters(limits[i].Algorithm.String(), limits[i])
		return runAllParallel(ctx,
			func(ctx context.Context) error { return actual[i].sendBursts(ctx, shared, limits[i]) },
			func(ctx context.Context) error { return control[i].sendBursts(ctx, local, limits[i]) })
	})
	if err != nil {
		return nil, Chart{}, err
	}
	var checks []Check
	var series []eventSeries
	for i, result := range actual {
		checks = append(checks, result.buildChecks(control[i])...)
		series = append(series, eventSeries{result.limit.Algorithm.String(), result.getAllRequests().getAdmissionTimes()})
	}
	return checks, newChart("Requests admitted, by time since the first burst", 3, series...), nil
}

type burstResult struct {
	limit                 rate.Limit
	windowStart, boundary time.Time // one fixed window is guaranteed to cover this interval
	before, after         requestBatch
}

// sendBursts sends one burst on each side of a window boundary. Requests to a leaky bucket block
// until they are admitted.
func (r *burstResult) sendBursts(ctx context.Context, limiters nodeLimiters, limit rate.Limit) error {
	r.limit, r.boundary = limit, time.Now().Add(boundaryMargin)
	latestBoundary := r.boundary
	if limit.Algorithm == rate.Fixed {
		// Windows are aligned to a key's first request, so firstRequests only sets the alignment,
		// and the bursts surround the end of the second window.
		firstRequests, err := sendRequests(ctx, limiters, len(limiters), engine.Limiter.Allow)
		if err != nil {
			return err
		}
		r.windowStart = firstRequests.getInterval().end.Add(burstPeriod)
		r.boundary, latestBoundary = firstRequests.getInterval().start.Add(2*burstPeriod), r.windowStart.Add(burstPeriod)
	}
	requestPermit := permitFunc(engine.Limiter.Allow)
	if limit.Algorithm == rate.Leaky {
		requestPermit = engine.Limiter.Wait
	}
	burst := func(batch *requestBatch, at time.Time) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			if err = sleepContext(ctx, time.Until(at)); err == nil {
				*batch, err = sendRequests(ctx, limiters, burstSize, requestPermit)
			}
			return err
		}
	}
	return runAllParallel(ctx, burst(&r.before, r.boundary.Add(-boundaryMargin)), burst(&r.after, latestBoundary.Add(boundaryMargin)))
}

func (r burstResult) getAllRequests() requestBatch {
	return slices.Concat(r.before, r.after)
}

// buildChecks accepts exactly the counts that are possible if each request was decided at some time
// between its start and its end.
func (r burstResult) buildChecks(control burstResult) []Check {
	all, name := r.getAllRequests(), r.limit.Algorithm.String()
	actual, controlResult := all.countAdmitted(), control.getAllRequests().countAdmitted()
	switch r.limit.Algorithm {
	case rate.Fixed:
		inWindowCount := countIf(r.before, func(req request) bool { return req.start.After(r.windowStart) && req.end.Before(r.boundary) })
		return []Check{checkInRange(name+": admits both bursts", burstSize+inWindowCount, 2*burstSize, actual).withControl(controlResult)}
	case rate.Sliding:
		return []Check{all.checkSliding(name+": admits one burst", r.limit).withControl(controlResult)}
	case rate.Token:
		refilled := func(d time.Duration) int { return burstSize + min(max(int(d/permitInterval), 0), burstSize) }
		gap := r.after.getInterval().start.Sub(r.before.getInterval().end)
		return []Check{checkInRange(name+": admits its burst and the refill", refilled(gap), refilled(all.getInterval().duration()), actual).withControl(controlResult)}
	default:
		return []Check{
			checkEqual(name+": admits all, as they wait", 2*burstSize, actual).withControl(controlResult),
			checkEqual(name+": admitted faster than one per "+permitInterval.String(), 0, r.countEarlyAdmissions()).withControl(control.countEarlyAdmissions()),
		}
	}
}

// countEarlyAdmissions counts the requests that were admitted earlier than one per permitInterval
// allows.
func (r burstResult) countEarlyAdmissions() (n int) {
	for index, at := range r.getAllRequests().getAdmissionTimes() {
		n += boolToInt(at < time.Duration(index)*permitInterval)
	}
	return n
}
