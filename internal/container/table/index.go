package table

import (
	"hash/maphash"
	"math/bits"
)

// An index maps key hashes to slots, with linear probing. It takes 8 bytes per bucket where a Go
// map would take 25, because the rows hold the keys. Its seed is random, to resist hash flooding.
type index struct {
	seed    maphash.Seed
	buckets []bucket // the length is a power of two; the load factor is at most 3/4
}

type bucket struct {
	hash uint32
	ref  int32 // slot+1, so that the zero bucket is empty
}

func (b bucket) isEmpty() bool { return b.ref == 0 }
func (b bucket) slot() Slot    { return b.ref - 1 }

// selectRef returns the bucket's ref if its hash equals hash, or else other.
func (b bucket) selectRef(hash uint32, other int32) int32 {
	if b.hash == hash {
		return b.ref
	}
	return other
}

func (x *index) hash(key string) uint32         { return uint32(maphash.String(x.seed, key)) }
func (x *index) bucketIndex(hash uint32) uint32 { return hash & uint32(len(x.buckets)-1) }
func (x *index) next(i uint32) uint32           { return x.bucketIndex(i + 1) }

func (x *index) needsGrow(rowCount int) bool { return 4*rowCount > 3*len(x.buckets) }
func (x *index) needsShrink(rowCount int) bool {
	return len(x.buckets) > 4096 && 16*rowCount < len(x.buckets)
}

// findCandidate returns a slot whose key has the same hash as key, or -1.
func (x *index) findCandidate(key string) Slot {
	if x.buckets == nil {
		return -1
	}
	hash := x.hash(key)
	i := int(x.bucketIndex(hash))
	// About 90% of keys are in the first four buckets. Reading all four is branch-free, whereas the
	// exit of the probe loop is mispredicted for a third of the keys.
	if i+4 <= len(x.buckets) {
		b := x.buckets[i : i+4]
		if ref := b[0].selectRef(hash, b[1].selectRef(hash, b[2].selectRef(hash, b[3].selectRef(hash, 0)))); ref != 0 {
			return ref - 1
		}
	}
	return x.buckets[x.probe(hash, uint32(i))].slot()
}

// probe returns the first bucket at or after i that has hash or is empty.
func (x *index) probe(hash, i uint32) uint32 {
	for !x.buckets[i].isEmpty() && x.buckets[i].hash != hash {
		i = x.next(i)
	}
	return i
}

// search is the slow path of a lookup, for a key whose hash collides with another.
func (x *index) search(key string, keyAt func(Slot) string) Slot {
	hash := x.hash(key)
	i := x.probe(hash, x.bucketIndex(hash))
	for !x.buckets[i].isEmpty() && keyAt(x.buckets[i].slot()) != key {
		i = x.probe(hash, x.next(i))
	}
	return x.buckets[i].slot()
}

func (x *index) resize(rowCount int) {
	old := x.buckets
	if old == nil {
		x.seed = maphash.MakeSeed()
	}
	x.buckets = make([]bucket, 1<<bits.Len(uint(rowCount+rowCount/2+1)))
	for _, b := range old {
		if !b.isEmpty() {
			x.add(b.hash, b.slot())
		}
	}
}

func (x *index) add(hash uint32, s Slot) {
	i := x.bucketIndex(hash)
	for !x.buckets[i].isEmpty() {
		i = x.next(i)
	}
	x.buckets[i] = bucket{hash: hash, ref: s + 1}
}

// locate returns the bucket index of slot s, which must be in the index.
func (x *index) locate(hash uint32, s Slot) uint32 {
	i := x.bucketIndex(hash)
	for x.buckets[i].slot() != s {
		i = x.next(i)
	}
	return i
}

func (x *index) move(hash uint32, from, to Slot) { x.buckets[x.locate(hash, from)].ref = to + 1 }

// remove uses backward-shift deletion, so the index needs no tombstones.
func (x *index) remove(hash uint32, s Slot) {
	gap := x.locate(hash, s)
	for i := x.next(gap); !x.buckets[i].isEmpty(); i = x.next(i) {
		if probeDistance, gapDistance := x.bucketIndex(i-x.buckets[i].hash), x.bucketIndex(i-gap); probeDistance >= gapDistance {
			x.buckets[gap] = x.buckets[i]
			gap = i
		}
	}
	x.buckets[gap] = bucket{}
}
