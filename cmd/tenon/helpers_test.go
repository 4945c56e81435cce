//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/localcluster"
	"github.com/tenon/tenon/internal/testutil/testsize"
)

const (
	testTimeout  = 5 * time.Minute // for one wait or process; enough for the whole demo on a slow disk
	pollInterval = 5 * time.Millisecond
	anyPort      = "127.0.0.1:0"
)

// binaryPath is the path of the tenon executable, which TestMain builds.
var binaryPath string

func TestMain(m *testing.M) {
	testsize.SetMinParallelism(6)
	dir, err := os.MkdirTemp("", "tenon-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binaryPath = filepath.Join(dir, "tenon")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binaryPath, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	m.Run()
}

// A syncBuffer collects a process's output. It is safe for concurrent use.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A process is a running tenon command, in its own process group.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	dir            string // working directory and TMPDIR
	stdout, stderr syncBuffer
	exited         chan struct{}
}

func startTenon(t *testing.T, args ...string) *process {
	t.Helper()
	return startTenonWith(t, func(*exec.Cmd) {}, args...)
}

// startTenonWith calls configure on the command before starting it.
func startTenonWith(t *testing.T, configure func(*exec.Cmd), args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	p := &process{t: t, cmd: exec.CommandContext(ctx, binaryPath, args...), dir: t.TempDir(), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + p.dir}
	p.cmd.Env = append(p.cmd.Env, "TENON_REDIS=", "TENON_HTTP=", "TENON_ADDR=none") // avoid the default ports
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	t.Cleanup(cancel)
	configure(p.cmd)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // wait reports the status
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

// wait returns the exit status.
func (p *process) wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// waitForOutput waits until stdout or stderr matches pattern, and returns all matches.
func (p *process) waitForOutput(pattern string) [][]string {
	p.t.Helper()
	for re, exited := regexp.MustCompile(pattern), false; ; {
		text := p.stdout.String() + p.stderr.String()
		if matches := re.FindAllStringSubmatch(text, -1); matches != nil {
			return matches
		}
		require.False(p.t, exited, "the process exited without printing %q:\n%s", pattern, text)
		select {
		case <-p.exited:
			exited = true
		case <-time.After(pollInterval):
		}
	}
}

// waitForListenAddr waits until the node is serving, and returns its --listen address.
func (p *process) waitForListenAddr() string {
	p.t.Helper()
	return p.waitForAddr("listen")
}

// waitForAddr waits until the node is serving, and returns the address bound for flag.
func (p *process) waitForAddr(flag string) string {
	p.t.Helper()
	return p.waitForOutput(`msg=serving .*` + flag + `=(\S+) `)[0][1]
}

// requireSuccess requires exit status 0, and returns stdout.
func (p *process) requireSuccess() string {
	p.t.Helper()
	require.Equal(p.t, 0, p.wait(), "%v: %s", p.cmd.Args[1:], &p.stderr)
	return p.stdout.String()
}

// stop shuts a node down with SIGTERM, and requires exit status 0.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.requireSuccess()
}

// assertFailure asserts that the process exits with status, and prints only one stderr line, which
// contains text.
func (p *process) assertFailure(status int, text string) {
	p.t.Helper()
	assert.Equal(p.t, status, p.wait())
	assert.Regexp(p.t, `^tenon: .*\n$`, p.stderr.String())
	assert.NotContains(p.t, p.stderr.String(), ": tenon: ")
	assert.Contains(p.t, p.stderr.String(), text)
	assert.Empty(p.t, p.stdout.String())
}

// assertCleanedUp asserts that an exited process left no child processes and no files.
func (p *process) assertCleanedUp() {
	p.t.Helper()
	assert.ErrorIs(p.t, syscall.Kill(-p.cmd.Process.Pid, 0), syscall.ESRCH, "its process group is not empty")
	files, err := os.ReadDir(p.dir)
	require.NoError(p.t, err)
	assert.Empty(p.t, files)
}

func atoi(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

func dial(t *testing.T, addr string) (e *engine.Engine) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		e, err = client.Dial(t.Context(), client.Config{Addrs: []string{addr}})
		assert.NoError(c, err)
	}, testTimeout, pollInterval)
	t.Cleanup(func() { e.Close() })
	return e
}

// occupyPort listens on a free loopback port, and closes every accepted connection.
func occupyPort(t *testing.T) (port string) {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func startCluster(t *testing.T) *localcluster.Cluster {
	t.Helper()
	cluster, err := localcluster.Start(t.Context(), localcluster.Config{
		Executable: binaryPath,
		OnExit:     func(err error) { t.Error(err) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return cluster
}

func getLeaderAndFollower(t *testing.T, cluster *localcluster.Cluster) (leader, follower *localcluster.Node) {
	t.Helper()
	leader, err := cluster.WaitForLeader(t.Context())
	require.NoError(t, err)
	if leader == cluster.Nodes[0] {
		return leader, cluster.Nodes[1]
	}
	return leader, cluster.Nodes[0]
}

// dialEachNode returns an engine for each node.
func dialEachNode(t *testing.T, cluster *localcluster.Cluster) (engines []*engine.Engine) {
	t.Helper()
	for _, n := range cluster.Nodes {
		e, err := n.Dial(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { e.Close() })
		engines = append(engines, e)
	}
	return engines
}

// A shell starts tenon commands with additional environment variables.
type shell struct {
	t   *testing.T
	env []string
}

func newShell(t *testing.T, addr string, env ...string) shell {
	return shell{t, append(env, "TENON_ADDR="+addr)}
}

// startMemoryNode starts a single in-memory node, and returns a shell whose commands connect to it.
func startMemoryNode(t *testing.T) (*process, shell) {
	t.Helper()
	node := startTenon(t, "serve", "--memory", "--listen", anyPort)
	return node, newShell(t, node.waitForListenAddr())
}

func (s shell) start(args ...string) *process {
	s.t.Helper()
	return s.startWithStdin(nil, args...)
}

func (s shell) startWithStdin(stdin io.Reader, args ...string) *process {
	s.t.Helper()
	return startTenonWith(s.t, func(cmd *exec.Cmd) { cmd.Stdin, cmd.Env = stdin, append(cmd.Env, s.env...) }, args...)
}

func (s shell) run(args ...string) string {
	s.t.Helper()
	return s.start(args...).requireSuccess()
}

func writeFile(t *testing.T, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
