package resp_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/resp"
)

// encodeRepeatedMGet returns an MGET that repeats key keyCount times.
func encodeRepeatedMGet(key string, keyCount int) string {
	return encodeCommand(append([]string{"MGET"}, slices.Repeat([]string{key}, keyCount)...)...)
}

func TestOversizedReplyInScriptTransactionIsNotAllocated(t *testing.T) {
	runInMemory(t, resp.Config{}, func(t *testing.T, s testServer) {
		c := s.dial()
		require.Equal(t, "+OK", c.runCommand("SET", "k", strings.Repeat("x", 1<<20)))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.write("MULTI\r\nEVAL 'return 1' 0\r\n" + encodeRepeatedMGet("k", 64))
		c.expectTranscript("=> +OK\n=> +QUEUED\n=> +QUEUED")
		replies, _ := c.runCommand("EXEC").([]any)
		runtime.ReadMemStats(&after)
		require.Len(t, replies, 2)
		assert.Contains(t, replies[1], "exceed")
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20))
	})
}

func TestOversizedReplyBetweenScriptsFailsOnlyItsCommand(t *testing.T) {
	runInEachMode(t, 0, func(t *testing.T, s testServer, _ *engine.Engine) {
		c := s.dial()
		require.Equal(t, "+OK", c.runCommand("SET", "k", strings.Repeat("x", 100<<10)))
		c.write("EVAL 'return 1' 0\r\n" + encodeRepeatedMGet("k", 90) + "INCR n\r\nEVAL 'return 2' 0\r\n")
		c.expectTranscript("=> 1\n=> -ERR\n=> 1\n=> 2")
	})
}

func TestUnauthenticatedClientCannotUseBufferBudget(t *testing.T) {
	runInMemory(t, resp.Config{Password: "secret"}, func(t *testing.T, s testServer) {
		s.dial().write(strings.Repeat("PING\r\n", 1<<19))
		time.Sleep(time.Second)
		c := s.dial()
		c.write("AUTH secret\r\n" + encodeCommand("SET", "k", strings.Repeat("x", 200<<10)))
		c.expectTranscript("=> +OK\n=> +OK")
		time.Sleep(time.Second)
		assert.Contains(t, c.runCommand("INFO", "clients"), "connected_clients:1\r")
	})
}

func TestInlineCommandKeepsUnicodeSpace(t *testing.T) {
	runInMemory(t, resp.Config{}, func(t *testing.T, s testServer) {
		c := s.dial()
		c.expectReply("SET k v\u3000", "+OK")
		assert.Equal(t, "$v\u3000", c.runCommand("GET", "k"))
	})
}

func TestScriptCannotGrowFilterOverMemoryLimit(t *testing.T) {
	runInEachMode(t, 16<<10, func(t *testing.T, s testServer, _ *engine.Engine) {
		const script = `local items = {}
			for i = 1, 1000 do items[i] = ARGV[1] .. ':' .. i end
			return #redis.call('BF.MADD', 'f', unpack(items))`
		c := s.dial()
		c.expectReply("BF.RESERVE f 0.01 2000", "+OK")
		var last any
		for round := range 20 {
			last = c.runCommand("EVAL", script, "0", strconv.Itoa(round))
		}
		assert.Contains(t, fmt.Sprint(last), "-OOM")
		size, _ := c.runCommand("BF.INFO", "f", "SIZE").([]any)
		require.Len(t, size, 1)
		assert.Less(t, size[0], int64(16<<10))
	})
}
