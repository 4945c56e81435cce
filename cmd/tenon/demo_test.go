//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cli/console"
	"github.com/tenon/tenon/internal/cli/demo"
	"github.com/tenon/tenon/internal/testutil/testsize"
)

const demoNodePattern = `node n1 is process (\d+) on (\S+)\n`

func TestDemoScenariosPassAndControlsFail(t *testing.T) {
	t.Parallel()
	// The other scenarios take ten seconds of wall time, or seconds of CPU time.
	expected := []string{"inventory", "orders", "breakdown", "fencing", "retry"}
	args := slices.Concat([]string{"demo", "--json", "--seed", "7"}, expected)
	if testsize.Long {
		expected, args = demo.Names(), args[:len(args)-len(expected)]
	}
	p := startTenon(t, args...)
	require.Equal(t, 0, p.wait(), "%s%s", &p.stdout, &p.stderr)
	p.assertCleanedUp()
	assert.Equal(t, 2, strings.Count(p.stderr.String(), "killed the leader"))
	assert.Contains(t, p.stderr.String(), fmt.Sprintf("» [%d/%[1]d] retry: ", len(expected)))

	var report demo.Report
	require.NoError(t, json.Unmarshal([]byte(p.stdout.String()), &report))
	assert.True(t, report.OK)
	assert.EqualValues(t, 7, report.Seed)
	var names []string
	for _, result := range report.Scenarios {
		names = append(names, result.Name)
		assertScenarioPassed(t, result)
	}
	assert.Equal(t, expected, names)
}

func assertScenarioPassed(t *testing.T, result demo.Result) {
	assert.True(t, result.OK, result.Name)
	first := result.Checks[0].Actual
	expectedCounts := map[string]int{"inventory": 100, "orders": 6, "counter": 10_000, "breakdown": 1, "avalanche": 10_000, "pubsub": 1200, "retry": 3}
	if expected, ok := expectedCounts[result.Name]; ok {
		assert.Equal(t, expected, first, result.Name)
	}
	switch result.Name {
	case "penetration":
		assert.InDelta(t, 748, first, 33)
	case "limits":
		seriesTotals := sumSeries(result.Charts[0])
		assert.Len(t, seriesTotals, 4)
		assert.Equal(t, first, seriesTotals["fixed window"])
		assert.Equal(t, 300, seriesTotals["leaky bucket"])
	case "avalanche":
		chart := result.Charts[0]
		assert.Equal(t, map[string]int{"with jitter": 10_000, "control": 10_000}, sumSeries(chart))
		// Slow readers give loose bounds for the control, but never observe an early reload.
		assert.Zero(t, slices.Max(chart.Series[1].Counts[:2000/chart.StepMS]))
		return
	}
	assert.True(t, slices.ContainsFunc(result.Checks, func(c demo.Check) bool {
		return c.Control != nil && (*c.Control > c.Expected || *c.Control < c.Expected-c.Tolerance)
	}), "the control of %s passes every check", result.Name)
}

func sumSeries(chart demo.Chart) map[string]int {
	bySeries := map[string]int{}
	for _, series := range chart.Series {
		for _, n := range series.Counts {
			bySeries[series.Name] += n
		}
	}
	return bySeries
}

func TestDemoReportsFailedCheckAndExitsWith1(t *testing.T) {
	t.Parallel()
	otherScenarios := []string{"breakdown"}
	if testsize.Long {
		otherScenarios = append(otherScenarios, "penetration", "fencing", "retry", "inventory", "avalanche", "pubsub")
	}
	p := startTenon(t, append([]string{"demo", "orders"}, otherScenarios...)...)
	addr := p.waitForOutput(demoNodePattern)[0][2]
	p.signal(syscall.SIGSTOP)
	_, err := dial(t, addr).Counter("orders/stock").Add(t.Context(), 1)
	require.NoError(t, err)
	p.signal(syscall.SIGCONT)

	assert.Equal(t, console.ExitFailed, p.wait())
	assert.Regexp(t, `✗ stock left .* 94 │ +95 │`, p.stdout.String())
	assert.Contains(t, p.stdout.String(), fmt.Sprintf("✗ %d of %d scenarios passed.", len(otherScenarios), len(otherScenarios)+1))
	assert.Contains(t, p.stderr.String(), "tenon: unexpected result in orders;")
	for line := range strings.Lines(p.stdout.String()) {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 100, line)
	}
	p.assertCleanedUp()
}

func TestDemoCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		after  string
		signal syscall.Signal
		group  bool
	}{
		"Ctrl-C under load":           {"counter: ", syscall.SIGINT, true},
		"Ctrl-C while locks are held": {"inventory: killed", syscall.SIGINT, true},
		"SIGINT to the parent only":   {"counter: ", syscall.SIGINT, false},
		"SIGTERM with a node down":    {"orders: killed", syscall.SIGTERM, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario, _, _ := strings.Cut(c.after, ":")
			p := startTenon(t, "demo", scenario, "retry")
			p.waitForOutput(c.after)
			target := p.cmd.Process.Pid
			if c.group {
				target = -target
			}
			require.NoError(t, syscall.Kill(target, c.signal))
			select {
			case <-p.exited:
			case <-time.After(30 * time.Second): // The demo's session timeout is twice as long.
				require.Fail(t, "the demo is waiting for nodes that have exited")
			}
			assert.Equal(t, console.ExitInterrupted, p.wait())
			p.waitForOutput("\ntenon: interrupted\n$")
			p.assertCleanedUp()
		})
	}
}

func TestDemoCleansUpWhenInterruptedWhileItStarts(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "demo")
	require.Eventually(t, func() bool {
		files, _ := os.ReadDir(p.dir)
		return len(files) > 0
	}, testTimeout, pollInterval)
	require.NoError(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	assert.Equal(t, console.ExitInterrupted, p.wait())
	p.assertCleanedUp()
}

func TestDemoFailsAndCleansUpWhenANodeDies(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "demo", "counter")
	require.NoError(t, syscall.Kill(atoi(t, p.waitForOutput(demoNodePattern)[0][1]), syscall.SIGKILL))
	assert.Equal(t, console.ExitFailed, p.wait())
	assert.Contains(t, p.stderr.String(), "node n1 exited (signal: killed)")
	p.assertCleanedUp()
}

func TestNodesStopWhenTheirParentIsKilled(t *testing.T) {
	t.Parallel()
	p := startTenon(t, "demo", "counter")
	p.waitForOutput("counter: ")
	p.signal(syscall.SIGKILL)
	p.wait()

	// An orphan may remain a zombie, so detect its exit by the data directory's file lock and not
	// by its PID.
	locks, err := filepath.Glob(filepath.Join(p.dir, "*", "n?", "lock"))
	require.NoError(t, err)
	require.Len(t, locks, 3)
	for _, path := range locks {
		lock := flock.New(path)
		require.Eventually(t, func() bool {
			acquired, _ := lock.TryLock()
			return acquired
		}, testTimeout, pollInterval)
		require.NoError(t, lock.Close())
	}
}
