// Package console implements the tenon command's input and output: results as text or JSON,
// progress reporting, and exit statuses.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Printer writes one result per line. It is not safe for concurrent use.
type Printer struct {
	Out  io.Writer
	JSON bool
	Raw  bool // disables escaping of text output
}

// Print writes result as JSON if p.JSON is set, and otherwise writes columns separated by tabs. In
// text mode with no columns, it writes nothing.
func (p Printer) Print(result any, columns ...any) error {
	if p.JSON {
		return p.printJSON(result)
	}
	if len(columns) == 0 {
		return nil
	}
	texts := make([]string, len(columns))
	for i, column := range columns {
		if texts[i] = fmt.Sprint(column); !p.Raw {
			texts[i] = Escape(texts[i])
		}
	}
	_, err := fmt.Fprintln(p.Out, strings.Join(texts, "\t"))
	return err
}

// printJSON also escapes the control characters that JSON allows, such as U+009B.
func (p Printer) printJSON(result any) error {
	data, err := json.Marshal(result)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(p.Out, escapeWith(string(data), func(char string) string {
		return fmt.Sprintf(`\u%04x`, []rune(char)[0])
	}))
	return err
}

// Escape replaces whatever a terminal might interpret instead of display with Go escape sequences:
// control characters, bidirectional marks and invalid UTF-8.
func Escape(text string) string {
	return escapeWith(text, func(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) })
}

func escapeWith(text string, escapeChar func(char string) string) string {
	var escaped strings.Builder
	escaped.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			char = escapeChar(char)
		}
		escaped.WriteString(char)
		text = text[size:]
	}
	return escaped.String()
}

// An Object is a result that is encoded as a JSON object.
type Object map[string]any

// Data is arbitrary user bytes. It is encoded as a JSON string if it is valid UTF-8, and otherwise
// as {"base64": "..."}, so that the encoding is lossless.
type Data string

// MarshalJSON implements [json.Marshaler].
func (d Data) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(d)) {
		return json.Marshal(string(d))
	}
	return json.Marshal(Object{"base64": []byte(d)})
}
