package demo

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/rate"
)

func timeAtMillis(ms int) time.Time { return time.UnixMilli(int64(ms)) }

// newBurst returns a burst whose requests start at startMS and end at endMS.
func newBurst(startMS, endMS, admitted int) requestBatch {
	batch := make(requestBatch, burstSize)
	for i := range batch {
		batch[i] = request{interval{timeAtMillis(startMS), timeAtMillis(endMS)}, i < admitted}
	}
	return batch
}

func TestBurstChecksUseRequestIntervals(t *testing.T) {
	for name, c := range map[string]struct {
		algorithm     rate.Algorithm
		before, after int // the end times of the bursts, which start at 0 and 400 ms
		lower, upper  int // bounds on the second burst's admissions
	}{
		"fixed":                     {rate.Fixed, 10, 410, 150, 150},
		"fixed, first burst late":   {rate.Fixed, 250, 410, 0, 150},
		"sliding":                   {rate.Sliding, 10, 2999, 0, 0},
		"sliding, a period late":    {rate.Sliding, 10, 3000, 0, 150},
		"token":                     {rate.Token, 10, 410, 19, 20},
		"token, slow":               {rate.Token, 100, 1000, 15, 50},
		"token, overlapping bursts": {rate.Token, 500, 500, 0, 25},
	} {
		for admitted := range burstSize + 1 {
			result := burstResult{
				limit:       rate.Limit{Algorithm: c.algorithm, Permits: burstSize, Period: burstPeriod},
				windowStart: timeAtMillis(-2800), boundary: timeAtMillis(200),
				before: newBurst(0, c.before, burstSize), after: newBurst(400, c.after, admitted),
			}
			assert.Equal(t, c.lower <= admitted && admitted <= c.upper, evaluateChecks(result.buildChecks(result)) == nil, "%s: %d", name, admitted)
		}
	}
}

func TestLeakyBucketCheckAllowsLateButNotEarlyAdmissions(t *testing.T) {
	evaluatePaced := func(gap int, mutate func(requestBatch)) error {
		all := make(requestBatch, 2*burstSize)
		for i := range all {
			all[i] = request{interval{timeAtMillis(0), timeAtMillis(i * gap)}, true}
		}
		mutate(all)
		result := burstResult{limit: rate.LeakyBucket(burstSize, burstPeriod), before: all[:burstSize], after: all[burstSize:]}
		return evaluateChecks(result.buildChecks(result))
	}
	assert.NoError(t, evaluatePaced(20, slices.Reverse))
	assert.NoError(t, evaluatePaced(20, func(batch requestBatch) { batch[7].end = timeAtMillis(5000) }))
	assert.Error(t, evaluatePaced(19, slices.Reverse))
	assert.Error(t, evaluatePaced(20, func(batch requestBatch) { batch[7].end = batch[6].end }))
	assert.Error(t, evaluatePaced(20, func(batch requestBatch) { batch[7].admitted = false }))
}

func TestWaitChecksUseRequestIntervals(t *testing.T) {
	newRequest := func(ms int, admitted bool) request { return request{interval{end: timeAtMillis(ms)}, admitted} }
	evaluate := func(longWait, shortWait request) error {
		return evaluateChecks(waitResult{interval{timeAtMillis(10_000), timeAtMillis(10_010)}, longWait, shortWait}.buildChecks())
	}
	assert.NoError(t, evaluate(newRequest(20, false), newRequest(10_005, true)))
	assert.NoError(t, evaluate(newRequest(10_005, true), newRequest(10_020, true)), "the first request started late")
	assert.Error(t, evaluate(newRequest(20, true), newRequest(10_005, true)))
	assert.Error(t, evaluate(newRequest(20, false), newRequest(9_999, true)))
	assert.Error(t, evaluate(newRequest(20, false), newRequest(13_000, false)))
}

func TestExpiriesMustBeSpreadOverTheSecondHalfOfTheTTL(t *testing.T) {
	const ttl, ms = 2 * time.Second, time.Millisecond
	evaluate := func(first, last, uncertainty time.Duration, reads int) error {
		result := expiryResult{reads: reads}
		for i := range avalancheKeys {
			age := first + (last-first)*time.Duration(i)/avalancheKeys
			result.lifetimes = append(result.lifetimes, lifetimeBounds{age - uncertainty, age + uncertainty})
		}
		return evaluateChecks(result.buildChecks(ttl, result))
	}
	assert.NoError(t, evaluate(ttl/2, ttl, 0, avalancheKeys))
	assert.NoError(t, evaluate(ttl/2, ttl, 700*ms, avalancheKeys), "slow readers")
	assert.Error(t, evaluate(ttl/2, ttl, 0, avalancheKeys+1), "loaded twice")
	assert.Error(t, evaluate(ttl/2-ms, ttl, 0, avalancheKeys), "early")
	assert.Error(t, evaluate(ttl/2, ttl+ms, 0, avalancheKeys), "late")
	assert.Error(t, evaluate(1600*ms, ttl, 70*ms, avalancheKeys), "too little jitter")
	for age := ttl / 2; age <= ttl; age += 200 * ms {
		assert.Error(t, evaluate(age, age, 70*ms, avalancheKeys), "all after %v", age)
	}
}
