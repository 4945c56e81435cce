package bench

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testports"
)

const (
	redisDefault     = "redis"
	redisSynced      = "redis-synced"
	redisWaitAOF     = "redis-waitaof"
	redisGroupCommit = "redis-grouped"
	redisClientCache = "redis-cached"

	valkeyDefault     = "valkey"
	valkeySynced      = "valkey-synced"
	valkeyGroupCommit = "valkey-grouped"
	valkeyClientCache = "valkey-cached"
)

// A redisProgram is the executable name of Redis or of a compatible server.
type redisProgram string

const (
	redisServer  redisProgram = "redis-server"
	valkeyServer redisProgram = "valkey-server"
)

// A redisClient is a client of one Redis configuration. It is safe for concurrent use.
type redisClient struct {
	rueidis.Client
	addr       string
	replicated bool
	// write runs a command, and returns when it has the durability that the configuration
	// guarantees.
	write func(context.Context, rueidis.Completed) rueidis.RedisResult
}

// listRedisSystems returns every Redis configuration, with the client tuned for the number of
// callers.
func listRedisSystems[T any](callers int, convert func(*testing.B, redisClient) T) []system[T] {
	return slices.Concat(listSingleNodeRedisSystems(callers, convert), adaptSystems([]system[redisClient]{
		{redisWaitAOF, startWaitAOF},
		{redisGroupCommit, redisServer.startGroupCommit},
	}, convert))
}

// listSingleNodeRedisSystems is listRedisSystems without the replicated configurations.
func listSingleNodeRedisSystems[T any](callers int, convert func(*testing.B, redisClient) T) []system[T] {
	return adaptSystems([]system[redisClient]{
		{redisDefault, func(b *testing.B) redisClient { return dialRedis(b, redisServer.start(b), getFlushDelay(callers)) }},
		{redisSynced, func(b *testing.B) redisClient {
			return dialRedis(b, redisServer.startSynced(b), getFlushDelay(callers))
		}},
	}, convert)
}

// getVersion returns the version of p in PATH, or an error if it is missing or too old for WAITAOF.
func (p redisProgram) getVersion() (string, error) {
	var product string
	var major, minor, patch int
	out, err := exec.Command(string(p), "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(out), "%s server v=%d.%d.%d", &product, &major, &minor, &patch)
	}
	if err != nil || slices.Compare([]int{major, minor}, []int{7, 2}) < 0 {
		return "", fmt.Errorf("install %s 7.2 or later, and put it in PATH", p)
	}
	return fmt.Sprintf("%d.%d.%d", major, minor, patch), nil
}

// start starts a server, without persistence unless args enable it, and returns its address
// once it accepts clients.
func (p redisProgram) start(tb testing.TB, args ...string) string {
	skipIfMissing(tb, discardResult(p.getVersion()))
	addr := testports.Reserve(tb, 1)[0]
	args = append([]string{"--bind", "127.0.0.1", "--port", parsePort(addr), "--save", "", "--loglevel", "warning"}, args...)
	spawnChild(tb, childSpec{Dir: tb.TempDir(), Program: &programSpec{Path: string(p), Args: args}})
	waitUntil(tb, string(p), func() error {
		c, err := rueidis.NewClient(newRedisOptions(addr, 0))
		if c != nil {
			c.Close()
		}
		return err
	})
	return addr
}

// startSynced starts a server that fsyncs each write before replying. AOF rewrites are
// disabled, which avoids their forks.
func (p redisProgram) startSynced(b *testing.B, args ...string) string {
	return p.start(b, append([]string{
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0",
	}, args...)...)
}

// getFlushDelay returns how long rueidis buffers commands before writing them. With many callers, a
// short delay doubles or triples Redis's throughput.
func getFlushDelay(callers int) time.Duration {
	if callers == 1 {
		return 0
	}
	return 20 * time.Microsecond
}

func newRedisOptions(addr string, flushDelay time.Duration) rueidis.ClientOption {
	return rueidis.ClientOption{
		InitAddress:       []string{addr},
		ForceSingleClient: true,
		DisableCache:      true,
		PipelineMultiplex: -1, // A single connection gives the deepest pipelines.
		MaxFlushDelay:     flushDelay,
	}
}

func dialRedis(b *testing.B, addr string, flushDelay time.Duration) redisClient {
	return dialRedisWithOptions(b, newRedisOptions(addr, flushDelay))
}

func dialRedisWithOptions(b *testing.B, options rueidis.ClientOption) redisClient {
	c, err := rueidis.NewClient(options)
	require.NoError(b, err)
	b.Cleanup(c.Close)
	return redisClient{Client: c, addr: options.InitAddress[0], write: c.Do}
}

// withCallerCount returns a new client of the same server, tuned for the number of callers.
func (r redisClient) withCallerCount(b *testing.B, callers int) redisClient {
	other := dialRedis(b, r.addr, getFlushDelay(callers))
	if r.replicated {
		other.replicated, other.write = true, r.write
	}
	return other
}

// hasCommand reports whether the server supports command.
func (r redisClient) hasCommand(b *testing.B, command string) bool {
	info, err := r.Do(b.Context(), r.B().CommandInfo().CommandName(command).Build()).ToArray()
	require.NoError(b, err)
	return !info[0].IsNil()
}

// getUsedMemory returns the server's used_memory.
func (r redisClient) getUsedMemory(b *testing.B) int64 {
	info, err := r.Do(b.Context(), r.B().Info().Section("memory").Build()).ToString()
	require.NoError(b, err)
	_, rest, _ := strings.Cut(info, "used_memory:")
	digits, _, _ := strings.Cut(rest, "\r")
	n, err := strconv.ParseInt(digits, 10, 64)
	require.NoError(b, err)
	return n
}

// A scriptFunc runs a Lua script with EVALSHA, as a durable write.
type scriptFunc func(ctx context.Context, keysThenArgs ...string) rueidis.RedisResult

// loadScript loads a script that takes keyCount keys.
func (r redisClient) loadScript(b *testing.B, keyCount int, source string) scriptFunc {
	sha, err := r.Do(b.Context(), r.B().ScriptLoad().Script(source).Build()).ToString()
	require.NoError(b, err)
	return func(ctx context.Context, args ...string) rueidis.RedisResult {
		return r.write(ctx, r.B().Evalsha().Sha1(sha).Numkeys(int64(keyCount)).Key(args[:keyCount]...).Arg(args[keyCount:]...).Build())
	}
}

// checkReplyIsOne returns an error with message unless reply is the integer 1.
func checkReplyIsOne(reply rueidis.RedisResult, message string) error {
	n, err := reply.AsInt64()
	return checkResult(n == 1, err, message)
}

// queryInt runs command outside a measurement, and returns its integer reply.
func (r redisClient) queryInt(b *testing.B, command rueidis.Completed) int64 {
	n, err := r.Do(b.Context(), command).AsInt64()
	require.NoError(b, err)
	return n
}
