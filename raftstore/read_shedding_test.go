package raftstore_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

func TestLeaderDoesNotComputeResultsThatWouldBeShed(t *testing.T) {
	const callCount, valueBytes = 48, 1 << 20
	runOverloadTest(t, func(t *testing.T, c *testcluster.Cluster) {
		reader := c.Dial("a", func(config *client.Config) {
			config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := c.Net.Dialer("a")(ctx, addr)
				return throttledConn{conn}, err
			}
		})
		defer time.Sleep(time.Second) // for the last read or write
		defer reader.Close()
		keys := engine.NewKeys(reader, engine.String())
		require.NoError(t, keys.Set(t.Context(), "k", strings.Repeat("x", valueBytes), engine.Forever))
		var readers sync.WaitGroup
		for range callCount {
			readers.Go(func() {
				value, _, err := keys.Get(t.Context(), "k")
				assert.NoError(t, err)
				assert.True(t, len(value) == valueBytes)
			})
		}
		readers.Wait()
		operationStats := c.Node("n1").Stats().Operations
		getStats := operationStats[slices.IndexFunc(operationStats, func(op raftstore.OperationStats) bool { return op.Name == "key_get" })]
		assert.InDelta(t, callCount, getStats.Calls, 2)
	})
}
