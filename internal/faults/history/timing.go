package history

import (
	"cmp"
	"slices"
	"time"
)

// wallClockTolerance is how far ahead due time may be after an outage. The outage is measured by
// the wall clock, which a leader tracks only to the millisecond.
const wallClockTolerance = 2 * time.Millisecond

// overlaps reports whether any operation overlaps the interval [from, to].
func (h History) overlaps(from, to time.Duration) bool {
	return slices.ContainsFunc(h, func(op Op) bool { return op.Call <= to && from <= op.Return })
}

func checkMessages(h History) error {
	clockSkews, drained := h.FilterByKind(ClockSkew), len(h.FilterByKind(Drained)) > 0
	messages := map[string]History{}
	for _, op := range h.FilterByKind(Offer, Take, Ack).filter(Op.mayHaveApplied) {
		if op.Kind != Take || op.Succeeded() {
			messages[op.Item] = append(messages[op.Item], op)
		}
	}
	for _, ops := range messages {
		if reason := findMessageAnomaly(ops, clockSkews, drained); reason != "" {
			return newViolation(reason, ops...)
		}
	}
	return nil
}

// findMessageAnomaly describes the anomaly in the operations on one message, or returns "". The
// message's ID was offered at most once.
func findMessageAnomaly(ops, clockSkews History, drained bool) string {
	offers, takes, acks := ops.FilterByKind(Offer), ops.FilterByKind(Take), ops.FilterByKind(Ack)
	if len(offers) == 0 {
		return "a message was delivered without a successful offer"
	}
	offer, acked := offers[0], acks.filter(Op.Succeeded)
	for _, take := range takes {
		if take.Return+wallClockTolerance < offer.Call+offer.Duration && !clockSkews.overlaps(offer.Call, take.Return) {
			return "a message was delivered early"
		}
		if len(acked) > 0 && (take.Call > acked[0].Return || take.N > acked[0].N) {
			return "a message was delivered after its acknowledgement"
		}
	}
	switch {
	case len(acked) > 1:
		return "a message was acknowledged twice"
	case drained && len(acks) == 0 && (offer.Succeeded() || len(takes) > 0):
		return "a message was lost"
	}
	return ""
}

// computeMaxPermits returns the maximum number of permits that limiter may grant in interval.
func computeMaxPermits(limiter string, interval time.Duration) int {
	periods, refills := int(interval/LimitPeriod), int(interval*LimitPermits/LimitPeriod)
	switch limiter {
	case FixedWindow:
		return (periods + 2) * LimitPermits
	case SlidingWindow:
		return (periods + 1) * LimitPermits
	case TokenBucket:
		return refills + LimitPermits
	default:
		return refills + 1
	}
}

// checkLimiters counts the permits that were definitely granted between each call and each later
// return, looking ahead a few dozen periods.
func checkLimiters(h History) error {
	const lookahead = 32 * LimitPermits
	clockSkews := h.FilterByKind(ClockSkew)
	for name, permits := range h.FilterByKind(Allow).filter(Op.Succeeded).groupByName {
		for i, first := range permits {
			next := slices.Clone(permits[i:min(i+lookahead, len(permits))])
			slices.SortFunc(next, func(a, b Op) int { return cmp.Compare(a.Return, b.Return) })
			for n, last := range next {
				if n >= computeMaxPermits(name, last.Return-first.Call+wallClockTolerance) && !clockSkews.overlaps(first.Call, last.Return) {
					return newViolation("a limiter granted too many permits", next[:n+1]...)
				}
			}
		}
	}
	return nil
}
