package bloom

import "slices"

// pageWords is the length of a full page, 64 KiB. The encoding depends on it.
const pageWords = 8192

// A page is a segment of a layer's bit array. It is allocated on the first write, and is
// copy-on-write between clones.
type page struct {
	words []uint64 // nil exactly when no bit is set
	owned bool     // words exists and no other filter refers to it
}

// A layer is a blocked Bloom filter of a fixed size.
type layer struct {
	layerGeometry
	count uint64 // keys that were new when added
	pages []page
}

func newLayer(s layerGeometry) layer {
	return layer{layerGeometry: s, pages: make([]page, s.pageCount())}
}

// locate returns the index of the page that holds the block of h, and the block's offset in that
// page. Widths divide pageWords, so no block spans two pages.
func (l *layer) locate(h Hash) (index, offset int) {
	word := h.selectBlock(l.blocks) * uint64(l.wordsPerBlock)
	return int(word / pageWords), int(word % pageWords)
}

// getLine returns the block of h in a layer whose blocks are cache lines, or nil if its page is
// empty. owned reports whether the block is writable.
func (l *layer) getLine(h Hash) (b *cacheLine, owned bool) {
	word := h.selectBlock(l.blocks) * lineWords
	p := &l.pages[word/pageWords]
	if p.words == nil {
		return nil, false
	}
	return (*cacheLine)(p.words[word%pageWords:]), p.owned
}

func (l *layer) contains(h Hash) bool {
	for remainingProbes := l.probes; ; remainingProbes-- {
		index, offset := l.locate(h)
		p := &l.pages[index]
		if p.words == nil {
			return false
		}
		var found uint64
		if l.wordsPerBlock == lineWords {
			found = testLine(p.words[offset:offset+lineWords], h.pattern())
		} else {
			found = testWords(p.words[offset:offset+int(l.wordsPerBlock)], h.pattern())
		}
		if remainingProbes == 1 || found == 0 {
			return found != 0
		}
		h = h.next()
	}
}

// add sets the bits of h and reports whether any of them was clear.
func (l *layer) add(h Hash) bool {
	var changed uint64
	for range l.probes {
		index, offset := l.locate(h)
		p := &l.pages[index]
		if !p.owned {
			l.copyPage(index)
		}
		if l.wordsPerBlock == lineWords {
			changed |= setLine((*cacheLine)(p.words[offset:offset+lineWords]), h.pattern())
		} else {
			changed |= setWords(p.words[offset:offset+int(l.wordsPerBlock)], h.pattern())
		}
		h = h.next()
	}
	return l.countIfChanged(changed)
}

// countIfChanged increments l.count if changed is nonzero, and reports whether it did.
func (l *layer) countIfChanged(changed uint64) bool {
	l.count += min(changed, 1)
	return changed != 0
}

// copyPage replaces page i with a writable copy. The caller must then set a bit in it.
func (l *layer) copyPage(i int) {
	words := make([]uint64, l.pageLen(i))
	copy(words, l.pages[i].words)
	l.pages[i] = page{words: words, owned: true}
}

// clone returns a copy of l that shares its pages. Both layers then copy a page before they write
// to it.
func (l *layer) clone() layer {
	for i := range l.pages {
		l.pages[i].owned = false
	}
	return layer{layerGeometry: l.layerGeometry, count: l.count, pages: slices.Clone(l.pages)}
}

func (l *layer) isFull() bool { return l.count >= l.capacity }
