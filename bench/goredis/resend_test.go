// Package goredis_test runs go-redis, with its default timeouts and retries, against the Redis
// port. It is in this module to keep go-redis out of users' builds.
package goredis_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/resp"
)

// dialFollower returns a client connected to the Redis port of one follower, and that follower's
// ID.
func dialFollower(t *testing.T, cluster *testcluster.Cluster) (*redis.Client, string) {
	const addr = "127.0.0.1:7379"
	follower, network := cluster.Followers()[0], testnet.New()
	listener, result := network.Listen("server", addr), make(chan error)
	go func() { result <- resp.Serve(t.Context(), listener, cluster.Node(follower).Engine(), resp.Config{}) }()
	client := redis.NewClient(&redis.Options{
		Addr:   addr,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return network.Dialer("client")(ctx, addr) },
	})
	t.Cleanup(func() {
		assert.NoError(t, client.Close())
		assert.NoError(t, <-result)
		network.Reset("server")
	})
	return client, follower
}

func TestOutageDoesNotDuplicateIncrements(t *testing.T) {
	for _, commandCount := range []int{1, 2000} {
		for _, outage := range []struct{ before, after time.Duration }{ // outage duration before and after the pipeline is sent
			{0, time.Second}, {0, 6 * time.Second}, {5 * time.Second, 4 * time.Second}, {5 * time.Second, 11 * time.Second},
		} {
			t.Run(fmt.Sprintf("%d commands, %v into an outage of %v", commandCount, outage.before, outage.before+outage.after), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					cluster := testcluster.Start(t, 3)
					client, follower := dialFollower(t, cluster)
					require.NoError(t, client.Set(t.Context(), "n", 0, 0).Err())

					// The follower's requests still reach the leader, and take effect.
					cluster.Net.Block(testnet.AnyHost, follower)
					time.Sleep(outage.before)
					time.AfterFunc(outage.after, cluster.Net.Heal)
					pipeline := client.Pipeline()
					for range commandCount {
						pipeline.Incr(t.Context(), "n")
					}
					_, pipelineErr := pipeline.Exec(t.Context())

					time.Sleep(30 * time.Second)
					value, err := client.Get(t.Context(), "n").Int()
					require.NoError(t, err)
					if pipelineErr == nil {
						assert.Equal(t, commandCount, value)
					} else {
						assert.Regexp(t, "^(TRYAGAIN|ERR) ", pipelineErr.Error())
						assert.LessOrEqual(t, value, commandCount)
					}
				})
			})
		}
	}
}
