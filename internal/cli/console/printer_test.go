package console

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEscape(t *testing.T) {
	for text, expected := range map[string]string{
		`{"naïve": "日本\語"}`:       `{"naïve": "日本\語"}`,
		"a\tb\r\n\x1b[0m\x7f":     `a\tb\r\n\x1b[0m\x7f`,
		"\u009b\u202e\u2028\xff�": `\u009b\u202e\u2028\xff�`,
	} {
		assert.Equal(t, expected, Escape(text))
	}
}

func FuzzOutputStaysText(f *testing.F) {
	f.Add("plain")
	f.Add("\x1b]0;title\a\u009b\x7f\u202e\n")
	f.Add("\xff\x9b")
	f.Fuzz(func(t *testing.T, text string) {
		var line string
		for _, asJSON := range []bool{false, true} {
			var out strings.Builder
			require.NoError(t, Printer{Out: &out, JSON: asJSON}.Print(Data(text), text))
			line = strings.TrimSuffix(out.String(), "\n")
			require.True(t, utf8.ValidString(line) && !strings.ContainsFunc(line, unicode.IsControl), "%q", line)
		}
		var plain string
		var binary struct{ Base64 []byte }
		if json.Unmarshal([]byte(line), &plain) != nil {
			require.NoError(t, json.Unmarshal([]byte(line), &binary))
		}
		require.Equal(t, text, plain+string(binary.Base64))
	})
}
