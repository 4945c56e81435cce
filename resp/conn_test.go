package resp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/resp"
)

func TestMalformedInputClosesOnlyItsConnection(t *testing.T) {
	runInMemory(t, resp.Config{}, func(_ *testing.T, s testServer) {
		for _, input := range []string{
			"*1\r\n$9999999999999999999\r\n", "*1\r\n$9000000\r\n", "*2000000\r\n", "*-5\r\n", "*1\r\n$-1\r\n", "*1\r\n:1\r\n",
			"*1\r\n$1\r\nabc\r\n", "*" + strings.Repeat("0", 100), "GET \"k\r\n", strings.Repeat("x", 64<<10),
		} {
			c := s.dial()
			c.write(input)
			c.expectTranscript("=> -ERR Protocol error\n=> closed")
		}
		httpClient := s.dial()
		httpClient.expectReply("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v", "closed")
		s.dial().expectReply("GET k", "nil")
	})
}

func TestTooManyClients(t *testing.T) {
	runInMemory(t, resp.Config{MaxClients: 1}, func(_ *testing.T, s testServer) {
		first := s.dial()
		first.expectReply("PING", "+PONG")
		s.dial().expectTranscript("=> -ERR max number of clients\n=> closed")
		first.expectReply("QUIT", "+OK")
		time.Sleep(time.Millisecond)
		s.dial().expectReply("PING", "+PONG")
	})
}

func TestClientMaySendWholePipelineBeforeReading(t *testing.T) {
	runInMemory(t, resp.Config{}, func(t *testing.T, s testServer) {
		const commands = 30_000
		c := s.dial()
		c.write(strings.Repeat("INCR n\r\n", commands))
		for i := range int64(commands) {
			require.True(t, c.readReply() == i+1)
		}
	})
}

func TestClientThatNeverReadsIsDisconnected(t *testing.T) {
	runInMemory(t, resp.Config{MaxBuffered: 4 << 20, WriteTimeout: 5 * time.Second}, func(t *testing.T, s testServer) {
		other, value := s.dial(), strings.Repeat("x", 50<<10)
		require.Equal(t, "+OK", other.runCommand("SET", "k", value))
		assertDisconnected := func(reason string) {
			time.Sleep(1100 * time.Millisecond)
			info := other.runCommand("INFO", "clients", "memory")
			assert.Contains(t, info, "connected_clients:1\r", reason)
			assert.Contains(t, info, "mem_clients_normal:0\r", reason)
		}

		s.dial().write(strings.Repeat("GET k\r\n", 100))
		other.expectReply("PING", "+PONG")
		time.Sleep(5 * time.Second)
		assertDisconnected("a write exceeded WriteTimeout")

		s.dial().write(strings.Repeat("GET k\r\n", 1<<19))
		assertDisconnected("buffered input exceeded MaxBuffered")

		s.dial().expectReply("SUBSCRIBE news", "[$subscribe $news 1]")
		for range 40 {
			other.runCommand("PUBLISH", "news", value)
		}
		assertDisconnected("pending messages exceeded MaxBuffered")
	})
}
