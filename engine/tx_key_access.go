package engine

import "github.com/tenon/tenon/internal/machine"

// A keyAccess is a bit set of the ways in which a transaction has accessed a key.
type keyAccess uint8

const (
	keyWritten keyAccess = 1 << iota // a step may modify the key
	keyRead                          // the key was read, and has a guard
)

// A keyAccessSet maps a transaction's keys to their keyAccess. Most transactions have few keys,
// which are stored inline to avoid allocating a map.
type keyAccessSet struct {
	inlineKeys   [3]machine.Key
	inlineAccess [3]keyAccess // parallel to inlineKeys; 0 marks a free index
	overflow     map[machine.Key]keyAccess
}

func (s *keyAccessSet) get(key machine.Key) keyAccess {
	if i, ok := s.findInlineIndex(key); ok {
		return s.inlineAccess[i]
	}
	return s.overflow[key]
}

// add adds access to key's bits, and returns the previous bits.
func (s *keyAccessSet) add(key machine.Key, access keyAccess) (previous keyAccess) {
	if i, ok := s.findInlineIndex(key); ok {
		previous = s.inlineAccess[i]
		s.inlineKeys[i], s.inlineAccess[i] = key, previous|access
		return previous
	}
	if s.overflow == nil {
		s.overflow = map[machine.Key]keyAccess{}
	}
	previous = s.overflow[key]
	s.overflow[key] = previous | access
	return previous
}

// findInlineIndex returns the index of key in inlineKeys, or else the first free index. It returns
// false if there is neither.
func (s *keyAccessSet) findInlineIndex(key machine.Key) (int, bool) {
	for i := range s.inlineKeys {
		if s.inlineAccess[i] == 0 || s.inlineKeys[i] == key {
			return i, true
		}
	}
	return 0, false
}
