package resp_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
	"github.com/tenon/tenon/resp"
)

// expectPipeline is like expectTranscript, but sends all commands in one write.
func (c *client) expectPipeline(lines string) {
	c.t.Helper()
	var commands, replies strings.Builder
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, expected, _ := strings.Cut(line, "=>")
		fmt.Fprintf(&commands, "%s\r\n", strings.TrimSpace(command))
		fmt.Fprintf(&replies, "=>%s\n", strings.TrimSpace(expected))
	}
	c.write(commands.String())
	c.expectTranscript(replies.String())
}

// countLogEntries returns the number of Raft log entries that node applies while work runs.
func countLogEntries(node *raftstore.Node, work func()) int {
	synctest.Wait()
	before := node.Status().Applied
	work()
	synctest.Wait()
	return int(node.Status().Applied - before)
}

func TestPipelinedTransactionsShareCommit(t *testing.T) {
	runOnFollower(t, func(t *testing.T, s testServer, cluster *testcluster.Cluster) {
		c := s.dial()
		c.expectReply("DEL n", "0")
		for _, read := range []string{"GET n", `EVAL "return redis.call('GET','n')" 0`} {
			lines := "SET n 0 => +OK\n"
			for n := 1; n <= 20; n++ {
				lines += fmt.Sprintf("MULTI => +OK\nINCR n => +QUEUED\n%s => +QUEUED\nEXEC => [%d $%[2]d]\n", read, n)
			}
			assert.Equal(t, 1, countLogEntries(cluster.Node(cluster.Leader()), func() { c.expectPipeline(lines) }))
		}
	})
}

func TestPipelinedTransactionsKeepOrderErrorsAndWatches(t *testing.T) {
	runInEachMode(t, 0, func(_ *testing.T, s testServer, _ *engine.Engine) {
		s.dial().expectPipeline(`
			INCR n     => 1
			MULTI      => +OK
			INCR n     => +QUEUED
			PING       => +QUEUED
			HLEN n     => +QUEUED
			INCR n     => +QUEUED
			EXEC       => [2 +PONG -WRONGTYPE Operation against a key holding the wrong kind of value 3]
			MULTI      => +OK
			EXEC       => []
			MULTI      => +OK
			INCR n     => +QUEUED
			INCR       => -ERR wrong number
			EXEC       => -EXECABORT
			MULTI      => +OK
			INCR n     => +QUEUED
			EXEC       => [4]
			WATCH n    => +OK
			MULTI      => +OK
			INCR n     => +QUEUED
			EXEC       => [5]
			WATCH n    => +OK
			INCR n     => 6
			MULTI      => +OK
			INCR n     => +QUEUED
			EXEC       => nil-array
			MULTI      => +OK
			SELECT 1   => +QUEUED
			INCR n     => +QUEUED
			EXEC       => [+OK 1]
			INCR n     => 2`)
	})
}

// Each reply is large enough to end an engine request early, and their total exceeds the reply
// limit of one transaction.
func TestLargeRepliesSplitPipelineOnlyBetweenTransactions(t *testing.T) {
	const rounds = 32
	value := strings.Repeat("x", 300<<10)
	runOnFollower(t, func(_ *testing.T, s testServer, _ *testcluster.Cluster) {
		conns := []*client{s.dial(), s.dial()}
		conns[0].runCommand("SET", "large", value)
		for _, c := range conns {
			c.write(strings.Repeat("MULTI\r\nINCR n\r\nGET large\r\nDECR n\r\nEXEC\r\n", rounds))
		}
		for range rounds {
			for _, c := range conns {
				c.expectTranscript("=> +OK\n=> +QUEUED\n=> +QUEUED\n=> +QUEUED")
				c.expectReply("", "[1 $"+value+" 0]")
			}
		}
	})
}

func TestTransactionWithUnknownOutcomeGetsOneError(t *testing.T) {
	runOnFollower(t, func(_ *testing.T, s testServer, cluster *testcluster.Cluster) {
		c := s.dial()
		c.expectReply("INCR n", "1")
		cluster.Net.Isolate(cluster.Followers()[0])
		c.expectPipeline(`
			INCR n => -ERR the call may or may not have been applied
			MULTI  => +OK
			INCR n => +QUEUED
			INCR n => +QUEUED
			EXEC   => -ERR the call may or may not have been applied
			PING   => +PONG`)
	})
}

func TestSingleNodeLogsPublishOnlyForRemoteSubscribers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster := testcluster.Start(t, 1)
		node := cluster.Node("n1")
		s := startServer(t, node.Engine(), resp.Config{})
		c, subscriber := s.dial(), s.dial()
		subscriber.expectReply("SUBSCRIBE near", "[$subscribe $near 1]")
		remoteSubscription, err := engine.NewChannel(cluster.Dial("a"), "far", engine.String()).Subscribe(t.Context())
		require.NoError(t, err)
		time.Sleep(time.Millisecond)

		assert.Zero(t, countLogEntries(node, func() { c.expectPipeline("PUBLISH near a => 1\nPUBLISH nobody b => 0\nPUBLISH near c => 1") }))
		assert.Equal(t, 1, countLogEntries(node, func() { c.expectPipeline("PUBLISH near d => 1\nPUBLISH far e => 1") }))
		assert.Equal(t, 1, countLogEntries(node, func() { c.expectPipeline("INCR n => 1\nPUBLISH near f => 1") }))
		c.expectReply("PUBLISH near g", "1")
		for _, payload := range "acdfg" {
			subscriber.expectReply("", fmt.Sprintf("[$message $near $%c]", payload))
		}
		_, err = remoteSubscription.Receive(t.Context())
		assert.NoError(t, err)
	})
}
