package script_test

import (
	"bufio"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/redis/protocol"
	"github.com/tenon/tenon/internal/redis/script"
)

// callEmptyServer replies to a few commands like a Redis server with no keys.
func callEmptyServer(command []string) protocol.Value {
	switch command[0] {
	case "PING":
		return protocol.NewStatus("PONG")
	case "ECHO":
		return protocol.NewBulk(command[len(command)-1])
	case "GET":
		return protocol.NewNil()
	case "MGET":
		return protocol.NewArray(protocol.NewNil())
	case "HGETALL":
		return protocol.NewMap()
	}
	return protocol.NewError("ERR Unknown Redis command called from script")
}

func mustCompile(t testing.TB, source string) *script.Script {
	t.Helper()
	s, err := script.Compile(source)
	require.NoError(t, err, source)
	return s
}

func evalScript(t testing.TB, r *script.Runner, source string, args ...string) protocol.Value {
	t.Helper()
	result, err := r.Run(t.Context(), mustCompile(t, source), []string{"key"}, args, callEmptyServer)
	require.NoError(t, err, source)
	return result
}

// newLongTimeoutRunner returns a runner whose time limit is not reached even on a loaded machine.
func newLongTimeoutRunner() *script.Runner { return script.NewRunner(script.Limits{Time: time.Minute}) }

// TestRecordedReplies runs the scripts in testdata, one per line. The indented line after each is
// the reply of Redis 8.8. To record them again, set RECORD_REDIS to the address of an empty server.
func TestRecordedReplies(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	runner := newLongTimeoutRunner()
	for _, path := range paths {
		if address := os.Getenv("RECORD_REDIS"); address != "" {
			recordReplies(t, address, path)
		}
		lines := readLines(t, path)
		for i, source := range lines {
			if isScript(source) {
				result := evalScript(t, runner, source, "arg", "7")
				assert.Equal(t, lines[i+1], formatReplyLine(source, string(result.Append(nil, 3))), "%s:%d", path, i+1)
			}
		}
	}
}

func readLines(t testing.TB, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func isScript(line string) bool { return line[0] != '#' && line[0] != '\t' }

// formatReplyLine formats an encoded RESP3 reply as one line.
func formatReplyLine(source, encoded string) string {
	short := strings.NewReplacer("\r\n", " ", script.SHA(source), "SHA").Replace(strings.TrimSuffix(encoded, "\r\n"))
	return "\t" + strconv.QuoteToASCII(short)
}

func recordReplies(t *testing.T, address, path string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	reader := bufio.NewReader(conn)
	sendCommand := func(command ...string) (encoded string) {
		request := protocol.NewBulks(command...)
		_, err := conn.Write(append(request.Append(nil, 2), "ECHO the-end\r\n"...))
		require.NoError(t, err)
		for done := false; !done; {
			line, err := reader.ReadString('\n')
			require.NoError(t, err)
			encoded, done = strings.CutSuffix(encoded+line, "$7\r\nthe-end\r\n")
		}
		return encoded
	}
	sendCommand("HELLO", "3")
	var out strings.Builder
	for _, line := range readLines(t, path) {
		if line[0] != '\t' {
			out.WriteString(line + "\n")
		}
		if isScript(line) {
			out.WriteString(formatReplyLine(line, sendCommand("EVAL", line, "1", "key", "arg", "7")) + "\n")
		}
	}
	require.NoError(t, os.WriteFile(path, []byte(out.String()), 0o644))
}

func TestRepliesFollowTheScriptsProtocol(t *testing.T) {
	one := protocol.NewBulk("1")
	reply := protocol.NewArray(protocol.NewMap(one, one), protocol.NewSet(one), protocol.NewDouble(1.5), protocol.NewBool(true),
		protocol.NewBigNumber("12"), protocol.NewVerbatim("txt", "hi"))
	for source, expected := range map[string]protocol.Value{
		"redis.setresp(3) return redis.call('ANY')": reply,
		"return redis.call('ANY')": protocol.NewArray(protocol.NewArray(one, one), protocol.NewArray(one), protocol.NewBulk("1.5"),
			protocol.NewInt(1), protocol.NewBulk("12"), protocol.NewBulk("hi")),
	} {
		actual, err := newLongTimeoutRunner().Run(t.Context(), mustCompile(t, source), nil, nil, func([]string) protocol.Value { return reply })
		require.NoError(t, err)
		assert.Equal(t, expected, actual)
	}
}

const decrementStockScript = `
	local stock = tonumber(redis.call('GET', KEYS[1]))
	if stock < tonumber(ARGV[1]) then return 0 end
	redis.call('DECRBY', KEYS[1], ARGV[1])
	redis.call('SET', KEYS[2] .. ':' .. ARGV[2], stock)
	return 1`

func BenchmarkRun(b *testing.B) {
	s, runner := mustCompile(b, decrementStockScript), script.NewRunner(script.Limits{})
	keys, args := []string{"stock", "order"}, []string{"1", "ann"}
	b.ReportAllocs()
	for b.Loop() {
		result, err := runner.Run(b.Context(), s, keys, args, func([]string) protocol.Value { return protocol.NewBulk("500") })
		if err != nil || result.Int != 1 {
			b.Fatal(result, err)
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		mustCompile(b, decrementStockScript)
	}
}
