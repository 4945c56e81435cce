package bloom

import "math"

// This file has the floating-point model of a layer. It serves NewPlan and
// Filter.Rate, and nothing else may depend on it.

const (
	// firstLayerBudgetFraction is the first layer's fraction of the false-positive budget.
	firstLayerBudgetFraction = 0.8

	// laterLayerBudgetFraction is each later layer's fraction of the remaining budget, so that the sum stays
	// below the rate for any number of layers.
	laterLayerBudgetFraction = 0.2

	// minLaterCapacity prevents a small filter from growing many small layers.
	minLaterCapacity = 64

	// varianceMargin times the square root of a layer's capacity is its spare capacity. The model
	// gives the mean over all key sets; the margin covers the variance, which matters more in a
	// small layer.
	varianceMargin = 2.5

	// probeCost is the fraction of memory that is considered equal in cost to one cache miss.
	probeCost = 0.05

	// integrationSteps is the step count of the numerical integration in countNewKeys and
	// computeRateAfterInserts.
	integrationSteps = 16
)

// planLayerGeometries returns as many layers as fit in MaxBytes, which may be none.
func planLayerGeometries(capacity uint64, rate float64) []layerGeometry {
	var geometries []layerGeometry
	remainingRate := rate - estimateCollisionRate(rate)
	for share := firstLayerBudgetFraction; ; share = laterLayerBudgetFraction {
		l, keysPerBlock := selectLayout(share * remainingRate)
		keys := float64(capacity) + varianceMargin*math.Sqrt(float64(capacity))
		blocks := math.Ceil(keys / keysPerBlock)
		if blocks*float64(l.wordsPerBlock)*wordBytes > float64(MaxBytes-sumBytes(geometries)) {
			return geometries
		}
		geometries = append(geometries, layerGeometry{capacity: capacity, blocks: uint32(blocks), blockLayout: l})
		capacity = max(2*capacity, minLaterCapacity)
		remainingRate *= 1 - share
	}
}

// estimateCollisionRate bounds the probability that an absent key has the same Hash as a present
// one, in the largest filter that meets rate.
func estimateCollisionRate(rate float64) float64 {
	bitsPerKey := max(1, -math.Log2(rate)/math.Ln2)
	return float64(8*MaxBytes) / bitsPerKey / (1 << 64)
}

// selectLayout returns the cheapest layout that meets rate, and its capacity in new keys per block.
func selectLayout(rate float64) (best blockLayout, keysPerBlock float64) {
	// A classic filter is smallest when a key sets -log2(rate) bits.
	probes := uint8(max(1, -math.Log2(rate)/lineWords))
	candidates := []blockLayout{{lineWords, probes}, {lineWords, probes + 1}}
	if probes == 1 {
		candidates = append(candidates, blockLayout{4, 1}, blockLayout{2, 1}, blockLayout{1, 1})
	}
	bestCost := math.Inf(1)
	for _, l := range candidates {
		keys := l.countNewKeys(l.computeLoadForRate(rate))
		if cost := float64(l.wordsPerBlock) / keys * (1 + probeCost*float64(l.probes)); cost < bestCost {
			best, keysPerBlock, bestCost = l, keys, cost
		}
	}
	return best, keysPerBlock
}

// computeRateAtLoad returns the false-positive rate at load distinct keys per block.
//
// A block that holds n keys matches a pattern with probability (1-q^n)^wordsPerBlock, where q is the
// probability that a key misses a given bit. n has a Poisson distribution, for which the mean of
// z^n is exp(mean*(z-1)), so the binomial expansion of the power gives the mean over blocks in
// wordsPerBlock+1 terms.
func (l blockLayout) computeRateAtLoad(load float64) float64 {
	const q = 1 - 1.0/wordBits
	mean := load * float64(l.probes)
	match, coefficient, z := 1.0, 1.0, 1.0
	for j := range l.wordsPerBlock {
		coefficient = -coefficient * float64(l.wordsPerBlock-j) / float64(j+1)
		z *= q
		match += coefficient * math.Exp(mean*(z-1))
	}
	return math.Pow(min(max(match, 0), 1), float64(l.probes))
}

// computeLoadForRate inverts computeRateAtLoad by bisection, rounding down.
func (l blockLayout) computeLoadForRate(rate float64) float64 {
	low, high := 0.0, 512.0
	for range 22 {
		if mid := (low + high) / 2; l.computeRateAtLoad(mid) <= rate {
			low = mid
		} else {
			high = mid
		}
	}
	return low
}

// countNewKeys returns how many of load distinct keys a layer counts as new. The others are false
// positives when they are added.
func (l blockLayout) countNewKeys(load float64) float64 {
	step, keys := load/integrationSteps, 0.0
	for i := range integrationSteps {
		keys += step * (1 - l.computeRateAtLoad((float64(i)+0.5)*step))
	}
	return keys
}

// computeRateAfterInserts returns the false-positive rate after a layer has counted newKeys per block.
func (l blockLayout) computeRateAfterInserts(newKeys float64) float64 {
	step, load := newKeys/integrationSteps, 0.0
	for range integrationSteps {
		load += step / (1 - l.computeRateAtLoad(load+step/2))
	}
	return l.computeRateAtLoad(load)
}
