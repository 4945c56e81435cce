package lua

import "strings"

// cutClass splits pattern after its first character class: a byte, a dot, a %-escape or a [set].
func (m *matcher) cutClass(pattern string) (class, rest string) {
	end := 1
	switch pattern[0] {
	case '%':
		if end++; end > len(pattern) {
			m.Raisef("malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			end++
		}
		// A ']' in the first position is a member of the set.
		for first := end; end < len(pattern) && (end == first || pattern[end] != ']'); end++ {
			if pattern[end] == '%' {
				end++
			}
		}
		m.ChargeWork(end)
		if end++; end > len(pattern) {
			m.Raisef("malformed pattern (missing ']')")
		}
	}
	return pattern[:end], pattern[end:]
}

// matchSingle reports whether m.text[offset] exists and is in class.
func (m *matcher) matchSingle(class string, offset int) bool {
	m.ChargeWork(len(class))
	if offset >= len(m.text) {
		return false
	}
	switch c := m.text[offset]; class[0] {
	case '.':
		return true
	case '%':
		return isInNamedClass(class[1], c)
	case '[':
		return isInSet(class, c)
	default:
		return class[0] == c
	}
}

// isInSet reports whether c is in set, which includes its brackets.
func isInSet(set string, c byte) bool {
	members, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for members != "" {
		found, size := members[0] == c, 1
		if members[0] == '%' && len(members) > 1 {
			found, size = isInNamedClass(members[1], c), 2
		} else if len(members) > 2 && members[1] == '-' {
			found, size = members[0] <= c && c <= members[2], 3
		}
		if found {
			return !negated
		}
		members = members[size:]
	}
	return negated
}

// isInNamedClass reports whether c is in the class %name, in the C locale.
func isInNamedClass(name, c byte) bool {
	const caseBit = 'a' - 'A'
	letter := c|caseBit >= 'a' && c|caseBit <= 'z'
	var found bool
	switch name | caseBit {
	case 'a':
		found = letter
	case 'c':
		found = c < ' ' || c == 0x7f
	case 'd':
		found = isDigit(c)
	case 'l':
		found = letter && c&caseBit != 0
	case 'p':
		found = c > ' ' && c < 0x7f && !letter && !isDigit(c)
	case 's':
		found = strings.IndexByte(whitespace, c) >= 0
	case 'u':
		found = letter && c&caseBit == 0
	case 'w':
		found = letter || isDigit(c)
	case 'x':
		found = isDigit(c) || letter && c|caseBit <= 'f'
	case 'z':
		found = c == 0
	default:
		return name == c
	}
	return found == (name&caseBit != 0) // An upper-case name denotes the complement.
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
