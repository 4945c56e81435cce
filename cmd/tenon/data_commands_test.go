//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

func TestDataCommands(t *testing.T) {
	t.Parallel()
	node, sh := startMemoryNode(t)
	deadLetterQueue := engine.NewQueue(dial(t, node.waitForListenAddr()), "dead", engine.String())
	for _, id := range []string{"a", "b", "c"} {
		_, err := deadLetterQueue.Offer(t.Context(), id, "p", 0)
		require.NoError(t, err)
		delivery, err := deadLetterQueue.Take(t.Context(), time.Hour)
		require.NoError(t, err)
		require.NoError(t, delivery.Bury(t.Context(), "broken"))
	}

	const no = console.ExitNegative
	for _, step := range []struct {
		args   string
		status int
		output string // a regexp for all of stdout
	}{
		{"key get k", no, ``},
		{"key get k --json", no, `{"found":false}`},
		{"key set k v --ttl 1h", 0, ``},
		{"key set k w --if-absent", no, ``},
		{"key get k --json", 0, `{"found":true,"value":"v"}`},
		{"key ttl k", 0, `(59m.*|1h0m0s)`},
		{"key expire k --persist", 0, ``},
		{"key ttl k --json", 0, `{"found":true,"ttl_ms":null}`},
		{"key set k\x1b[2J \xff\a", 0, ``},
		{"key list k", 0, `k\nk\\x1b\[2J`},
		{"key get k\x1b[2J", 0, `\\xff\\a`},
		{"key get k\x1b[2J --json", 0, `{"found":true,"value":{"base64":"/wc="}}`},
		{"key list k\x1b --raw", 0, `k\x1b\[2J`},
		{"key delete k --json", 0, `{"deleted":true}`},
		{"key delete k", no, ``},

		{"counter add n", 0, `1`},
		{"counter set n 10", 0, `10`},
		{"counter add n -- -3", 0, `7`},
		{"counter subtract n 8", no, ``},
		{"counter subtract n 5", 0, `2`},
		{"counter get n --json", 0, `{"count":2}`},

		{"hash set h f v", 0, ``},
		{"hash add h n 4", 0, `4`},
		{"hash get h f", 0, `v`},
		{"hash list h", 0, `f\tv\nn\t4`},
		{"hash delete h f", 0, ``},
		{"hash get h f", no, ``},
		{"key get h", console.ExitFailed, ``},

		{"queue offer q later p --at 2200-01-01T00:00:00Z", 0, ``},
		{"queue offer q later p", no, ``},
		{"queue take q --wait 10ms", no, ``},
		{"queue offer q soon p --delay 10ms --header trace=a;b", 0, ``},
		{"queue take q --wait 1m --json", 0, `{"attempt":1,.*"headers":{"trace":"a;b"},"id":"soon","payload":"p",.*}`},
		{"queue offer q kept p", 0, ``},
		{"queue take q --keep --visibility 1h", 0, `kept\tp`},
		{"queue counts q", 0, `1 delayed, 0 ready, 1 taken, 0 dead`},
		{"queue cancel q kept", 0, ``},
		{"queue list q", 0, `later\tdelayed\t2(199|200)-\S+\t0\tp`},
		{"queue requeue dead a", 0, `1`},
		{"queue requeue dead a", no, ``},
		{"queue list dead --dead", 0, `b\tdead\tbroken\t1\tp\nc\t.*`},
		{"queue purge dead", 0, `2`},
		{"queue requeue dead", 0, `0`},

		{"limit allow l 3 1h --permits 2", 0, `1`},
		{"limit allow l 3 1h --permits 2 --json", no, `{"allowed":false,"remaining":1,"retry_after_ms":\d+}`},
		{"limit allow l 3 1h --permits 2 --wait 10s", no, ``},
		{"limit allow l 3 1h --for ada --algorithm token --burst 9", 0, `8`},
		{"limit reset l", 0, ``},
		{"limit allow l 3 1h --wait 1m", 0, `2`},

		{"cache get c k", no, ``},
		{"cache counts c", 0, `0 values, 0 misses`},
		{"cache set c k v", 0, ``},
		{"cache get c k", 0, `v`},
		{"cache invalidate c k", 0, ``},
		{"cache get c k", no, ``},

		{"bloom check f", console.ExitFailed, ``},
		{"bloom add f --capacity 500", 0, `added 0 keys.*`},
		{"bloom add f --json", 0, `{"keys":0,"new":0}`},
		{"bloom add f --capacity 600", console.ExitFailed, ``},
		{"bloom info f", 0, `about 0 keys of 500 .*`},
		{"bloom delete f", 0, ``},

		{"publish nobody hello", 0, `0`},
		{"lock inspect free", 0, ``},
	} {
		p := sh.start(strings.Fields(step.args)...)
		assert.Equal(t, step.status, p.wait(), "%q: %s", step.args, &p.stderr)
		assert.Regexp(t, "^"+step.output+"\n?$", p.stdout.String(), "%q", step.args)
		assert.Equal(t, min(step.status, 1), strings.Count(p.stderr.String(), "\n"), "%q: %s", step.args, &p.stderr)
	}
}

func TestSubscribersReceivePublishedPayloads(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	oneShotSubscriber, patternSubscriber := sh.start("subscribe", "orders.new", "--count", "1"), sh.start("subscribe", "orders.*", "--pattern", "--json")
	oneShotSubscriber.waitForOutput("subscribed")
	patternSubscriber.waitForOutput("subscribed")
	assert.Equal(t, "2\n", sh.startWithStdin(strings.NewReader("two\nlines"), "publish", "orders.new", "-").requireSuccess())
	assert.Equal(t, `two\nlines`+"\n", oneShotSubscriber.requireSuccess())
	patternSubscriber.waitForOutput(`{"channel":"orders.new","payload":"two\\nlines"}\n`)
	patternSubscriber.signal(syscall.SIGINT)
	assert.Equal(t, console.ExitInterrupted, patternSubscriber.wait())
}

func TestBloomStreamsKeyFiles(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	var keys strings.Builder
	for i := range 70_000 { // more than two batches
		fmt.Fprintln(&keys, "key", i)
	}
	windowsFile := writeFile(t, "\ufeff"+strings.ReplaceAll(keys.String(), "\n", "\r\n\r\n"))
	assert.Contains(t, sh.run("bloom", "add", "f", windowsFile), "added 70000 keys")
	found := sh.startWithStdin(strings.NewReader(keys.String()+"other"), "bloom", "check", "f").requireSuccess()
	assert.True(t, found == keys.String(), "bloom check printed %d keys", strings.Count(found, "\n"))
	assert.Equal(t, "other\n", sh.startWithStdin(strings.NewReader("key 0\nother\n"), "bloom", "check", "f", "--absent").requireSuccess())

	idleReader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer idleReader.Close()
	defer writer.Close()
	p := sh.startWithStdin(idleReader, "bloom", "add", "waiting")
	require.Eventually(t, func() bool { return sh.start("bloom", "info", "waiting").wait() == 0 }, testTimeout, pollInterval)
	p.signal(syscall.SIGINT)
	p.assertFailure(console.ExitInterrupted, "interrupted")
}

func TestLockRunForwardsStdioSignalsAndExitStatus(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	p := sh.startWithStdin(strings.NewReader("input\n"), "lock", "run", "l", "--", "sh", "-c", `cat; echo "$TENON_LOCK $TENON_TOKEN $1"; exit 7`, "sh", "a,b")
	assert.Equal(t, 7, p.wait())
	assert.Empty(t, p.stderr.String())
	first := p.waitForOutput(`^input\nl (\d+) a,b\n$`)[0][1]
	assert.Greater(t, atoi(t, strings.TrimSpace(sh.run("lock", "run", "l", "--", "printenv", "TENON_TOKEN"))), atoi(t, first))
	sh.start("lock", "run", "l", "--", "./missing").assertFailure(console.ExitNotFound, "cannot run the command")

	holder := sh.start("lock", "run", "l", "--label", "first", "--", "sh", "-c", "echo running; exec sleep 100")
	holder.waitForOutput("running")
	sh.start("lock", "run", "l", "--wait", "0", "--", "true").assertFailure(console.ExitLockTimeout, "was not free")
	sh.start("lock", "run", "l", "--wait", "10ms", "--shared", "--", "true").assertFailure(console.ExitLockTimeout, "was not free")
	waiter := sh.start("lock", "run", "l", "--label", "second", "--", "echo", "acquired")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Regexp(c, `^holds\t\d+\t\S+\tfirst\nwaits\t0\t\S+\tsecond\n$`, sh.run("lock", "inspect", "l"))
	}, testTimeout, pollInterval)
	holder.signal(syscall.SIGTERM)
	assert.Equal(t, console.ExitSignal+int(syscall.SIGTERM), holder.wait())
	assert.Equal(t, "acquired\n", waiter.requireSuccess())
}

func TestLockRunStopsCommandAndChildrenWhenLockIsLost(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	// The child keeps stdout open, so wait returns only once the child has exited too.
	p := sh.start("lock", "run", "l", "--grace", "50ms", "--", "sh", "-c", `(trap "" TERM; echo running; sleep 60; echo survived) & wait`)
	p.waitForOutput("running")
	assert.Equal(t, "1\n", sh.run("lock", "force-release", "l"))
	assert.Equal(t, console.ExitLockLost, p.wait())
	assert.Equal(t, "running\n", p.stdout.String())
	assert.Contains(t, p.stderr.String(), `tenon: the lock "l" was lost while the command ran`)
}
