package bench

import (
	"context"
	"strings"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

// readCommands returns a callFactory that sends Redis commands sequentially. A nil reply is an
// error. The commands may contain these placeholders, of which $key and $id have the same value in
// all commands of one call:
//
//	$key    a random key of the dataset  $own    caller.uniqueName
//	$id     a new ID                     $name   callEnv.name
//	$keys   a batch of keys              $value  caller.value
//
// The factory returns nil if the server does not support one of the commands.
func readCommands(commands ...string) callFactory {
	return func(env callEnv) callFunc { return env.newCommandSender(env.redis.Do, commands) }
}

// writeCommands is readCommands for commands that must be durable.
func writeCommands(commands ...string) callFactory {
	return func(env callEnv) callFunc { return env.newCommandSender(env.redis.write, commands) }
}

// evalScript is writeCommands for a Lua script. args holds the key count, the keys and the
// arguments.
func evalScript(source, args string) callFactory {
	return func(env callEnv) callFunc { return writeCommands(env.loadScript(source) + args)(env) }
}

// loadScript loads source, and returns the EVALSHA prefix of the command that runs it.
func (env callEnv) loadScript(source string) string {
	sha, err := env.redis.Do(env.b.Context(), env.redis.B().ScriptLoad().Script(source).Build()).ToString()
	require.NoError(env.b, err)
	return "EVALSHA " + sha + " "
}

func (env callEnv) newCommandSender(do func(context.Context, rueidis.Completed) rueidis.RedisResult, commands []string) callFunc {
	templates := make([][]string, len(commands))
	for i, command := range commands {
		if templates[i] = strings.Fields(command); !env.redis.hasCommand(env.b, templates[i][0]) {
			return nil
		}
	}
	needsID := strings.Contains(strings.Join(commands, " "), "$id")
	return func(ctx context.Context, c *caller) error {
		key, id := c.nextKey(), ""
		if needsID {
			id = c.ids.next()
		}
		for _, template := range templates {
			if err := do(ctx, env.buildCommand(c, template, key, id)).Error(); err != nil {
				return err
			}
		}
		return nil
	}
}

func (env callEnv) buildCommand(c *caller, template []string, key, id string) rueidis.Completed {
	c.argBuffer = c.argBuffer[:0]
	for _, arg := range template {
		switch arg {
		case "$key":
			arg = key
		case "$id":
			arg = id
		case "$own":
			arg = c.uniqueName
		case "$name":
			arg = env.name
		case "$value":
			arg = c.value
		case "$keys":
			for range batchSize - 1 {
				c.argBuffer = append(c.argBuffer, c.nextKey())
			}
			arg = key
		}
		c.argBuffer = append(c.argBuffer, arg)
	}
	return env.redis.B().Arbitrary(c.argBuffer...).Build()
}

// checkNilReply returns an error unless reply is nil.
func checkNilReply(reply rueidis.RedisResult) error {
	return checkResult(rueidis.IsRedisNil(reply.Error()), reply.NonRedisError(), "the reply was not nil")
}
