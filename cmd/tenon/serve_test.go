//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

func TestInvalidArgumentsAreReportedWithoutSideEffects(t *testing.T) {
	t.Parallel()
	// Every address uses a port that the test has bound.
	port := occupyPort(t)
	expandPlaceholders := strings.NewReplacer("LOCAL", "127.0.0.1:"+port, "PUBLIC", "0.0.0.0:"+port, "SHORT", writeFile(t, "too short")).Replace
	for _, c := range []struct {
		args   string
		status int
		text   string
	}{
		{"sevre", console.ExitUsage, `did you mean "serve"`},
		{"demo inventroy", console.ExitUsage, `no scenario "inventroy"; choose from inventory, orders`},
		{"demo --seed many", console.ExitUsage, "--seed"},
		{"status --addr nowhere", console.ExitFailed, `address "nowhere" is not HOST:PORT`},
		{"status --addr LOCAL", console.ExitFailed, "no node responds; check that one is running there"},
		{"status --addr PUBLIC", console.ExitFailed, "is not on loopback"},
		{"serve --listen PUBLIC", console.ExitFailed, `address "PUBLIC" is not on loopback`},
		{"serve --id a --peers a=LOCAL,b=PUBLIC", console.ExitFailed, `peer b: invalid argument: address "PUBLIC" is not on loopback`},
		{"serve --memory --listen LOCAL", console.ExitFailed, "cannot listen on LOCAL; free the port or choose another"},
		{"serve --listen= --redis PUBLIC", console.ExitFailed, `address "PUBLIC" is not on loopback`},
		{"serve --listen= --redis LOCAL", console.ExitFailed, "cannot listen on LOCAL; free the port, or set --redis to another address"},
		{"serve --listen= --http PUBLIC", console.ExitFailed, `--http: address "PUBLIC" is not on loopback; give --password-file or --tls-cert`},
		{"serve --listen= --http LOCAL", console.ExitFailed, "cannot listen on LOCAL; free the port, or set --http to another address"},
		{"serve --listen LOCAL --advertise PUBLIC", console.ExitFailed, "is not on loopback"},
		{"serve --listen= --data SHORT/data", console.ExitFailed, "choose a writable directory"},
		{"serve --listen= --secret-file SHORT", console.ExitFailed, "generate one with: openssl rand -hex 32"},
		{"serve --listen= --secret-file missing", console.ExitFailed, "cannot read the secret"},
		{"serve --listen= --tls-cert SHORT", console.ExitUsage, "--tls-cert and --tls-key and --tls-ca must be used together"},
		{"serve --listen= --tls-cert SHORT --tls-key SHORT --tls-ca SHORT", console.ExitFailed, "must name a certificate and its key, in PEM"},
		{"serve --listen= --log-format xml", console.ExitUsage, `--log-format must be one of "text","json"`},
		{"serve --listen= --id b --join LOCAL", console.ExitFailed, "a member of a cluster must listen"},
		{"key get k --addr LOCAL", console.ExitFailed, "no node responds; check that one is running there"},
		{"key get k --addr LOCAL --timeout 0", console.ExitUsage, "--timeout: must be positive"},
		{"backup --addr LOCAL file", console.ExitFailed, "no node responds; check that one is running there"},
		{"backup --addr LOCAL SHORT", console.ExitFailed, "already exists, and a backup never overwrites a file; choose another path"},
		{"backup --addr LOCAL missing/file", console.ExitFailed, "choose a directory that exists, has free space and is writable"},
		{"restore --data d missing", console.ExitFailed, "cannot read the file; check its path"},
		{"restore --data d SHORT", console.ExitFailed, "use another copy"},
		{"recover --data d", console.ExitUsage, "stop them all, and add --others-are-stopped"},
		{"serve --listen LOCAL --colour", console.ExitUsage, "unknown flag --colour"},
		{"serve --listen LOCAL --memory --data d", console.ExitUsage, "--data and --memory can't be used together"},
		{"serve --listen LOCAL --data=", console.ExitFailed, "no data directory is set"},
		{"serve --listen LOCAL --max-memory lots", console.ExitUsage, `--max-memory: "lots" is not a positive size, such as 256MiB`},
		{"serve --listen LOCAL --max-memory 0", console.ExitUsage, `"0" is not a positive size`},
		{"serve --listen LOCAL --id a/b", console.ExitFailed, `the ID "a/b" must be`},
		{"serve --id a --memory --peers a=LOCAL", console.ExitUsage, "--memory and --peers can't be used together"},
		{"serve --peers a=LOCAL", console.ExitUsage, "--peers needs --id"},
		{"serve --id c --peers a=LOCAL", console.ExitFailed, `this node's ID, "c", must be one of the peers: a`},
		{"serve --id a --peers a=LOCAL,b:LOCAL", console.ExitUsage, `--peers: entry "b:LOCAL" is not ID=ADDR`},
		{"serve --id a --peers a=LOCAL,", console.ExitUsage, `entry "" is not ID=ADDR`},
		{"serve --id a --peers a=LOCAL,b=7422", console.ExitFailed, `peer b: invalid argument: address "7422" is not HOST:PORT`},
		{"serve --id a --peers a=LOCAL,a=LOCAL", console.ExitUsage, `entry "a=LOCAL" repeats the ID a`},
		{"serve --id a --peers a=LOCAL --peers a=LOCAL", console.ExitUsage, `entry "a=LOCAL" repeats the ID a`},
		{"serve --id a --peers a=LOCAL,b=LOCAL", console.ExitFailed, "peers a and b have the same address"},
		{"serve --id a --peers a=LOCAL --listen=", console.ExitFailed, "a member of a cluster must listen"},
	} {
		t.Run(c.args, func(t *testing.T) {
			p := startTenon(t, strings.Fields(expandPlaceholders(c.args))...)
			p.assertFailure(c.status, expandPlaceholders(c.text))
			p.assertCleanedUp()
		})
	}
}

func TestHelp(t *testing.T) {
	t.Parallel()
	for args, text := range map[string]string{"": "Commands:", "--help": "a cache, Bloom filters, rate limiters and pub/sub", "serve --help": "127.0.0.1:7420", "demo --help": "penetration", "lock run --help": "TENON_TOKEN", "version": "tenon ", "--version": "tenon "} {
		p := startTenon(t, strings.Fields(args)...)
		assert.Equal(t, 0, p.wait())
		assert.Contains(t, p.stdout.String(), text)
	}
}

func TestServeDefaults(t *testing.T) {
	var parsed commands
	_, err := newParser(t.Context(), &parsed).Parse([]string{"serve"})
	require.NoError(t, err)
	config := parsed.Serve.buildConfig()
	assert.Equal(t, "./tenon-data", config.Node.Dir)
	assert.Equal(t, "127.0.0.1:7420", config.Node.LoneListen)
	assert.Empty(t, config.Node.Listen)
	assert.Equal(t, "127.0.0.1:7379", config.Redis)
	assert.Equal(t, "127.0.0.1:7480", config.HTTP)
}

func TestEnvironmentSetsFlagsAndJSONLogFormat(t *testing.T) {
	t.Parallel()
	sh := shell{t, []string{"TENON_MEMORY=true", "TENON_LISTEN=", "TENON_LOG_FORMAT=json", "TENON_ID=overridden"}}
	node := sh.start("serve", "--id", "chosen")
	node.waitForOutput(`"msg":"serving","id":"chosen","listen":"","redis":"","http":""`)
	node.stop()
	for line := range strings.Lines(node.stderr.String()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
	node.assertCleanedUp()
}

func TestSingleNodePersistsDataAndLocksDataDirectory(t *testing.T) {
	t.Parallel()
	first := startTenon(t, "serve", "--listen", anyPort)
	e := dial(t, first.waitForListenAddr())
	require.NoError(t, e.Counter("visits").Set(t.Context(), 41))
	require.NoError(t, e.Close())

	data := filepath.Join(first.dir, "tenon-data")
	startTenon(t, "serve", "--data", data, "--listen", anyPort).assertFailure(console.ExitFailed, data+": it is in use by another node")
	first.signal(syscall.SIGTERM)
	assert.Equal(t, 0, first.wait())
	assert.Contains(t, first.stderr.String(), "msg=stopped")

	nonListening := startTenon(t, "serve", "--data", data, "--listen", "")
	assert.Equal(t, `""`, nonListening.waitForListenAddr())
	nonListening.signal(syscall.SIGINT)
	assert.Equal(t, 0, nonListening.wait())

	visits, err := dial(t, startTenon(t, "serve", "--data", data, "--listen", anyPort).waitForListenAddr()).Counter("visits").Get(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 41, visits)
}

func TestInMemoryNodeEnforcesMaxMemory(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "serve", "--memory", "--listen", anyPort, "--max-memory", "64KiB")
	e := dial(t, p.waitForListenAddr())
	err := engine.NewKeys(e, engine.Bytes()).Set(t.Context(), "large", make([]byte, 100<<10), engine.Forever)
	assert.ErrorIs(t, err, engine.ErrFull)
	require.NoError(t, e.Close())

	status := startTenon(t, "status", "--addr", p.waitForListenAddr())
	assert.Equal(t, 0, status.wait())
	assert.Contains(t, status.stdout.String(), "of 64 KiB")
	p.signal(syscall.SIGINT)
	assert.Equal(t, 0, p.wait())
	p.assertCleanedUp()
}

func TestMemberNeedsItsPeersAndRejoinsWithAnEmptyDataDirectory(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	leader, follower := getLeaderAndFollower(t, cluster)
	var peers []string
	for _, n := range cluster.Nodes {
		n.Kill()
		peers = append(peers, n.ID+"="+n.Addr)
	}

	peersFlag := "--peers=" + strings.Join(peers, ",")
	startTenon(t, "serve", "--data", follower.Dir).assertFailure(console.ExitFailed, "start it with --peers or --join")
	startTenon(t, "serve", "--id", follower.ID, "--data", follower.Dir, peersFlag, "--listen", "").assertFailure(console.ExitFailed, "a member of a cluster must listen")

	require.NoError(t, os.RemoveAll(follower.Dir))
	wipedNode := startTenon(t, "serve", "--id", follower.ID, "--data", follower.Dir, peersFlag)
	assert.Equal(t, follower.Addr, wipedNode.waitForListenAddr())
	addrs := map[string]string{}
	for _, n := range cluster.Nodes {
		if addrs[n.ID] = n.Addr; n != follower {
			startTenon(t, "serve", "--id", n.ID, "--data", n.Dir, peersFlag).waitForListenAddr()
		}
	}
	assert.Equal(t, "1\n", newShell(t, follower.Addr, "TENON_TIMEOUT=1m").run("counter", "add", "n"))
	newShell(t, leader.Addr).waitForMembers(addrs)
}

func TestClusterAndStatus(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "cluster")
	p.waitForOutput("Ctrl-C stops the nodes")
	nodes := p.waitForOutput(`(?m)^  (n\d) +(\S+) +\w+ +(\d+) `)
	require.Len(t, nodes, 3)
	addr := nodes[0][2]
	assert.Contains(t, p.stdout.String(), fmt.Sprintf("[]string{%q, ", addr))

	assert.Len(t, p.waitForOutput(`http://127\.0\.0\.1:\d+/`), 3)

	text := startTenon(t, "status", "--addr", addr)
	assert.Equal(t, 0, text.wait())
	assert.Regexp(t, `(?m)^node +n1\n(?s:.*)^n3 +`+nodes[2][2], text.stdout.String())

	var status struct {
		Leader  string
		Members []struct{ ID, Addr string }
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) { // CPU load can trigger an election
		statusCmd := startTenon(t, "status", "--addr", addr, "--json")
		require.Equal(c, 0, statusCmd.wait())
		require.NoError(c, json.Unmarshal([]byte(statusCmd.stdout.String()), &status))
		assert.Contains(c, []string{"n1", "n2", "n3"}, status.Leader)
	}, testTimeout, pollInterval)
	require.Len(t, status.Members, 3)
	for i, node := range nodes {
		assert.Equal(t, node[1:3], []string{status.Members[i].ID, status.Members[i].Addr})
	}

	require.NoError(t, syscall.Kill(atoi(t, nodes[2][3]), syscall.SIGKILL))
	p.waitForOutput("node n3 exited")
	e := dial(t, addr)
	require.NoError(t, e.Counter("still serving").Set(t.Context(), 1))
	require.NoError(t, e.Close())

	require.NoError(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	assert.Equal(t, 0, p.wait())
	p.assertCleanedUp()
}
