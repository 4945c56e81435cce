package bloom

import "slices"

const (
	// chunkKeys is the number of keys that are hashed, prefetched and processed together. Their
	// blocks must fit in the L1 cache.
	chunkKeys = 64

	// prefetchThresholdBytes is the layer size up to which the blocks are likely to be in the CPU cache
	// already, so that prefetching costs more than it saves.
	prefetchThresholdBytes = 1 << 20
)

// AddBatch adds keys in order and returns how many were new. The result equals that of calling
// [Filter.Add] on each key, but on a large filter it is much faster, because the cache misses
// overlap.
func (f *Filter) AddBatch(keys [][]byte) (added int) {
	var buf [chunkKeys]Hash
	for len(keys) > 0 {
		hashes := hashChunk(&buf, keys)
		added += f.addChunk(hashes)
		keys = keys[len(hashes):]
	}
	return added
}

// AddHashes is [Filter.AddBatch] for keys that are already hashed.
func (f *Filter) AddHashes(hashes []Hash) (added int) {
	for chunk := range slices.Chunk(hashes, chunkKeys) {
		added += f.addChunk(chunk)
	}
	return added
}

// ContainsBatch appends the result of [Filter.Contains] for each key to found
// and returns the extended slice. It allocates only if found is too small.
func (f *Filter) ContainsBatch(keys [][]byte, found []bool) []bool {
	var buf [chunkKeys]Hash
	found = slices.Grow(found, len(keys))
	for len(keys) > 0 {
		hashes := hashChunk(&buf, keys)
		found = f.containsChunk(hashes, found)
		keys = keys[len(hashes):]
	}
	return found
}

// ContainsHashes is [Filter.ContainsBatch] for keys that are already hashed.
func (f *Filter) ContainsHashes(hashes []Hash, found []bool) []bool {
	found = slices.Grow(found, len(hashes))
	for chunk := range slices.Chunk(hashes, chunkKeys) {
		found = f.containsChunk(chunk, found)
	}
	return found
}

// hashChunk hashes the first chunkKeys keys, or all if there are fewer, into buf.
func hashChunk(buf *[chunkKeys]Hash, keys [][]byte) []Hash {
	hashes := buf[:min(len(keys), chunkKeys)]
	for i := range hashes {
		hashes[i] = Sum(keys[i])
	}
	return hashes
}

func (f *Filter) addChunk(hashes []Hash) (added int) {
	f.prefetch(hashes)
	if l := f.getFastPathLayer(); l != nil && l.count+uint64(len(hashes)) <= l.capacity {
		return l.addLines(hashes)
	}
	for _, h := range hashes {
		if f.AddHash(h) {
			added++
		}
	}
	return added
}

// containsChunk appends to found, which must have spare capacity for len(hashes) results.
func (f *Filter) containsChunk(hashes []Hash, found []bool) []bool {
	f.prefetch(hashes)
	results := found[len(found) : len(found)+len(hashes)]
	if l := f.getFastPathLayer(); l != nil {
		l.containsLines(hashes, results)
	} else {
		for i, h := range hashes {
			results[i] = f.ContainsHash(h)
		}
	}
	return found[:len(found)+len(hashes)]
}

// addLines adds hashes to a fast-path layer that has capacity for all of them.
func (l *layer) addLines(hashes []Hash) (added int) {
	before := l.count
	for _, h := range hashes {
		if b, owned := l.getLine(h); owned {
			l.countIfChanged(setLine(b, h.pattern()))
		} else {
			l.add(h)
		}
	}
	return int(l.count - before)
}

// containsLines looks up hashes in a fast-path layer.
func (l *layer) containsLines(hashes []Hash, results []bool) {
	for i, h := range hashes {
		b, _ := l.getLine(h)
		results[i] = b != nil && testLine(b[:], h.pattern()) != 0
	}
}

// prefetch loads the blocks of a chunk of hashes into the CPU cache.
func (f *Filter) prefetch(hashes []Hash) {
	for i := range f.layers {
		if l := &f.layers[i]; l.sizeBytes() > prefetchThresholdBytes {
			l.prefetch(hashes)
		}
	}
}

func (l *layer) prefetch(hashes []Hash) {
	var words [chunkKeys]*uint64
	for probe := range l.probes {
		n := 0
		for _, h := range hashes {
			for range probe {
				h = h.next()
			}
			index, offset := l.locate(h)
			if page := l.pages[index].words; offset < len(page) {
				words[n] = &page[offset]
				n++
			}
		}
		loadWords(words[:n])
	}
}

// loadWords loads words in a loop so short that all the loads are in flight at
// once. Go has no prefetch instruction: the result and the directive are there
// to stop the compiler from dropping the loads.
//
//go:noinline
func loadWords(words []*uint64) (sum uint64) {
	for _, word := range words {
		sum += *word
	}
	return sum
}
