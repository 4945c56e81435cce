package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

const (
	quotaPeriod   = 10 * time.Second
	quotaAttempts = 10
	maxWait       = 4 * time.Second // the timeout of a request for two permits
)

// limitVisits sends each IP address's requests through all the nodes.
func limitVisits(ctx context.Context, env *environment) (checks []Check, err error) {
	limit := rate.SlidingWindow(3, quotaPeriod)
	for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		var byAddress, byNode nodeLimiters
		for node, e := range env.engines {
			byAddress = append(byAddress, e.Limiter("limits/visits", limit).For(address))
			byNode = append(byNode, e.Limiter(fmt.Sprint("limits/visits/", node), limit).For(address))
		}
		check, _, err := sendExcessRequests(ctx, "visits from "+address, limit, quotaAttempts, byAddress, byNode)
		if err != nil {
			return nil, err
		}
		checks = append(checks, check)
	}
	return checks, nil
}

// sendExcessRequests sends n requests, more than limit allows, to a sliding window and to its control.
func sendExcessRequests(ctx context.Context, label string, limit rate.Limit, n int, limiters, control nodeLimiters) (Check, requestBatch, error) {
	actual, err := sendRequests(ctx, limiters, n, engine.Limiter.Allow)
	if err != nil {
		return Check{}, nil, err
	}
	controlResult, err := sendRequests(ctx, control, n, engine.Limiter.Allow)
	return actual.checkSliding(label, limit).withControl(controlResult.countAdmitted()), actual, err
}

// limitClients has a client on each node exhaust its own limit and a shared one. It then waits for
// two more permits of the shared limit.
func limitClients(ctx context.Context, env *environment) (checks []Check, err error) {
	limit := rate.SlidingWindow(5, quotaPeriod)
	shared, local := env.newLimiters("clients", limit)
	for client, l := range local {
		actual, err := sendRequests(ctx, nodeLimiters{l}, quotaAttempts, engine.Limiter.Allow)
		if err != nil {
			return nil, err
		}
		checks = append(checks, actual.checkSliding(fmt.Sprintf("permits from client %d's own limit", client+1), limit))
	}
	_, control := env.newLimiters("clients/control", limit)
	check, used, err := sendExcessRequests(ctx, "permits from the limit that they share", limit, quotaAttempts*len(shared), shared, control)
	if err != nil {
		return nil, err
	}

	result := waitResult{refill: interval{used.getInterval().start.Add(quotaPeriod), used.getInterval().end.Add(quotaPeriod)}}
	if result.longWait, err = waitForTwoPermits(ctx, shared.forCaller(1)); err != nil {
		return nil, err
	}
	if err := sleepContext(ctx, time.Until(result.refill.end)-time.Second); err != nil {
		return nil, err
	}
	result.shortWait, err = waitForTwoPermits(ctx, shared.forCaller(2))
	return append(append(checks, check), result.buildChecks()...), err
}

func waitForTwoPermits(ctx context.Context, l engine.Limiter) (r request, err error) {
	r.interval, err = timeCall(func() error {
		waitCtx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		_, err := l.Wait(waitCtx, 2)
		if r.admitted = err == nil; errors.Is(err, context.DeadlineExceeded) {
			return ctx.Err()
		}
		return err
	})
	return r, err
}

// A waitResult holds the results of waiting for permits of an exhausted limit.
type waitResult struct {
	refill              interval // the permits become available within this interval
	longWait, shortWait request  // started 10 s and 1 s before refill
}

func (r waitResult) buildChecks() []Check {
	isRefillReached := !r.longWait.end.Before(r.refill.start)
	isGrantedEarly := r.shortWait.admitted && r.shortWait.end.Before(r.refill.start)
	return []Check{
		checkAtMost("grants of 2 permits within 4 s, when 10 s away", boolToInt(isRefillReached), boolToInt(r.longWait.admitted)),
		checkEqual("grants of 2 permits within 4 s, when 1 s away", 1, boolToInt(r.shortWait.admitted)),
		checkEqual("grants before the permits were available", 0, boolToInt(isGrantedEarly)),
	}
}
