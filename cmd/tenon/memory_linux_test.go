package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testsize"
)

func readPeakResidentBytes(t *testing.T, p *process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(t, err)
	return atoi(t, string(regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status)[1])) << 10
}

// writeKeys writes transactions of about 512 KiB, until batchLimit of them have
// committed or the state is full. It returns how many committed.
func writeKeys(t *testing.T, e *engine.Engine, valueBytes, batchLimit int) int {
	t.Helper()
	keys, value := engine.NewKeys(e, engine.String()), strings.Repeat("x", valueBytes)
	batchSize := min(max(512<<10/valueBytes, 1), engine.MaxBatch)
	for batch := range batchLimit {
		tx := e.Begin()
		for i := range batchSize {
			keys.In(tx).Set(strconv.Itoa(batch*batchSize+i), value, engine.Forever)
		}
		if err := tx.Commit(t.Context()); err != nil {
			require.ErrorIs(t, err, engine.ErrFull)
			return batch
		}
	}
	return batchLimit
}

func TestResidentMemoryStaysWithinTwiceMaxMemory(t *testing.T) {
	type testCase struct{ maxMemory, valueBytes int }
	cases := []testCase{{128 << 20, 10_000}}
	if testsize.Long {
		cases = slices.Concat(cases, []testCase{{128 << 20, 8}, {128 << 20, 4_000_000}, {256 << 20, 1000}})
	}
	for _, c := range cases {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			node := startTenon(t, "serve", "--listen", anyPort, "--max-memory", strconv.Itoa(c.maxMemory))
			e := dial(t, node.waitForListenAddr())
			batchCount := writeKeys(t, e, c.valueBytes, c.maxMemory)
			require.Equal(t, batchCount, writeKeys(t, e, c.valueBytes, batchCount))
			newShell(t, node.waitForListenAddr()).run("backup", filepath.Join(t.TempDir(), "backup"))
			require.LessOrEqual(t, readPeakResidentBytes(t, node), 2*c.maxMemory, "after a fill, an overwrite and a backup")
			t.Logf("peak resident memory: %d MiB", readPeakResidentBytes(t, node)>>20)
		})
	}
}
