package lua

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// Limits on the source, which bound the time and memory of compilation.
const (
	maxSourceBytes = 1 << 20
	maxTokens      = 100_000
)

// parseSource returns the syntax tree of source. Callers must apply [unescapeGoto] to its names and
// strings.
func parseSource(source string) ([]ast.Stmt, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%s: source is longer than %d bytes", ChunkName, maxSourceBytes)
	}
	rewritten, err := rewriteSource(source)
	var chunk []ast.Stmt
	if err == nil {
		chunk, err = parse.Parse(strings.NewReader(rewritten), ChunkName)
	}
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		line, near := syntax.Pos.Line, unescapeGoto(syntax.Token)
		if line == parse.EOF {
			line, near = 1+strings.Count(source, "\n"), "<eof>"
		}
		return nil, fmt.Errorf("%s%s near '%.80s'", formatPosition(line), syntax.Message, near)
	}
	return chunk, err
}

// rewriteSource rewrites the tokens of source, preserving their line numbers, so that gopher-lua
// parses them as Lua 5.1 does. Otherwise it would treat goto as a keyword, and give "local function
// f" the same tree as "local f = function", where f is not yet in scope.
func rewriteSource(source string) (string, error) {
	var (
		out                      strings.Builder
		previous, beforePrevious int
		line                     = 1
		lexer                    parse.Lexer
	)
	scanner := parse.NewScanner(strings.NewReader(source), ChunkName)
	for range maxTokens + 1 { // one more for EOF
		token, err := scanner.Scan(&lexer)
		if err != nil || token.Type == parse.EOF {
			return out.String(), err
		}
		for ; line < token.Pos.Line; line++ {
			out.WriteByte('\n')
		}
		switch text := escapeGoto(token.Str); {
		case token.Type == parse.T2Colon:
			return "", scanner.TokenError(token, "unexpected symbol")
		case token.Type == '.': // token.Str is empty for this token.
			out.WriteByte('.')
		case token.Type == parse.TString:
			out.WriteString(quoteString(text))
		case token.Type == parse.TFunction && previous == parse.TLocal:
		case previous == parse.TFunction && beforePrevious == parse.TLocal:
			out.WriteString(text + " " + text + " = function")
		default:
			out.WriteString(text)
		}
		out.WriteByte(' ')
		previous, beforePrevious = token.Type, previous
	}
	return "", fmt.Errorf("%ssource has over %d tokens", formatPosition(line), maxTokens)
}

// escapeGoto appends "_" to a text that starts with "goto", so that the parser does not see a
// keyword. It applies to strings too, because t.goto and t["goto"] have the same tree.
func escapeGoto(text string) string {
	if strings.HasPrefix(text, "goto") {
		return text + "_"
	}
	return text
}

func unescapeGoto(text string) string {
	if strings.HasPrefix(text, "goto") {
		return strings.TrimSuffix(text, "_")
	}
	return text
}

var literalEscapes = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`)

func quoteString(text string) string { return `"` + literalEscapes.Replace(text) + `"` }
