package bench

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"strconv"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	portMemory    = "port-memory"
	portDisk      = "port-disk"
	portLeader    = "port-leader"
	portFollower  = "port-follower"
	oneConnection = "one-connection"
)

// listPortCommands returns the redis-benchmark tests that are recorded, in its execution order.
func listPortCommands() []string { return []string{"SET", "GET", "INCR"} }

// BenchmarkRedisBenchmark runs redis-benchmark, with its default of 50 connections, against `tenon
// serve`. One round runs each command once.
func BenchmarkRedisBenchmark(b *testing.B) {
	path := buildTenon(b)
	for _, depth := range []int{1, 16} {
		b.Run(fmt.Sprint("P=", depth), func(b *testing.B) {
			compareSystems(b, func(b *testing.B, addr string) workload {
				return workload{runRound: func() roundMetrics { return runRedisBenchmark(b, addr, selectSize(40_000+20_000*depth, 1600), depth) }}
			}, []system[string]{
				{portMemory, func(b *testing.B) string { return path.startSingleNode(b, "", "--memory").redisAddr }},
				{redisDefault, func(b *testing.B) string { return redisServer.start(b) }},
				{portDisk, func(b *testing.B) string { return path.startSingleNode(b, "").redisAddr }},
				{redisSynced, func(b *testing.B) string { return redisServer.startSynced(b) }},
			})
		})
	}
}

// runRedisBenchmark returns the requests per second of each command.
func runRedisBenchmark(tb testing.TB, addr string, requests, depth int) roundMetrics {
	var stderr bytes.Buffer
	cmd := newRedisToolCommand(tb, "redis-benchmark", addr, "--csv", "-t", "set,get,incr", "-n", strconv.Itoa(requests), "-P", strconv.Itoa(depth))
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.Empty(tb, stderr.String())
	require.NoError(tb, err)
	rows, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
	require.NoError(tb, err)
	rates := roundMetrics{}
	for _, row := range rows[1:] {
		rates[row[0]+"/s"], err = strconv.ParseFloat(row[1], 64)
		require.NoError(tb, err)
	}
	require.Len(tb, rates, len(listPortCommands()))
	return rates
}

// incrementScript is a read-modify-write, so it loses an update unless it runs atomically.
const incrementScript = `local n = (redis.call('GET', KEYS[1]) or 0) + 1 redis.call('SET', KEYS[1], n) return n`

// BenchmarkHotScript runs a script on one key through a follower of a three-process cluster, with
// one connection per caller. The baseline is a single connection.
func BenchmarkHotScript(b *testing.B) {
	runner := newComparison(b, getGroupName(b))
	_, followers := buildTenon(b).startCluster(b)
	addSystem := func(name string, callers int) {
		c, script := dialGoRedis(b, goredis.Options{Addr: followers[0].redisAddr, PoolSize: callers}), goredis.NewScript(incrementScript)
		l := newLoadGenerator(b, callers, func(int) operation {
			return func(ctx context.Context) error { return script.Run(ctx, c, []string{name}).Err() }
		})
		runner.addSystem(name, workload{l.runRound, func() {
			require.Equal(b, strconv.FormatInt(l.totalOps, 10), c.Get(b.Context(), name).Val())
		}})
	}
	addSystem(portFollower, defaultCallers)
	addSystem(oneConnection, 1)
	runner.run(settings.rounds)
}
