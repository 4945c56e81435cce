package demo

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// evaluateChecks returns the error of a report with one passing scenario and one scenario that has
// checks.
func evaluateChecks(checks []Check) error {
	report := Report{OK: true}
	report.addResult(newResult("tested", Output{Checks: checks}, 0))
	report.addResult(newResult("other", Output{Checks: []Check{checkEqual("", 1, 1)}}, 0))
	return report.getError()
}

// buildOrderChecks returns the checks of the expected orderResult after mutate is applied to it.
func buildOrderChecks(mutate func(*orderResult)) []Check {
	result := &orderResult{cancelled: 18, stillPaid: 6, stock: 94}
	for basket := range basketCount {
		for _, kind := range []string{"regular", "VIP", "enterprise"} {
			result.recordDelivery(order{Basket: basket, Kind: kind})
		}
	}
	mutate(result)
	return result.buildChecks(new(orderResult))
}

// buildBroadcastChecks returns the checks of the expected broadcastResult for two publishers and
// two subscribers, after mutate is applied to it.
func buildBroadcastChecks(mutate func(*broadcastResult)) []Check {
	var messages []message
	for n := 1; n <= messagesPerPublisher; n++ {
		messages = append(messages, message{0, n}, message{1, n})
	}
	result := broadcastResult{received: [][]message{messages, slices.Clone(messages)}, receivers: 2 * len(messages)}
	mutate(&result)
	return broadcast{publishers: 2, subscribers: 2}.buildChecks(result, broadcastResult{})
}

func TestOnlyExpectedCountsPass(t *testing.T) {
	sale := func(result saleResult) []Check { return result.buildChecks(saleResult{}) }
	stall := func(mutate func(*stallResult)) []Check {
		result := stallResult{rowRejected: true, keyRejected: true}
		mutate(&result)
		return result.buildChecks(stallResult{})
	}
	stampede := func(result stampedeResult) []Check { return result.buildChecks(stampedeResult{}) }
	job := func(result jobResult) []Check { return result.buildChecks(jobResult{}) }
	cache := func(result cacheResult) []Check {
		return result.buildChecks("", cacheResult{354, 0, 454}, cacheResult{})
	}

	for _, checks := range [][]Check{
		sale(saleResult{100, 10, 900}),
		stall(func(*stallResult) {}),
		stampede(stampedeResult{1, 0, 1000}),
		buildBroadcastChecks(func(*broadcastResult) {}),
		job(jobResult{3, 2, 3, 1, 0}),
		cache(cacheResult{354, 0, 454}),
		buildOrderChecks(func(*orderResult) {}),
		buildOrderChecks(func(result *orderResult) { result.recordDelivery(order{Kind: "VIP"}) }), // delivered twice
		{checkAtMost("", 1100, 1100)},
	} {
		assert.NoError(t, evaluateChecks(checks), "%+v", checks)
	}

	for name, checks := range map[string][]Check{
		"no checks":              nil,
		"over the limit":         {checkAtMost("", 1100, 1101)},
		"oversold":               sale(saleResult{101, 10, 900}),
		"stock left":             sale(saleResult{100, 9, 900}),
		"sold-out reply missing": sale(saleResult{100, 10, 899}),
		"row overwritten":        stall(func(result *stallResult) { result.rowOverwritten = true }),
		"key overwritten":        stall(func(result *stallResult) { result.keyOverwritten = true }),
		"lock freed":             stall(func(result *stallResult) { result.lockReleased = true }),
		"row write accepted":     stall(func(result *stallResult) { result.rowRejected = false }),
		"key write accepted":     stall(func(result *stallResult) { result.keyRejected = false }),
		"one load per node":      stampede(stampedeResult{3, 0, 1000}),
		"expired early":          stampede(stampedeResult{1, 1, 1000}),
		"stale reader":           stampede(stampedeResult{1, 0, 999}),
		"message lost":           buildBroadcastChecks(func(result *broadcastResult) { result.received[1] = result.received[1][1:] }),
		"receiver uncounted":     buildBroadcastChecks(func(result *broadcastResult) { result.receivers-- }),
		"orders differ":          buildBroadcastChecks(func(result *broadcastResult) { slices.Reverse(result.received[1][:2]) }),
		"all out of order": buildBroadcastChecks(func(result *broadcastResult) {
			slices.Reverse(result.received[0])
			slices.Reverse(result.received[1])
		}),
		"under the range":      {checkInRange("", 169, 170, 168)},
		"extra attempt":        job(jobResult{4, 2, 3, 1, 0}),
		"early retry":          job(jobResult{3, 1, 3, 1, 0}),
		"failure not reported": job(jobResult{3, 2, 2, 1, 0}),
		"recovered twice":      job(jobResult{3, 2, 3, 2, 0}),
		"dead letter":          job(jobResult{3, 2, 3, 1, 1}),
		"loaded twice":         cache(cacheResult{355, 0, 454}),
		"absent id read":       cache(cacheResult{354, 1, 454}),
		"row not cached":       cache(cacheResult{354, 0, 453}),
		"order not cancelled":  buildOrderChecks(func(result *orderResult) { result.cancelled-- }),
		"paid but cancelled":   buildOrderChecks(func(result *orderResult) { result.stillPaid-- }),
		"stock returned twice": buildOrderChecks(func(result *orderResult) { result.stock++ }),
		"out of sequence": buildOrderChecks(func(result *orderResult) {
			result.delivered[3][0], result.delivered[3][1] = result.delivered[3][1], result.delivered[3][0]
		}),
		"early": buildOrderChecks(func(result *orderResult) {
			result.placedAt[0], result.delivered[0] = time.Now(), result.delivered[0][:2]
			result.recordDelivery(order{Kind: "enterprise", Timeout: time.Hour})
		}),
	} {
		err := evaluateChecks(checks)
		assert.ErrorIs(t, err, ErrCheckFailed, name)
		assert.ErrorContains(t, err, "in tested;", name)
	}
}

func TestExpectedReadsMatchAnalyticMeans(t *testing.T) {
	const runs = 100
	random := rand.New(rand.NewPCG(1, 2))
	var means [3][3]float64
	for range runs {
		for i, w := range generateWorkloads(random) {
			negativeCache, filter, combinedResult := w.computeExpected()
			for j, result := range []cacheResult{negativeCache, filter, combinedResult} {
				means[i][j] += float64(result.reads) / runs
			}
		}
	}
	for i, expected := range [][]float64{{748, 450, 354}, {669, 350, 276}, {425, 167, 142}} {
		assert.InDeltaSlice(t, expected, means[i][:], 5)
	}
}

func TestDelaysAreATenthUnlessRealTime(t *testing.T) {
	assert.Equal(t, time.Second, (&environment{config: &Config{}}).scaleDelay(10*time.Second))
	assert.Equal(t, 10*time.Second, (&environment{config: &Config{RealTime: true}}).scaleDelay(10*time.Second))
}

func TestTable(t *testing.T) {
	result := newResult("sample", Output{
		Description: "A description.",
		Control:     "a control.",
		Checks:      append(setSection("A part", checkEqual("records", 100, 101).withControl(1000)), setSection("Another", checkAtMost("reads", 1100, 712), checkInRange("permits", 169, 171, 170))...),
		Notes:       []string{"A note."},
	}, 1500*time.Millisecond)
	var table strings.Builder
	require.NoError(t, result.writeTable(&table))
	assert.Equal(t, `
✗ sample (1.5 s)
  A description.
  Control: a control.
  ┌──────────────────────────────────────────────────────────┬───────────┬───────────┬───────────┐
  │                                                          │  Expected │     Tenon │   Control │
  ├──────────────────────────────────────────────────────────┼───────────┼───────────┼───────────┤
  │ A part                                                   │           │           │           │
  │ ✗ records                                                │       100 │       101 │     1,000 │
  ├──────────────────────────────────────────────────────────┼───────────┼───────────┼───────────┤
  │ Another                                                  │           │           │           │
  │ ✓ reads                                                  │   ≤ 1,100 │       712 │         – │
  │ ✓ permits                                                │   169-171 │       170 │         – │
  └──────────────────────────────────────────────────────────┴───────────┴───────────┴───────────┘
  A note.

`, table.String())
}
