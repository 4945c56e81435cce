package bench

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/testutil/testports"
)

// A binaryPath is the path of the tenon command.
type binaryPath string

func buildTenon(tb testing.TB) binaryPath {
	path := filepath.Join(settings.tempDir, "tenon") // A fixed path makes repeated builds fast.
	out, err := exec.CommandContext(tb.Context(), "go", "build", "-C", "..", "-buildvcs=false", "-o", path, "./cmd/tenon").CombinedOutput()
	require.NoError(tb, err, "%s", out)
	return binaryPath(path)
}

// A serverProcess is a running `tenon serve` process.
type serverProcess struct {
	id        string // set only for cluster members
	addr      string // address for members and Go clients
	redisAddr string // address for Redis clients
	kill      func() // sends SIGKILL
}

// startNode starts a node that is killed when tb ends, and exits if this process dies.
func (path binaryPath) startNode(tb testing.TB, node serverProcess, args ...string) serverProcess {
	var log bytes.Buffer
	cmd := exec.Command(string(path), append([]string{"serve", "--until-stdin-closes", "--http=", fmt.Sprint("--max-memory=", int64(maxMemory)),
		"--listen=" + node.addr, "--redis=" + node.redisAddr}, args...)...)
	cmd.Dir, cmd.Stderr = tb.TempDir(), &log
	_, err := cmd.StdinPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())
	node.kill = func() {
		_ = cmd.Process.Kill() // It fails only if the process has exited.
		_ = cmd.Wait()         // The error only reports the kill signal.
	}
	tb.Cleanup(func() {
		if node.kill(); tb.Failed() {
			tb.Logf("end of the node log:\n%s", log.Bytes()[max(0, log.Len()-2000):])
		}
	})
	return node
}

// startSingleNode starts a single-node server. It listens for Go clients on addr, unless addr is
// empty.
func (path binaryPath) startSingleNode(tb testing.TB, addr string, args ...string) serverProcess {
	node := path.startNode(tb, serverProcess{addr: addr, redisAddr: testports.Reserve(tb, 1)[0]}, args...)
	node.waitForWrite(tb)
	return node
}

// startCluster starts a three-node cluster.
func (path binaryPath) startCluster(tb testing.TB) (leader serverProcess, followers []serverProcess) {
	addrs := testports.Reserve(tb, 6)
	peers := fmt.Sprintf("--peers=n0=%s,n1=%s,n2=%s", addrs[0], addrs[1], addrs[2])
	nodes := make([]serverProcess, 3)
	for i := range nodes {
		id := fmt.Sprint("n", i)
		nodes[i] = path.startNode(tb, serverProcess{id: id, addr: addrs[i], redisAddr: addrs[3+i]}, "--id="+id, peers)
	}
	for _, node := range nodes {
		node.waitForWrite(tb)
	}
	var i int
	waitUntil(tb, "a leader", func() error { // CPU contention can trigger an election.
		status, err := client.Ask(tb.Context(), client.Config{Addrs: addrs[:1]})
		i = slices.IndexFunc(nodes, func(node serverProcess) bool { return node.id == status.Leader })
		return checkResult(i >= 0, err, "the node reports no leader")
	})
	return nodes[i], slices.Concat(nodes[:i], nodes[i+1:])
}

func (s serverProcess) waitForWrite(tb testing.TB) {
	waitUntil(tb, "a node", func() error {
		c, err := dialRESP(s.redisAddr)
		if err != nil {
			return err
		}
		defer c.Close()
		replies, err := c.send(commandArgs{"DEL", "ready"})
		return checkResult(slices.Equal(replies, []string{":0"}), err, fmt.Sprint(replies))
	})
}

// dialGoRedis returns a client that is closed when tb ends.
func dialGoRedis(tb testing.TB, options goredis.Options) *goredis.Client {
	c := goredis.NewClient(&options)
	tb.Cleanup(func() { require.NoError(tb, c.Close()) })
	return c
}

// newRedisToolCommand returns a command that runs a Redis tool, such as redis-cli, against addr.
func newRedisToolCommand(tb testing.TB, name, addr string, args ...string) *exec.Cmd {
	path, err := exec.LookPath(name)
	skipIfMissing(tb, err)
	return exec.CommandContext(contextWithTimeout(tb), path, append([]string{"-h", "127.0.0.1", "-p", parsePort(addr)}, args...)...)
}
