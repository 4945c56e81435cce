package script_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/redis/protocol"
	"github.com/tenon/tenon/internal/redis/script"
)

func TestShebang(t *testing.T) {
	plain := mustCompile(t, "return ARGV[1]")
	assert.Equal(t, "098e0f0d1448c0a81dafe820f66d460eb09263da", script.SHA("return ARGV[1]"))
	assert.Contains(t, evalScript(t, newLongTimeoutRunner(), "error()").Text, script.SHA("error()"))
	assert.False(t, plain.ReadOnly())
	assert.False(t, mustCompile(t, "#!lua flags=\nreturn 1").ReadOnly())
	assert.True(t, mustCompile(t, "#!lua flags=allow-stale,no-writes\r\nreturn 1").ReadOnly())
	assert.Regexp(t, `^ERR user_script:4: x script: \w{40}, on @user_script:4\.$`,
		evalScript(t, newLongTimeoutRunner(), "#!lua\nlocal s = [[\n]] -- comment\nerror('x')").Text)
}

func TestCompileErrors(t *testing.T) {
	upvalues := "a" + strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", ""), ",a")
	nested := strings.Repeat("function f() ", 300) + "return " + upvalues + strings.Repeat(" end ", 300)
	for _, c := range []struct{ source, expected string }{
		{"#!lua", "Invalid script shebang"},
		{"#!js\n", "Unexpected engine in script shebang: #!js"},
		{"#!lua name=a\n", "Unknown lua shebang option: name=a"},
		{"#!lua flags=bad\n", "Unexpected flag in script shebang: bad"},
		{"return (", "Error compiling script (new function): user_script:1: syntax error near '<eof>'"},
		{"\nreturn 1 & 1", "user_script:2: Invalid token near '&'"},
		{"return 1e", "malformed number"},
		{"goto done", "near 'done'"},
		{"::done::", "near '::'"},
		{"local function", "syntax error"},
		{"local function a.b() end", "syntax error"},
		{"break", "no loop to break"},
		{"while true do local function f() break end end", "no loop to break"},
		{"return function() return ... end", "outside a vararg function"},
		{strings.Repeat("local a ", 201), "more than 200 local variables"},
		{"return " + strings.Repeat("{", 20_000) + strings.Repeat("}", 20_000), "too many syntax levels"},
		{"return " + strings.Repeat("1+", 20_000) + "1", "too many syntax levels"},
		{"local " + upvalues + " " + strings.Repeat(nested, 10), "more than 100000 upvalues"},
		{strings.Repeat("(", 200_000), "100000 tokens"},
		{strings.Repeat(" ", 1<<20+1), "longer than"},
	} {
		bytes := measureAllocatedBytes(func() {
			_, err := script.Compile(c.source)
			require.ErrorContains(t, err, c.expected)
		})
		assert.Less(t, bytes, uint64(128<<20), c.expected)
	}
}

func TestRunnersShareAScript(t *testing.T) {
	s := mustCompile(t, "local n = 0 local function add(k) n = n + k end for i = 1, 100 do add(i) end return n")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			result, err := newLongTimeoutRunner().Run(t.Context(), s, nil, nil, callEmptyServer)
			assert.NoError(t, err)
			assert.Equal(t, protocol.NewInt(5050), result)
		})
	}
	group.Wait()
}
