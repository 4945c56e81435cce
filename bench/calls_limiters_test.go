package bench

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

// A limitPolicy is one rate limit, expressed for the Go API, the Redis port and Redis.
type limitPolicy struct {
	limit        rate.Limit
	portArgs     string                   // the arguments of RATE.ALLOW
	redisCommand func(env callEnv) string // returns a command template for writeCommands
}

func newFixedWindowPolicy(permits int64) limitPolicy {
	return limitPolicy{rate.FixedWindow(permits, time.Hour), fmt.Sprintf("FIXED %d 3600000", permits), func(env callEnv) string {
		if env.redis.hasCommand(env.b, "INCREX") {
			return fmt.Sprintf("INCREX $key UBOUND %d PX 3600000 ENX", permits)
		}
		return env.loadScript(`
			local used = redis.call('INCR', KEYS[1])
			if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
			return {used <= tonumber(ARGV[1]) and 1 or 0, ARGV[1] - used}`) + fmt.Sprintf("1 $key %d 3600000", permits)
	}}
}

func newSlidingWindowPolicy(permits int64) limitPolicy {
	return limitPolicy{rate.SlidingWindow(permits, time.Hour), fmt.Sprintf("SLIDING %d 3600000", permits), func(env callEnv) string {
		return env.loadScript(`
			local time = redis.call('TIME')
			local now = time[1] * 1000 + math.floor(time[2] / 1000)
			redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
			local left = ARGV[1] - redis.call('ZCARD', KEYS[1])
			if left <= 0 then return {0, 0} end
			redis.call('ZADD', KEYS[1], now, ARGV[3])
			redis.call('PEXPIRE', KEYS[1], ARGV[2])
			return {1, left - 1}`) + fmt.Sprintf("1 $key %d 3600000 $id", permits)
	}}
}

func newTokenBucketPolicy(permits int64) limitPolicy {
	return limitPolicy{rate.TokenBucket(1, time.Minute, permits), fmt.Sprint("TOKEN 1 60000 BURST ", permits), func(env callEnv) string {
		return env.loadScript(tokenBucketScript) + fmt.Sprint("1 $key 60000000 ", permits)
	}}
}

func newLeakyBucketPolicy() limitPolicy {
	return limitPolicy{rate.LeakyBucket(1, time.Minute), "LEAKY 1 60000", newTokenBucketPolicy(1).redisCommand}
}

func (p limitPolicy) newTenonLimiter(env callEnv) engine.Limiter {
	return env.tenon.Limiter(env.name, p.limit)
}

func (p limitPolicy) buildCommand(env callEnv) string {
	if env.isRedisPort {
		return "RATE.ALLOW $name " + p.portArgs + " FOR $key"
	}
	return p.redisCommand(env)
}

func (p limitPolicy) newRedisCall(env callEnv) callFunc {
	return writeCommands(p.buildCommand(env))(env)
}

// newLimiter returns a limiter that makes the measured call as c.
func (p limitPolicy) newLimiter(env callEnv, c *caller) limiter {
	allow := p.newAllowFunc(env)
	return func(ctx context.Context, key string) (bool, error) { return allow(ctx, c, key) }
}

// newAllowFunc returns a function that makes the measured call and parses its decision.
func (p limitPolicy) newAllowFunc(env callEnv) func(ctx context.Context, c *caller, key string) (bool, error) {
	if env.redis.Client == nil {
		allow := wrapLimiter(p.newTenonLimiter(env))
		return func(ctx context.Context, _ *caller, key string) (bool, error) { return allow(ctx, key) }
	}
	template, decisionIndex := strings.Fields(p.buildCommand(env)), 0
	if template[0] == "INCREX" {
		decisionIndex = 1 // INCREX replies with the counter value, then the applied increment.
	}
	return func(ctx context.Context, c *caller, key string) (bool, error) {
		reply, err := env.redis.write(ctx, env.buildCommand(c, template, key, c.ids.next())).AsIntSlice()
		return err == nil && reply[decisionIndex] == 1, err
	}
}

// newDeniedLimiterCall calls a limiter whose permits the dataset has consumed. The fixed window is
// the cheapest algorithm for Redis, and a denial does not wait for the replicas.
func newDeniedLimiterCall() callSpec {
	policy := newFixedWindowPolicy(1)
	deny := func(env callEnv) callFunc {
		if env.redis.Client != nil {
			env.redis.write = env.redis.Do
		}
		allow := policy.newAllowFunc(env)
		return func(ctx context.Context, c *caller) error {
			isAllowed, err := allow(ctx, c, c.nextKey())
			return checkResult(!isAllowed, err, "a call above the limit was allowed")
		}
	}
	consume := func(env callEnv) callFunc {
		allow := policy.newAllowFunc(env)
		return func(ctx context.Context, c *caller) error { return checkTrue(allow(ctx, c, c.nextKey())) }
	}
	return callSpec{name: "Limiter.Allow-denied", tenon: deny, redis: deny, dataset: &callSpec{name: "exhausted", tenon: consume, redis: consume}}
}

// listLimiterCalls use limits that no run exhausts and that keep each key in memory. A leaky bucket
// cannot satisfy both, so it denies most calls.
func listLimiterCalls() []callSpec {
	const permits = 1_000_000
	// strict uses the same algorithm as measured, with a limit of one permit.
	newAllowCall := func(name string, flags callFlag, measured, singlePermitPolicy limitPolicy) callSpec {
		c := callSpec{name: "Limiter.Allow-" + name, flags: flags | usesKeys | zeroAlloc, redis: measured.newRedisCall,
			tenon: withHandle(measured.newTenonLimiter, func(ctx context.Context, l engine.Limiter, c *caller, _ string) error {
				return discardResult(l.For(c.nextKey()).Allow(ctx, 1))
			}),
			verify: func(env callEnv, c *caller) {
				if measured.limit != singlePermitPolicy.limit {
					require.NoError(env.b, checkTrue(measured.newLimiter(env, c)(env.b.Context(), c.nextKey())), "the run exhausted a limit")
				}
				singlePermitPolicy.newLimiter(env, c).requireSinglePermit(env.b)
			}}
		c.dataset = new(c)
		return c
	}
	bucket := newTokenBucketPolicy(permits)
	token := newAllowCall("token", dependsOnDataSize, bucket, newTokenBucketPolicy(1))
	return []callSpec{
		newAllowCall("fixed", 0, newFixedWindowPolicy(permits), newFixedWindowPolicy(1)),
		newAllowCall("sliding", 0, newSlidingWindowPolicy(permits), newSlidingWindowPolicy(1)),
		token,
		newAllowCall("leaky", 0, newLeakyBucketPolicy(), newLeakyBucketPolicy()),
		{name: "Limiter.Wait", flags: unsupportedOnRedisPort, redis: bucket.newRedisCall, verify: token.verify,
			tenon: withHandle(bucket.newTenonLimiter, func(ctx context.Context, l engine.Limiter, c *caller, _ string) error {
				return discardResult(l.For(c.nextKey()).Wait(ctx, 1))
			})},
	}
}
