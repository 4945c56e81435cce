//go:build linux && faults

package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	currentRoot   = "../.."
	childPackage  = "./internal/faults/child"
	failpointPath = "github.com/tenon/tenon/internal/faults/failpoint"
)

// A patch replaces old, which must occur exactly once in Tenon's source, with new. In new, $0
// expands to old, and package failpoint is available.
type patch struct{ old, new string }

// instrumentationPatches are all the changes that the harness makes to Tenon, apart from the
// wall-clock hook.
var instrumentationPatches = []patch{
	// Trigger snapshots, compaction and segment rotation every few seconds.
	{"defaultSnapshotThresholdBytes = 64 << 20", "$0 / 32"},
	{"defaultSegmentBytes           = 32 << 20", "$0 / 32"},
	{"f.recordApplied(log.Index, f.ApplyLog(log))", "$0; failpoint.Applied(log.Index, func(w failpoint.Writer) error { return f.machine.Snapshot().Write(w) })"},
	{"receivedAt := time.Now()\n\tentries,", "if s.asyncAppend.isLeader.Load() { time.Sleep(failpoint.Current().LoopStall) }; $0"},
	{"write := func() error {", "$0 if s.asyncAppend.isLeader.Load() { time.Sleep(failpoint.Current().SyncStall) };"},
	{"timeout := d.timeouts.GetElectionTimeout()", "$0; if t := failpoint.Current().ElectionTimeout; t > 0 { timeout = t }"},
	// Every holder measures its lease with a suspend.Stopwatch.
	{"s.start = now", "s.start = failpoint.ApplyClockDrift(now)"},
	{"s.addSuspended(now.Sub(s.start))", "s.addSuspended(failpoint.ApplyClockDrift(now).Sub(s.start))"},
	{"s.addSuspended(time.Since(s.start))", "s.ElapsedAt(time.Now())"},
}

// readChildSources returns, by path, the source of every Tenon package that the child program of
// the tree at root links, except the harness's own. The go command derives the list, so a new
// package cannot escape the wall-clock hook.
func readChildSources(t *testing.T, root string) map[string]string {
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	sources := map[string]string{}
	for line := range strings.Lines(runCommand(t, "go", "list", "-C", root, "-deps", "-f", format, childPackage)) {
		if path := strings.TrimSpace(line); path != "" && !strings.Contains(path, "/internal/faults/") {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			sources[path] = string(data)
		}
	}
	return sources
}

var packageClause = regexp.MustCompile(`(?m)^package \w+$`)

// buildChild compiles the child program of the source tree at root. It applies patches through a
// build overlay, so source files and line numbers do not change.
func buildChild(t *testing.T, root string, patches []patch) (program string) {
	root, err := filepath.Abs(root)
	require.NoError(t, err)
	sources, patched := readChildSources(t, root), map[string]string{}
	rewrite := func(old, replacement string) (matchCount int) {
		for path, text := range sources {
			if count := strings.Count(text, old); count > 0 {
				sources[path] = strings.ReplaceAll(text, old, strings.ReplaceAll(replacement, "$0", old))
				patched[path], matchCount = sources[path], matchCount+count
			}
		}
		return matchCount
	}
	for _, p := range patches {
		assert.Equal(t, 1, rewrite(p.old, p.new), "patch text %q must occur exactly once; update the patch to match the source", p.old)
	}
	require.False(t, t.Failed())
	require.Positive(t, rewrite("time.Now()", "failpoint.ShiftWallClock($0)"))

	temp := t.TempDir()
	write := func(name string, data []byte) string {
		name = filepath.Join(temp, name)
		require.NoError(t, os.WriteFile(name, data, 0o600))
		return name
	}
	files := map[string]string{}
	for path, text := range patched {
		if strings.Contains(text, "failpoint.") {
			text = packageClause.ReplaceAllString(text, fmt.Sprintf("$0; import %q", failpointPath))
		}
		files[path] = write(fmt.Sprint(len(files), ".go"), []byte(text))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": files})
	require.NoError(t, err)
	program = filepath.Join(temp, "child")
	runCommand(t, "go", "build", "-C", root, "-buildvcs=false", "-overlay", write("overlay.json", overlay), "-o", program, childPackage)
	return program
}

// runCommand requires a command to succeed, and returns its standard output.
func runCommand(t *testing.T, program string, args ...string) string {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd, &stderr)
	return string(stdout)
}
