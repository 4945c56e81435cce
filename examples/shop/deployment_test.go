//go:build nginx && linux

package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/testutil/testports"
)

// runMainEnv is the environment variable that makes the test binary run main instead of the tests.
const runMainEnv = "SHOP_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMainEnv) != "" {
		main()
		return
	}
	m.Run()
}

// A deployment is the README's setup on reserved ports, plus one remote instance.
type deployment struct {
	t             *testing.T
	dir           string
	nginxAddr     string
	instanceAddrs map[string]string // HTTP addresses by ID
	remoteAddr    string
	memberAddrs   []string
	flags         []string

	output    *os.File // stderr of all processes
	accessLog *os.File // a FIFO, so that backpressure keeps nginx in step with logReader
	logReader *bufio.Reader
}

func startDeployment(t *testing.T) *deployment {
	addrs := testports.Reserve(t, 8)
	d := &deployment{t: t, dir: t.TempDir(), nginxAddr: addrs[0], remoteAddr: addrs[4], memberAddrs: addrs[5:]}
	d.instanceAddrs = map[string]string{"n1": addrs[1], "n2": addrs[2], "n3": addrs[3]}
	d.flags = []string{"-data", d.dir, "-limit", "100000", "-peers", fmt.Sprintf("n1=%s,n2=%s,n3=%s", addrs[5], addrs[6], addrs[7])}
	d.output = d.openFile("output", os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(regexp.MustCompile(`(?m)^.*connect\(\) failed.*\n`).ReplaceAllString(d.readOutput(), ""))
		}
	})

	d.startShop("-http", addrs[1])
	d.waitForListeners(addrs[1:4]...)
	d.startShop("-remote", "-http", d.remoteAddr)

	config, err := os.ReadFile("nginx.conf")
	require.NoError(t, err)
	replacer := strings.NewReplacer("127.0.0.1:8080", addrs[0], "127.0.0.1:8081", addrs[1], "127.0.0.1:8082", addrs[2], "127.0.0.1:8083", addrs[3])
	_, err = replacer.WriteString(d.openFile("nginx.conf", os.O_WRONLY|os.O_CREATE), string(config))
	require.NoError(t, err)
	require.NoError(t, syscall.Mkfifo(filepath.Join(d.dir, "access.log"), 0o600))
	d.accessLog = d.openFile("access.log", os.O_RDWR)
	d.shrinkPipe(d.accessLog)
	d.logReader = bufio.NewReader(d.accessLog)
	d.startProcess("nginx", "-e", "stderr", "-p", d.dir, "-c", "nginx.conf")
	d.waitForListeners(d.remoteAddr, d.nginxAddr)
	return d
}

func (d *deployment) openFile(name string, flag int) *os.File {
	file, err := os.OpenFile(filepath.Join(d.dir, name), flag, 0o600)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { file.Close() })
	return file
}

// shrinkPipe sets the capacity of pipe to one page. The default capacity can hold the access log of
// a whole run.
func (d *deployment) shrinkPipe(pipe *os.File) {
	raw, err := pipe.SyscallConn()
	require.NoError(d.t, err)
	require.NoError(d.t, raw.Control(func(fd uintptr) { _, err = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, os.Getpagesize()) }))
	require.NoError(d.t, err)
}

func (d *deployment) readOutput() string {
	output, err := os.ReadFile(d.output.Name())
	require.NoError(d.t, err)
	return string(output)
}

// startProcess starts program. Its process group is killed when the test ends.
func (d *deployment) startProcess(program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), runMainEnv+"=1"), d.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	require.NoError(d.t, cmd.Start())
	d.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have exited
		_ = cmd.Wait()
	})
}

func (d *deployment) startShop(args ...string) {
	d.startProcess(os.Args[0], slices.Concat(d.flags, args)...)
}

func (d *deployment) restartInstance(id string) {
	d.startShop("-id", id, "-http", d.instanceAddrs[id])
	d.waitForListeners(d.instanceAddrs[id])
}

func (d *deployment) waitUntil(check func(*assert.CollectT)) {
	d.t.Helper()
	require.EventuallyWithT(d.t, check, time.Minute, 50*time.Millisecond)
}

// waitForListeners waits until each of addrs accepts TCP connections.
func (d *deployment) waitForListeners(addrs ...string) {
	for _, addr := range addrs {
		d.waitUntil(func(t *assert.CollectT) {
			conn, err := net.Dial("tcp", addr)
			require.NoError(t, err)
			conn.Close()
		})
	}
}

// findLeader returns the member ID and the process ID of the leader.
func (d *deployment) findLeader() (id string, pid int) {
	d.waitUntil(func(t *assert.CollectT) {
		status, err := client.Ask(d.t.Context(), client.Config{Addrs: d.memberAddrs})
		require.NoError(t, err)
		id = status.Leader
		require.NotEmpty(t, id)
	})
	starts := regexp.MustCompile(`process (\d+) serves http://`+d.instanceAddrs[id]).FindAllStringSubmatch(d.readOutput(), -1)
	require.NotEmpty(d.t, starts)
	pid, err := strconv.Atoi(starts[len(starts)-1][1])
	require.NoError(d.t, err)
	return id, pid
}

// An accessLogEntry is one line of nginx's access log.
type accessLogEntry struct {
	status, id string
	upstreams  []string // in the order tried; the last one sent the response
}

func (d *deployment) readLogEntry() accessLogEntry {
	require.NoError(d.t, d.accessLog.SetReadDeadline(time.Now().Add(time.Minute)))
	line, err := d.logReader.ReadString('\n')
	require.NoError(d.t, err)
	fields := strings.Fields(strings.ReplaceAll(line, ",", ""))
	return accessLogEntry{fields[0], fields[1], fields[2:]}
}
