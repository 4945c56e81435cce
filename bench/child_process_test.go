package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	childEnvVar = "TENON_BENCH_CHILD"
	// waitTimeout bounds every wait, so that a broken system fails its benchmark instead of hanging
	// the run.
	waitTimeout = 90 * time.Second
)

// A childSpec selects the server that a child process of the test binary runs. The child exits on
// EOF on its standard input, so it never outlives its parent, even if the parent is killed.
type childSpec struct {
	Dir     string // data directory, removed when the child exits
	Tenon   *memberSpec
	Etcd    *etcdSpec
	Program *programSpec
	Reader  *readerSpec
	CPUHog  bool // run no server; only consume CPU time
}

// A programSpec describes a server that is an external executable.
type programSpec struct {
	Path      string
	Args, Env []string
}

// A childProcess is a running child process of the test binary. It is not safe for concurrent use.
type childProcess struct {
	requests  io.Writer
	responses *bufio.Reader
	spec      childSpec
	kill      func() // sends SIGKILL
}

// spawnChild starts a child process that is stopped during tb's cleanup.
func spawnChild(tb testing.TB, spec childSpec) childProcess {
	executable, err := os.Executable()
	require.NoError(tb, err)
	encoded, err := json.Marshal(spec)
	require.NoError(tb, err)

	var log bytes.Buffer
	cmd := exec.Command(executable)
	cmd.Env = append(os.Environ(), childEnvVar+"="+string(encoded))
	if spec.Tenon != nil || spec.Etcd != nil {
		// Three members and their callers share this machine. If each used all cores, their
		// spinning idle threads would compete for CPU time.
		cmd.Env = append(cmd.Env, fmt.Sprint("GOMAXPROCS=", max(runtime.GOMAXPROCS(0)/4, 1)))
	}
	cmd.Stderr = &log
	cmd.WaitDelay = time.Second
	stdin, err := cmd.StdinPipe()
	require.NoError(tb, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())

	kill := func() {
		require.NoError(tb, cmd.Process.Kill())
		_ = cmd.Wait() // The error only reports the kill signal.
	}
	tb.Cleanup(func() {
		if cmd.ProcessState != nil {
			return // kill has already reaped the process.
		}
		if err := errors.Join(stdin.Close(), cmd.Wait()); err != nil {
			tb.Errorf("a server failed: %v", err)
		}
		if tb.Failed() && log.Len() > 0 {
			tb.Logf("end of the server log:\n%s", log.Bytes()[max(0, log.Len()-2000):])
		}
	})
	return childProcess{stdin, bufio.NewReader(stdout), spec, kill}
}

// query sends request to the child as one line, and returns its integer response.
func (c childProcess) query(tb testing.TB, request string) (response int64) {
	_, err := fmt.Fprintln(c.requests, request)
	require.NoError(tb, err)
	_, err = fmt.Fscanln(c.responses, &response)
	require.NoError(tb, err)
	return response
}

func runChild(encoded string) error {
	// These signals may be sent to the whole process group. Ignore them, so that the child can
	// clean up after the parent exits.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	var spec childSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	defer os.RemoveAll(spec.Dir)
	switch {
	case spec.Tenon != nil:
		return spec.Tenon.serve(spec.Dir)
	case spec.Etcd != nil:
		return spec.Etcd.serve(spec.Dir)
	case spec.Reader != nil:
		return spec.Reader.run()
	case spec.CPUHog:
		return runCPUHog()
	default:
		return spec.Program.serve(spec.Dir)
	}
}

func (p programSpec) serve(dir string) error {
	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	err := errors.Join(waitForParentExit(), cmd.Process.Kill())
	_ = cmd.Wait() // The error only reports the kill signal.
	return err
}

// waitForParentExit blocks until the parent exits or closes the child's standard input.
func waitForParentExit() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func parsePort(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// waitUntil polls condition until it returns nil, and fails tb after waitTimeout.
func waitUntil(tb testing.TB, description string, condition func() error) {
	tb.Helper()
	start := time.Now()
	for err := condition(); err != nil; err = condition() {
		if time.Since(start) > waitTimeout {
			tb.Fatalf("waiting for %s: %v", description, err)
		}
		time.Sleep(min(time.Since(start)/20, 20*time.Millisecond)) // The interval is at most 5% of the elapsed time, so callers can measure the wait.
	}
}
