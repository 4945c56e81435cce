package rate

import (
	"math/bits"
	"sort"
	"time"
)

// maxWait caps a wait, so that adding it to a time cannot overflow.
const maxWait = 100 * 365 * 24 * time.Hour

// A Usage is the state of one key. Its fields are exported for snapshots.
type Usage struct {
	Key   string
	Limit Limit         // determines how permits are replenished
	At    time.Duration // the timestamp of this state
	Used  int64         // permits that are not replenished yet

	// Progress is, for a fixed window, the time since the window began. For a bucket it is the
	// fractional refill of the next permit: each nanosecond adds Permits, and a whole permit is
	// Period.
	Progress int64
	// Log has the requests in a sliding window, oldest first.
	Log []LogEntry

	CheckAt time.Duration // when Sweep next checks whether the key is idle

	// Counters has the usage under each limit, in order of first use, if the key
	// has several. Limit is then that of the last request, and Used is 0.
	Counters []Counter
}

// A LogEntry is a granted request in a sliding window.
type LogEntry struct {
	At    time.Duration
	Total int64 // cumulative permits up to and including this entry; only differences are meaningful
}

// advance updates the usage to now, if that is later than u.At. It does not write to the log's
// array, so it is safe on a shallow copy.
func (u *Usage) advance(now time.Duration) {
	if now <= u.At {
		return
	}
	elapsed, period := int64(now-u.At), int64(u.Limit.Period)
	u.At = now
	switch u.Limit.Algorithm {
	case Fixed:
		// Windows are contiguous while a key is in use.
		if u.Progress += elapsed; u.Progress >= period {
			if u.Used, u.Progress = 0, u.Progress-period; u.Progress >= period {
				u.Progress = 0
			}
		}
	case Sliding:
		u.trimLog()
	default:
		u.refillBucket(elapsed)
	}
}

func (u *Usage) trimLog() {
	expiredCount := sort.Search(len(u.Log), func(i int) bool { return u.Log[i].At+u.Limit.Period > u.At })
	if expiredCount > 0 {
		u.Used = u.Log[len(u.Log)-1].Total - u.Log[expiredCount-1].Total
		u.Log = u.Log[expiredCount:]
	}
}

func (u *Usage) refillBucket(elapsed int64) {
	period := uint64(u.Limit.Period)
	hi, lo := bits.Mul64(uint64(elapsed), uint64(u.Limit.Permits))
	lo, carry := bits.Add64(lo, uint64(u.Progress), 0)
	if hi += carry; hi < period {
		// A surplus of less than one nanosecond of refill is a rounding remainder, and is kept.
		if refilled, remainder := bits.Div64(hi, lo, period); refilled < uint64(u.Used) || refilled == uint64(u.Used) && remainder < uint64(u.Limit.Permits) {
			u.Used, u.Progress = u.Used-int64(refilled), int64(remainder)
			return
		}
	}
	u.Used, u.Progress = 0, 0
}

// computeReplenishTime returns the time until count of the used permits are replenished.
func (u *Usage) computeReplenishTime(count int64) time.Duration {
	if count <= 0 {
		return 0
	}
	switch u.Limit.Algorithm {
	case Fixed:
		return u.Limit.Period - time.Duration(u.Progress)
	case Sliding:
		newest := u.Log[len(u.Log)-1].Total
		i := sort.Search(len(u.Log)-1, func(i int) bool { return newest-u.Log[i].Total <= u.Used-count })
		return u.Log[i].At + u.Limit.Period - u.At
	}
	// Rounded up: (count*Period - Progress) / Permits.
	permits := uint64(u.Limit.Permits)
	hi, lo := bits.Mul64(uint64(count-1), uint64(u.Limit.Period))
	lo, carry := bits.Add64(lo, uint64(int64(u.Limit.Period)-u.Progress)+permits-1, 0)
	if hi += carry; hi >= permits {
		return maxWait
	}
	wait, _ := bits.Div64(hi, lo, permits)
	return time.Duration(min(wait, uint64(maxWait)))
}

// computeDeficit returns how many permits must be replenished before limit can grant n.
func (u *Usage) computeDeficit(limit *Limit, n int64) int64 {
	if limit.Algorithm == Leaky {
		return u.Used
	}
	return u.Used + n - limit.getMaxBurst()
}

func (u *Usage) makeDecision(now time.Duration, limit *Limit, n int64, allowed bool) Decision {
	clockLag := u.At - now
	d := Decision{Allowed: allowed, Remaining: max(limit.getMaxBurst()-u.Used, 0)}
	if u.Used > 0 {
		if d.ResetAfter = clockLag + u.computeReplenishTime(u.Used); limit.Algorithm == Leaky {
			d.Remaining = 0
		}
	}
	if deficit := u.computeDeficit(limit, n); !allowed && deficit > 0 {
		d.RetryAfter = clockLag + u.computeReplenishTime(deficit)
	}
	return d
}

// consume counts n permits as used. buffer is the backing array of u.Log. A log that has
// maxLogLength entries does not grow: its newest entry moves forward to cover the request, which
// replenishes that entry's permits late, never early.
func (u *Usage) consume(n int64, buffer *[]LogEntry, maxLogLength int) {
	u.Used += n
	if u.Limit.Algorithm != Sliding {
		return
	}
	entry := LogEntry{At: u.At, Total: n}
	if last := len(u.Log) - 1; last >= 0 {
		if entry.Total += u.Log[last].Total; u.Log[last].At == u.At || len(u.Log) >= maxLogLength {
			u.Log[last] = entry
			return
		}
	}
	// Keep the array's size near the logEntryBytes that are accounted for each entry.
	if length := len(u.Log); length == cap(u.Log) || cap(*buffer) > 3*length+16 {
		if cap(*buffer) <= length+length/2 || cap(*buffer) > 3*length+16 {
			*buffer = make([]LogEntry, 0, 2*length+2)
		}
		u.Log = append((*buffer)[:0], u.Log...)
	}
	u.Log = append(u.Log, entry)
}

// switchLimit converts the usage to the limit of a request for n permits, for
// [Options.SingleCounter].
func (u *Usage) switchLimit(limit Limit, n int64) {
	before := *u
	u.convert(limit)
	// A change of algorithm restarts the wait, so a denied request converts only if that shortens
	// the wait. Otherwise callers that alternate between two algorithms, as in a rolling upgrade,
	// would never get a permit replenished.
	if deficit := u.computeDeficit(&limit, n); before.Limit.Algorithm != limit.Algorithm && deficit > 0 && before.computeReplenishTime(deficit) <= u.computeReplenishTime(deficit) {
		*u = before
	}
}

// convert converts the usage to limit. It does not write to the log's array.
func (u *Usage) convert(limit Limit) {
	old := u.Limit
	u.Limit = limit
	switch {
	case old.Algorithm != limit.Algorithm:
		if u.Progress, u.Log = 0, nil; limit.Algorithm == Sliding && u.Used > 0 {
			u.Log = []LogEntry{{At: u.At, Total: u.Used}}
		}
	case limit.Algorithm == Sliding:
		u.trimLog()
	case limit.Algorithm == Fixed:
		if u.Progress >= int64(limit.Period) {
			u.Used, u.Progress = 0, 0
		}
	default:
		hi, lo := bits.Mul64(uint64(u.Progress), uint64(limit.Period))
		progress, _ := bits.Div64(hi, lo, uint64(old.Period))
		u.Progress = int64(progress)
	}
}
