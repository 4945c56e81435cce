//go:build unix

package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// splitArgs splits line at spaces, then replaces each "·" with a space.
func splitArgs(line string) []string {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "·", " ")
	}
	return args
}

func TestCommonNotationsAreAccepted(t *testing.T) {
	t.Parallel()
	node, _ := startMemoryNode(t)
	sh := newShell(t, node.waitForListenAddr(), "TZ=UTC")
	for _, step := range []struct{ args, expectedOutput string }{
		{"counter set c 0100", `100`},
		{"counter add c -5", `95`},
		{"counter subtract c 010 --json", `{"count":85,"subtracted":true}`},
		{"counter set c -1k", `-1000`},
		{"hash add h f -08", `-8`},
		{"key set k -1.5 --ttl 7d", ``},
		{"key get k", `-1\.5`},
		{"key ttl k", `(167h5.*|168h0m0s)`},
		{"key expire k 1H", ``},
		{"key ttl k --timeout 5min", `(5\dm.*|1h0m0s)`},
		{"queue offer q id p --at 2127-02-01", ``},
		{"queue list q", `id\tdelayed\t2127-0(2-01T00:00|1-31T23:59):.*`},
		{"bloom add f --rate 1% --capacity 1M", `added 0 keys.*`},
		{"bloom add f --rate 0.01 --capacity 1e6", `added 0 keys.*`},
		{"bloom info f", `about 0 keys of 1000000 .* at most 0.01`},
		{"limit allow l 010 1day --algorithm Token", `9`},
		{"lock run l --wait 1min -- echo -5", `-5`},
		{"counter get c --addr " + node.waitForListenAddr() + ",·" + node.waitForListenAddr() + ",", `-1000`},
		{"counter get c --addr " + strings.Replace(node.waitForListenAddr(), "127.0.0.1", "LOCALHOST", 1), `-1000`},
	} {
		p := sh.start(splitArgs(step.args)...)
		assert.Equal(t, 0, p.wait(), "%q: %s", step.args, &p.stderr)
		assert.Regexp(t, "^"+step.expectedOutput+"\n?$", p.stdout.String(), "%q", step.args)
	}
}

func TestServeAcceptsCommonNotations(t *testing.T) {
	var parsed commands
	_, err := parseArgs(t.Context(), &parsed, splitArgs("serve --id a --log-format JSON --log-level WARNING --max-memory 1.5GiB "+
		"--peers a·=·x:1,·b=y:2 --join x:1·y:2 --join z:3 --http-hosts a.test,·b.test --redis ·127.0.0.1:1· --memory=off"))
	require.NoError(t, err)
	config := parsed.Serve.buildConfig()
	assert.Equal(t, "json", parsed.Serve.LogFormat)
	assert.Equal(t, "WARN", parsed.Serve.LogLevel.String())
	assert.EqualValues(t, 3<<29, config.Node.MaxMemory)
	assert.Equal(t, map[string]string{"a": "x:1", "b": "y:2"}, config.Node.Peers)
	assert.Equal(t, []string{"x:1", "y:2", "z:3"}, config.Node.Join)
	assert.Equal(t, []string{"a.test", "b.test"}, config.HTTPHosts)
	assert.Equal(t, "127.0.0.1:1", config.Redis)
}

func TestAmbiguousArgumentsAreUsageErrors(t *testing.T) {
	t.Parallel()
	for args, expected := range map[string]string{
		"serve --listen= --data= --max-memory 1,5G":  `--max-memory: "1,5G" has a comma`,
		"serve --listen= --data= --join-timeout -1s": `--join-timeout: the duration "-1s" is negative`,
		"counter set c 1,000":                        "has a comma",
		"counter set c 9223372036854775808":          "outside the range of int64",
		"counter get c -5":                           "unexpected argument -5",
		"demo --seed -1":                             "outside the range of uint64",
		"key expire session 0":                       "give --persist",
		"key expire session":                         "either a TTL",
		"key expire session 1h --persist":            "either a TTL",
		"key expire session 30":                      "with a unit",
		"key set k v --ttl 0":                        "--ttl: must be positive",
		"hash set h f v --ttl 0s":                    "--ttl: must be positive",
		"cache set c k v --ttl 0":                    "--ttl: must be positive",
		"cache set c k v --size -1":                  "--size: must not be negative",
		"lock run l --semaphore 0 -- true":           "--semaphore: must be positive",
		"limit allow l 1 1s --burst 0":               "--burst: must be positive",
		"subscribe c --count 0":                      "--count: must be positive",
		"bloom add f --capacity 0":                   "--capacity: must be positive",
		"bloom add f --column 0":                     "--column: must be positive",
		"bloom add f --rate 1":                       "give 1% or 0.01",
		"bloom add f --encoding ansi":                "is not an encoding",
		"bloom add f --separator ;;":                 "one character",
		"queue offer q id p --at 01/02/2027":         "YEAR-MONTH-DAY",
	} {
		t.Run(args, func(t *testing.T) { startTenon(t, splitArgs(args)...).assertFailure(console.ExitUsage, expected) })
	}
}

func TestFalseAndEmptyVariablesAreUnset(t *testing.T) {
	t.Parallel()
	for _, env := range [][]string{
		{"TENON_DATA=data", "TENON_MEMORY=false"},
		{"TENON_DATA=", "TENON_PEERS=", "TENON_MEMORY=true"},
		{"TENON_TLS_CERT=", "TENON_MEMORY=", "TENON_MAX_MEMORY=", "TENON_LOG_FORMAT=", "TENON_LOG_LEVEL=", "TENON_JOIN=", "TENON_JOIN_TIMEOUT="},
	} {
		node := shell{t, env}.start("serve", "--listen", anyPort)
		sh := newShell(t, node.waitForListenAddr(), "TENON_TLS_KEY=", "TENON_TIMEOUT=", "TENON_WAIT=", "TENON_SHARED=false", "TENON_EXACT=0", "TENON_JSON=")
		sh.run("lock", "run", "l", "--semaphore", "2", "--", "true")
		sh.run("bloom", "add", "f", "--column", "1", "--capacity", "10", "--tls-cert=")
		node.stop()
	}
}

func TestCacheInvalidateReportsMiss(t *testing.T) {
	t.Parallel()
	node, sh := startMemoryNode(t)
	cache, err := engine.NewCache(dial(t, node.waitForListenAddr()), "goods", engine.String(), engine.CacheConfig{})
	require.NoError(t, err)
	require.NoError(t, cache.Set(t.Context(), "value", "v"))
	_, _, err = cache.Get(t.Context(), "absent", func(context.Context, string) (string, bool, error) { return "", false, nil })
	require.NoError(t, err)

	sh.start("cache", "invalidate", "goods", "*").assertFailure(console.ExitNegative, `"goods" has no entry for "*"; * is matched literally`)
	for _, key := range []string{"value", "absent"} {
		assert.JSONEq(t, `{"invalidated":true}`, sh.run("cache", "invalidate", "goods", key, "--json"))
		sh.start("cache", "invalidate", "goods", key).assertFailure(console.ExitNegative, "has no entry")
	}
}

func TestWildcardInLiteralNameIsReported(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	sh.run("key", "set", "user:1", "v")
	sh.start("key", "list", "user:*").assertFailure(console.ExitNegative, "* is matched literally")
	assert.Empty(t, sh.run("key", "list", "other:"))
	assert.Contains(t, sh.start("subscribe", "orders.*").waitForOutput(`subscribed.*\n`)[0][0], "give --pattern")
}

func TestBloomAddStoresNoKeyFromAmbiguousFile(t *testing.T) {
	t.Parallel()
	_, sh := startMemoryNode(t)
	file := writeFile(t, "caf\xe9;1,5\r\n")
	sh.start("bloom", "add", "f", file).assertFailure(console.ExitFailed, "give --encoding")
	sh.start("bloom", "add", "f", file, "--column", "1").assertFailure(console.ExitFailed, "give --separator ';'")
	assert.Contains(t, sh.run("bloom", "info", "f"), "about 0 keys")

	sh.run("bloom", "add", "f", file, "--column", "1", "--separator", ";", "--encoding", "windows-1252")
	assert.Equal(t, "café\n", sh.startWithStdin(strings.NewReader("1\tcafé\n"), "bloom", "check", "f", "--column", "2", "--separator", `\t`).requireSuccess())
}
