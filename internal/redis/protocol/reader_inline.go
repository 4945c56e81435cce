package protocol

import (
	"strconv"
	"strings"
)

const (
	whitespace          = " \t\r\v\f"
	errUnbalancedQuotes = MalformedError("unbalanced quotes in request")
)

// splitInlineArgs appends the arguments of the inline command line to argv. An argument may end
// with a quoted string.
func splitInlineArgs(argv []string, line string) ([]string, error) {
	for {
		if line = strings.TrimLeft(line, whitespace); line == "" {
			return argv, nil
		}
		end := strings.IndexAny(line, whitespace+`"'`)
		if end < 0 {
			end = len(line)
		}
		arg := []byte(line[:end])
		if line = line[end:]; line != "" && (line[0] == '"' || line[0] == '\'') {
			var closed bool
			if arg, line, closed = appendUnquoted(arg, line); !closed || line != "" && !strings.Contains(whitespace, line[:1]) {
				return nil, errUnbalancedQuotes
			}
		}
		argv = append(argv, string(arg))
	}
}

// appendUnquoted appends the quoted string at the start of line to arg. Single quotes support only
// the escape \'. Double quotes support escapes such as \n and \x0a.
func appendUnquoted(arg []byte, line string) (_ []byte, rest string, closed bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		b := line[i]
		if b == quote {
			return arg, line[i+1:], true
		}
		if b == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == quote) {
			i++
			b = line[i]
			if escapeIndex := strings.IndexByte("nrtba", b); escapeIndex >= 0 {
				b = "\n\r\t\b\a"[escapeIndex]
			} else if b == 'x' && i+2 < len(line) {
				if code, err := strconv.ParseUint(line[i+1:i+3], 16, 8); err == nil {
					b, i = byte(code), i+2
				}
			}
		}
		arg = append(arg, b)
	}
	return nil, "", false
}
