package raftstore_test

import (
	"bufio"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// The timed-out command is still queued at the leader when its connection sends the next one.
func TestResultOfTimedOutRedisCommandIsNotReturnedForTheNext(t *testing.T) {
	var stall atomic.Bool
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 1, withSlowDisk(7*time.Second, func(string) bool { return stall.Load() }),
			func(c *raftstore.Config) { c.SessionTimeout = time.Minute })
		dial := serveRedis(t, c, c.Node("n1").Engine())
		conn := dial()
		expectReply(t, conn, "+OK\r\n", "SET", "n", "0")
		stall.Store(true)
		var earlierWrites sync.WaitGroup
		defer earlierWrites.Wait()
		for range 2 {
			startConcurrentSets(t, &earlierWrites, c.Node("n1").Engine(), 1, 600<<10) // one batch each
			synctest.Wait()
		}
		expectReply(t, conn, "-ERR the call may or may not", "SET", "late", "1")
		_, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		stall.Store(false)
		expectReply(t, conn, ":1\r\n", "EVAL", "return redis.call('INCR', 'n')", "0")
	})
}
