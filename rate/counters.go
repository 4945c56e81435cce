package rate

import (
	"cmp"
	"slices"
	"time"
)

// MaxCounters bounds the counters of one key. A further limit replaces the
// counter whose own usage expires first.
const MaxCounters = 32

// maxRequestSpan is the longest time between two calls that apply different limits to one request.
const maxRequestSpan = 2 * time.Second

// counterBytes is the accounted memory of a counter, excluding its log.
const counterBytes = 192

// A Counter is the usage of a key under one of several limits. Each replenishes its permits by its
// own limit, so no request erases usage that another limit counts.
//
// Limits with equal periods are versions of one limit, as in a rolling deployment: a grant under
// one counts against all of them. Limits with different periods are independent, so a caller can
// apply 10 per second and 100 per hour to each request.
//
// A new limit inherits the usage of the previous request's limit, so changing a limit replenishes
// no permits. If an earlier limit with another period then grants a request, the limit was added
// and not changed, and the inherited usage is discarded. Nothing is inherited from another period
// that has just counted only the current request.
type Counter struct {
	Usage // without Key, CheckAt or Counters

	// Expires is when all permits used as of the last request under this limit are replenished.
	Expires time.Duration
	// Inherited is set while Used may include the copied usage of another period.
	Inherited bool
	// Granted counts the permits charged while Inherited is set, up to 2*MaxPermits.
	Granted int64

	buffer []LogEntry // the backing array of Log
}

func (c *Counter) sizeBytes() int64 { return int64(counterBytes + logEntryBytes*len(c.Log)) }

// sharesCounter reports whether two limits replenish permits at the same times, so that one counter
// is exact for both.
func (l *Limit) sharesCounter(other *Limit) bool {
	return l.Algorithm == other.Algorithm && l.Period == other.Period &&
		(l.Algorithm == Fixed || l.Algorithm == Sliding || l.Permits == other.Permits)
}

// findCounter returns the index in u.Counters of the counter for limit, or -1.
func (u *Usage) findCounter(limit *Limit) int {
	for i := range u.Counters {
		if u.Counters[i].Limit.sharesCounter(limit) {
			return i
		}
	}
	return -1
}

// findSource returns the index of the counter that a new limit inherits from: that of the last
// request, unless only other counters have the limit's period.
func (u *Usage) findSource(limit *Limit) int {
	source := u.findCounter(&u.Limit)
	if u.Limit.Period == limit.Period {
		return source
	}
	for i := range u.Counters {
		if u.Counters[i].Limit.Period == limit.Period {
			source = i
		}
	}
	return source
}

// computeUsage returns a copy of the usage that limit counts at now, before a request for n
// permits. The copy shares the log.
func (u *Usage) computeUsage(now time.Duration, limit *Limit, n int64) Usage {
	source := u
	if i := u.findCounter(limit); i >= 0 {
		source = &u.Counters[i].Usage
	} else if u.Counters != nil {
		source = &u.Counters[u.findSource(limit)].Usage
	}
	usage := Usage{Limit: source.Limit, At: source.At, Used: source.Used, Progress: source.Progress, Log: source.Log}
	isSameRequest := usage.Limit.Period != limit.Period && usage.Used <= n && now-usage.At <= maxRequestSpan
	if usage.advance(now); isSameRequest {
		return Usage{Limit: *limit, At: usage.At}
	}
	usage.convert(*limit)
	return usage
}

// allowCounters serves a request for a key that has several limits, or is about to.
func (r *row) allowCounters(now time.Duration, limit *Limit, n, growthBytes int64) (Decision, error) {
	before := r.sizeBytes()
	index := r.findCounter(limit)
	if index < 0 {
		if !r.addCounter(now, limit, n, growthBytes) {
			return Decision{}, ErrNoMemory
		}
		index = len(r.Counters) - 1
	}
	mayGrow := growthBytes-(r.sizeBytes()-before) >= int64(logEntryBytes*len(r.Counters))
	c := &r.Counters[index]
	r.Limit, c.Limit = *limit, *limit
	d := c.allow(now, limit, n, &c.buffer, mayGrow)
	c.Expires = max(c.Expires, now+d.ResetAfter)
	if d.Allowed {
		r.recordGrant(index, n, mayGrow)
	}
	return d, nil
}

// addCounter appends a counter for limit, unless that needs more than growthBytes.
func (r *row) addCounter(now time.Duration, limit *Limit, n, growthBytes int64) bool {
	added := Counter{Usage: r.computeUsage(now, limit, n)}
	counters := r.Counters
	if counters == nil {
		first := Usage{Limit: r.Limit, At: r.At, Used: r.Used, Progress: r.Progress, Log: r.Log}
		counters = []Counter{{Usage: first, Expires: r.At + r.computeReplenishTime(r.Used), buffer: r.buffer}}
		growthBytes -= counterBytes
	}
	if added.sizeBytes() > growthBytes {
		return false
	}
	r.Counters, r.Used, r.Progress, r.Log, r.buffer = counters, 0, 0, nil, nil

	added.Log, added.Expires = slices.Clone(added.Log), now
	if source := &counters[r.findSource(limit)]; source.Limit.Period == limit.Period {
		added.Inherited, added.Granted = source.Inherited, source.Granted
	} else {
		added.Inherited = true
	}
	if len(counters) == MaxCounters {
		first := slices.MinFunc(counters, func(a, b Counter) int { return cmp.Compare(a.Expires, b.Expires) })
		index := r.findCounter(&first.Limit)
		counters = slices.Delete(counters, index, index+1)
	}
	r.Counters = slices.Concat(counters, []Counter{added})
	return true
}

// recordGrant updates every counter after r.Counters[index] has granted n permits.
func (r *row) recordGrant(index int, n int64, mayGrow bool) {
	now, period := r.Counters[index].At, r.Limit.Period
	for i := range r.Counters {
		c := &r.Counters[i]
		if c.Limit.Period != period {
			if i > index && c.Inherited {
				c.discardInherited()
			}
			continue
		}
		if i != index {
			c.chargePermits(now, n, mayGrow)
		}
		if c.Inherited {
			c.Granted = min(c.Granted+n, 2*MaxPermits)
		}
	}
	// An expired counter with this period is redundant: it would be copied again from this one. One
	// with another period is kept, or it would inherit on its next request.
	r.Counters = slices.DeleteFunc(r.Counters, func(c Counter) bool {
		return c.Limit.Period == period && c.Expires <= now && c.Limit != r.Limit
	})
	if soleCounter := &r.Counters[0]; len(r.Counters) == 1 {
		r.At, r.Used, r.Progress, r.Log, r.buffer, r.Counters = soleCounter.At, soleCounter.Used, soleCounter.Progress, soleCounter.Log, soleCounter.buffer, nil
	}
}

// chargePermits counts n permits that another limit has granted. The usage is capped, so that a
// slower bucket accumulates a bounded deficit and a log stays within its limit.
func (c *Counter) chargePermits(now time.Duration, n int64, mayGrow bool) {
	maxLogLength := getMaxLogLength(c.Log, mayGrow)
	c.advance(now)
	maxUsed := max(c.Used, 2*c.Limit.getMaxBurst())
	if c.Limit.Algorithm == Sliding {
		maxUsed = max(c.Used, c.Limit.Permits)
	}
	c.consume(n, &c.buffer, maxLogLength)
	c.keepNewest(maxUsed)
}

// discardInherited lowers Used to the permits that were charged to the counter itself.
func (c *Counter) discardInherited() {
	if c.Used > c.Granted && c.Limit.Algorithm != Fixed {
		c.Progress = 0 // it belongs to an inherited permit
	}
	c.keepNewest(c.Granted)
	c.Inherited, c.Granted = false, 0
}

// keepNewest lowers Used to at most maxUsed by replenishing the oldest permits.
func (u *Usage) keepNewest(maxUsed int64) {
	u.Used = min(u.Used, maxUsed)
	for len(u.Log) > 0 && u.Log[len(u.Log)-1].Total-u.Log[0].Total >= u.Used {
		u.Log = u.Log[1:]
	}
}
