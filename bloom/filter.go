package bloom

import "math"

// Filter is a probabilistic set of keys with no false negatives and a bounded false-positive rate.
//
// Any number of goroutines may read a Filter concurrently. The Add methods, Union, UnmarshalBinary
// and Clone are writes, and need exclusive access.
//
// Create one with [New], [Plan.New] or [Read]. The zero Filter is valid only as the receiver of
// [Filter.UnmarshalBinary].
type Filter struct {
	plan   Plan
	layers []layer // all but the last are full
}

// New returns an empty filter that holds capacity keys before it grows, with a false-positive rate
// of at most rate. See [NewPlan] for the limits.
func New(capacity int, rate float64) (*Filter, error) {
	plan, err := NewPlan(capacity, rate)
	if err != nil {
		return nil, err
	}
	return plan.New(), nil
}

// Add adds key and reports whether it was new, that is, whether Contains would
// have returned false. A false positive therefore counts as not new.
func (f *Filter) Add(key []byte) bool { return f.AddHash(Sum(key)) }

// AddString is [Filter.Add] for a string.
func (f *Filter) AddString(key string) bool { return f.AddHash(SumString(key)) }

// AddHash is [Filter.Add] for a key that is already hashed.
func (f *Filter) AddHash(h Hash) bool {
	if l := f.getFastPathLayer(); l != nil && !l.isFull() {
		if b, owned := l.getLine(h); owned {
			return l.countIfChanged(setLine(b, h.pattern()))
		}
	}
	n := len(f.layers)
	if anyLayerContains(f.layers[:n-1], h) {
		return false
	}
	last := &f.layers[n-1]
	if last.isFull() && n < len(f.plan.geometries) {
		if last.contains(h) {
			return false
		}
		last = f.grow()
	}
	return last.add(h)
}

// getFastPathLayer returns the layer of f if there is only one and each key maps to one cache line
// in it, or else nil. This common case has a fast path with the same results as the general code.
func (f *Filter) getFastPathLayer() *layer {
	if len(f.layers) == 1 && f.layers[0].blockLayout == (blockLayout{wordsPerBlock: lineWords, probes: 1}) {
		return &f.layers[0]
	}
	return nil
}

// grow adds the plan's next layer and returns it.
func (f *Filter) grow() *layer {
	n := len(f.layers)
	f.layers = append(f.layers, newLayer(f.plan.geometries[n]))
	return &f.layers[n]
}

// Contains reports whether key may have been added. There are no false negatives.
func (f *Filter) Contains(key []byte) bool { return f.ContainsHash(Sum(key)) }

// ContainsString is [Filter.Contains] for a string.
func (f *Filter) ContainsString(key string) bool { return f.ContainsHash(SumString(key)) }

// ContainsHash is [Filter.Contains] for a key that is already hashed.
func (f *Filter) ContainsHash(h Hash) bool {
	if l := f.getFastPathLayer(); l != nil {
		b, _ := l.getLine(h)
		return b != nil && testLine(b[:], h.pattern()) != 0
	}
	// The first layer's result is returned without a branch on it.
	return anyLayerContains(f.layers[1:], h) || f.layers[0].contains(h)
}

// anyLayerContains checks the largest layer first, because it is likely to hold the most keys.
func anyLayerContains(layers []layer, h Hash) bool {
	for i := len(layers) - 1; i >= 0; i-- {
		if layers[i].contains(h) {
			return true
		}
	}
	return false
}

// Clone returns an independent copy of f at the cost of copying its page table, 32 bytes for each
// 64 KiB. The pages are copy-on-write, and the two filters may be used by different goroutines
// without synchronization.
func (f *Filter) Clone() *Filter {
	layers := make([]layer, len(f.layers))
	for i := range layers {
		layers[i] = f.layers[i].clone()
	}
	return &Filter{plan: f.plan, layers: layers}
}

// Plan returns the plan that f was made from.
func (f *Filter) Plan() Plan { return f.plan }

// Bytes returns the size of the bit arrays of the current layers. It includes
// pages that were never written to, and so take no memory yet.
func (f *Filter) Bytes() int64 { return sumBytes(f.plan.geometries[:len(f.layers)]) }

// BytesAfter returns an upper bound on [Filter.Bytes] after n more adds. It is exact if every key
// is new.
func (f *Filter) BytesAfter(n int) int64 {
	geometries, last := f.plan.geometries, len(f.layers)-1
	keys := f.layers[last].count + uint64(max(n, 0))
	for last+1 < len(geometries) && keys > geometries[last].capacity {
		keys -= geometries[last].capacity
		last++
	}
	return sumBytes(geometries[:last+1])
}

// Count estimates the number of distinct keys in f. It counts the adds that returned true, so it
// underestimates by up to the false-positive rate. After a [Filter.Union] it may also overestimate
// slightly.
func (f *Filter) Count() int {
	var count uint64
	for i := range f.layers {
		count += f.layers[i].count
	}
	return int(min(count, math.MaxInt))
}

// Rate returns the current expected false-positive rate of f. It is for reporting: its last digits
// may differ between platforms.
func (f *Filter) Rate() float64 {
	var rate float64
	for i := range f.layers {
		l := &f.layers[i]
		rate += (1 - rate) * l.computeRateAfterInserts(float64(l.count)/float64(l.blocks))
	}
	return rate
}
