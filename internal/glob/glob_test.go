package glob

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, matches, mismatches string }{
		{`h?llo`, `hello h?llo`, `hllo héllo Hello`},
		{`h*llo`, `hllo h/a.llollo`, `hllox`},
		{`*a**b`, `ab aabab`, `ba`},
		{`[ae]`, `a e`, `b ae [`},
		{`[^e]`, `a ^`, `e`},
		{`[!e]`, `! e`, `a`},
		{`[a-c]`, `a b c`, `d -`},
		{`[c-a]`, `a b c`, `d`},
		{`[-a]`, `- a`, `A`},
		{`[a-]`, `a ] ^`, `- b`}, // a range up to the bracket
		{`[\]]`, `]`, `\`},
		{`[\a-c]`, `a - c`, `b`},
		{`[]a`, ``, `a ]a`},
		{`[^]`, `a ]`, `aa`},
		{`[ab`, `a b`, `[ab`},
		{`[`, ``, `[`},
		{`\*\a`, `*a`, `xa \*\a`},
		{`a\`, `a\`, `a`},
	} {
		for name := range strings.FieldsSeq(c.matches) {
			assert.True(t, Match(c.pattern, name), "%s against %s", name, c.pattern)
		}
		for name := range strings.FieldsSeq(c.mismatches) {
			assert.False(t, Match(c.pattern, name), "%s against %s", name, c.pattern)
		}
	}
}

// A matcher that backtracks to every * would not finish.
func TestManyStarsTakeNoExponentialTime(t *testing.T) {
	require.False(t, Match(strings.Repeat("a*", 500)+"b", strings.Repeat("a", 4096)))
}

// matchReference is a dynamic-programming reference for Match. It tracks every offset in name that
// each prefix of pattern can reach.
func matchReference(pattern, name string) bool {
	reachable := make([]bool, len(name)+1)
	reachable[0] = true
	for pattern != "" {
		next, width := make([]bool, len(name)+1), 1
		if pattern[0] == '*' {
			for i := range next {
				next[i] = reachable[i] || i > 0 && next[i-1]
			}
		} else {
			for i := range len(name) {
				var ok bool
				width, ok = matchByte(pattern, name[i])
				next[i+1] = reachable[i] && ok
			}
		}
		pattern, reachable = pattern[width:], next
	}
	return reachable[len(name)]
}

func FuzzMatch(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	randomString := func(alphabet string) string {
		w := make([]byte, r.IntN(8))
		for i := range w {
			w[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(w)
	}
	for range 1000 {
		f.Add(randomString(`aab***?[]^-\`), randomString(`aaabb]`))
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		require.Equal(t, matchReference(pattern, name), Match(pattern, name))
		var escaped []byte
		for _, b := range []byte(name) {
			escaped = append(escaped, '\\', b)
		}
		require.True(t, Match(string(escaped), name))
	})
}
