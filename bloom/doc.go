// Package bloom provides a cache-friendly Bloom filter that is sized from a
// capacity and a false-positive rate, and maintains that rate as it grows.
//
// # Layout
//
// A filter is a list of layers, and a layer is an array of blocks of at most
// one cache line. A key sets one bit in each word of a block. At rates down to
// about 0.1% it uses one block, so a lookup costs one cache miss. Smaller
// rates spread the key over several blocks.
//
// From a capacity of 10,000 up, a filter takes under 1.15 times the memory of a
// classic Bloom filter at 1%, and under 1.4 times at any rate up to 25%.
//
// # Growth
//
// The first layer holds capacity keys and uses 80% of the error budget. When
// it is full the filter adds a layer of twice the capacity, and so on; the
// later layers share the remaining 20%. A lookup visits every layer, so a
// filter that was planned large enough is smaller and faster than a grown one.
//
// Growth stops when the next layer would take the filter past [MaxBytes]. The
// last layer then takes all further keys: no key is lost, but the false-positive
// rate exceeds the target, as [Filter.Rate] reports.
//
// # Determinism
//
// Floating point can round differently from one processor to another, so only
// [NewPlan] depends on it. Filters made from the same [Plan] and
// given the same keys in the same order have the same results and the same
// encoding on every platform.
//
// The hash has no secret seed. The rate holds for keys that were not chosen to
// collide.
package bloom
