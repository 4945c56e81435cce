// Package glob matches names against patterns as Redis does.
package glob

// Match reports whether name matches pattern, byte by byte. In pattern, * matches any sequence, ?
// any one byte, [abc], [a-c] and [^a] a set, and \ escapes the next byte. It runs in O(len(pattern)
// * len(name)) time.
func Match(pattern, name string) bool {
	// On a mismatch, it is enough to backtrack to the last * and let it consume one more byte.
	starPatternIndex, starNameIndex := -1, 0
	p, n := 0, 0
	for n < len(name) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			starPatternIndex, starNameIndex = p, n
			continue
		}
		if width, ok := matchByte(pattern[p:], name[n]); ok {
			p, n = p+width, n+1
			continue
		}
		if starPatternIndex < 0 {
			return false
		}
		starNameIndex++
		p, n = starPatternIndex, starNameIndex
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchByte matches b against the first element of pattern, and returns that element's width in
// bytes.
func matchByte(pattern string, b byte) (width int, ok bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchSet(pattern, b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	}
	return 1, pattern[0] == b
}

// matchSet matches b against the set at the start of pattern. An unclosed set extends to the end of
// pattern.
func matchSet(pattern string, b byte) (width int, ok bool) {
	i := 1
	negated := i < len(pattern) && pattern[i] == '^'
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		low, high := pattern[i], pattern[i]
		switch {
		case low == '\\' && i+1 < len(pattern):
			i++
			low, high = pattern[i], pattern[i]
		case i+2 < len(pattern) && pattern[i+1] == '-':
			i += 2
			high = pattern[i]
		}
		ok = ok || min(low, high) <= b && b <= max(low, high)
	}
	return min(i+1, len(pattern)), ok != negated
}
