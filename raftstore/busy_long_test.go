//go:build long

package raftstore_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/net/ports"
	"github.com/tenon/tenon/raftstore"
)

const (
	busyGoroutineCount = 20
	busyDuration       = 25 * time.Second // over two session timeouts
)

// Each member is a child process with GOMAXPROCS=1, which runs TestBusyMemberProcess.
func TestBusyHostProgramsKeepTheirLeases(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*busyDuration)
	defer cancel()
	addrs, release, err := ports.Reserve(3)
	require.NoError(t, err)
	defer release()
	var acquired, finished, exited sync.WaitGroup
	var inputs []io.WriteCloser
	for i := range addrs {
		child := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestBusyMemberProcess$")
		child.Env = append(os.Environ(), "GOMAXPROCS=1", fmt.Sprint("BUSY_MEMBER_ID=n", i),
			"BUSY_MEMBER_ADDRS="+strings.Join(addrs, ","), "BUSY_MEMBER_DIR="+t.TempDir())
		input, err := child.StdinPipe()
		require.NoError(t, err)
		output, err := child.StdoutPipe()
		require.NoError(t, err)
		child.Stderr = child.Stdout
		require.NoError(t, child.Start())
		inputs = append(inputs, input)

		acquired.Add(1)
		finished.Add(1)
		markAcquired, markFinished := sync.OnceFunc(acquired.Done), sync.OnceFunc(finished.Done)
		exited.Go(func() {
			for lines := bufio.NewScanner(output); lines.Scan(); {
				switch line := lines.Text(); line {
				case "acquired":
					markAcquired()
				case "finished":
					markFinished()
				default:
					t.Logf("n%d: %s", i, line)
				}
			}
			markAcquired()
			markFinished()
			assert.NoError(t, child.Wait())
		})
	}
	// A line on its stdin starts each child's next phase.
	for _, phase := range []*sync.WaitGroup{&acquired, &finished} {
		phase.Wait()
		for _, input := range inputs {
			_, _ = fmt.Fprintln(input) // Wait reports a child that has exited
		}
	}
	exited.Wait()
}

func TestBusyMemberProcess(t *testing.T) {
	id := os.Getenv("BUSY_MEMBER_ID")
	if id == "" {
		t.Skip("it runs as a child of TestBusyHostProgramsKeepTheirLeases")
	}
	peers := map[string]string{}
	for i, addr := range strings.Split(os.Getenv("BUSY_MEMBER_ADDRS"), ",") {
		peers[fmt.Sprint("n", i)] = addr
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelInfo}))
	node, err := raftstore.Open(t.Context(), raftstore.Config{Dir: os.Getenv("BUSY_MEMBER_DIR"), ID: id, Peers: peers, Logger: logger})
	require.NoError(t, err)
	defer node.Close()
	input := bufio.NewScanner(os.Stdin)
	finishPhase := func(name string) {
		fmt.Println(name)
		input.Scan()
	}
	lease, err := node.Engine().Lock(id).Acquire(contextWithTimeout(t, 30*time.Second))
	require.NoError(t, err)
	finishPhase("acquired")

	var stopped atomic.Bool
	defer stopped.Store(true)
	for range busyGoroutineCount {
		go func() {
			for !stopped.Load() { //nolint:revive // the loop is the load
			}
		}()
	}
	writeCount, term := 0, node.Status().Term
	for ctx := contextWithTimeout(t, busyDuration); ctx.Err() == nil; {
		if _, err := node.Engine().Counter("n").Add(ctx, 1); err == nil {
			writeCount++
		}
	}
	stopped.Store(true)
	fmt.Printf("%d writes and %d elections in %v\n", writeCount, node.Status().Term-term, busyDuration)
	assert.GreaterOrEqual(t, writeCount, 3)
	assert.NoError(t, lease.Release())
	finishPhase("finished")
}
