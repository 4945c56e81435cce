// Package rate implements keyed rate limiters. They use integer arithmetic, so they do not drift
// over time.
//
// The package has no clock, goroutine or mutex. Time is an argument, given as a duration since any
// fixed epoch. A timestamp earlier than a key's latest one is clamped to it, so out-of-order calls
// gain no permits. Package engine provides these limiters to concurrent and distributed programs.
package rate

import (
	"errors"
	"fmt"
	"time"
)

// An Algorithm is a rate-limiting algorithm.
type Algorithm uint8

// The algorithms.
const (
	// Fixed grants Permits in each window of Period, starting at a key's first request. Across a
	// window boundary, twice as many can be granted.
	Fixed Algorithm = iota + 1
	// Sliding grants at most Permits in any interval of Period. It keeps an exact log, which takes
	// up to 32 bytes for each request in the window.
	Sliding
	// Token starts with Burst permits, and refills at Permits per Period up to Burst.
	Token
	// Leaky spaces permits at least Period/Permits apart.
	Leaky
)

func (a Algorithm) String() string {
	if a < Fixed || a > Leaky {
		return fmt.Sprintf("algorithm %d", uint8(a))
	}
	return [...]string{Fixed: "fixed window", Sliding: "sliding window", Token: "token bucket", Leaky: "leaky bucket"}[a]
}

// The bounds of a limit.
const (
	MaxPermits = 1 << 40
	MaxSliding = 1_000_000 // permits of a sliding window
	MinPeriod  = time.Millisecond
	MaxPeriod  = 10 * 365 * 24 * time.Hour
)

// A Limit is the rate limit that applies to each key.
type Limit struct {
	Algorithm Algorithm
	Permits   int64
	Period    time.Duration
	Burst     int64 // of a token bucket; Permits by default
}

// FixedWindow returns a limit with the [Fixed] algorithm.
func FixedWindow(permits int64, period time.Duration) Limit { return Limit{Fixed, permits, period, 0} }

// SlidingWindow returns a limit with the [Sliding] algorithm.
func SlidingWindow(permits int64, period time.Duration) Limit {
	return Limit{Sliding, permits, period, 0}
}

// TokenBucket returns a limit with the [Token] algorithm.
func TokenBucket(permits int64, period time.Duration, burst int64) Limit {
	return Limit{Token, permits, period, burst}
}

// LeakyBucket returns a limit with the [Leaky] algorithm.
func LeakyBucket(permits int64, period time.Duration) Limit { return Limit{Leaky, permits, period, 0} }

// Validate returns an error if l is invalid, or if n is not from 1 to the maximum number of permits
// that l grants at once.
func (l Limit) Validate(n int64) error {
	switch {
	case l.Algorithm < Fixed || l.Algorithm > Leaky:
		return errors.New("the limit has no algorithm: make it with FixedWindow, SlidingWindow, TokenBucket or LeakyBucket")
	case l.Permits < 1 || l.Permits > MaxPermits:
		return fmt.Errorf("a limit has 1 to %d permits, not %d", int64(MaxPermits), l.Permits)
	case l.Algorithm == Sliding && l.Permits > MaxSliding:
		return fmt.Errorf("a sliding window has at most %d permits, not %d; use a token bucket", MaxSliding, l.Permits)
	case l.Period < MinPeriod || l.Period > MaxPeriod:
		return fmt.Errorf("a limit's period is from 1 ms to 10 years, not %v", l.Period)
	case l.Burst < 0 || l.Burst > MaxPermits || l.Burst > 0 && l.Algorithm != Token:
		return fmt.Errorf("a %v cannot have a burst of %d", l.Algorithm, l.Burst)
	case n < 1 || n > l.getMaxBurst():
		return fmt.Errorf("the limit gives 1 to %d permits at once, never %d", l.getMaxBurst(), n)
	}
	return nil
}

func (l *Limit) getMaxBurst() int64 {
	if l.Burst > 0 {
		return l.Burst
	}
	return l.Permits
}

// A Decision is the result of a request for permits.
type Decision struct {
	Allowed bool
	// Remaining is the number of permits that are still available.
	Remaining int64
	// RetryAfter is, for a denial, the time until the same request would be allowed if there are no
	// other requests.
	RetryAfter time.Duration
	// ResetAfter is the time until all used permits are replenished.
	ResetAfter time.Duration
}
