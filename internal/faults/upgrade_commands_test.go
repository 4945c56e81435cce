//go:build linux && faults && upgrade

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cli/localcluster"
	"github.com/tenon/tenon/internal/testutil/testports"
)

// storedItems has a command that stores each kind of data, a command that reads it,
// and a pattern for the output of the latter. KEYS stands for a file of keys.
var storedItems = []struct{ write, read, expected string }{
	{"key set greeting hello", "key get greeting", "^hello\n$"},
	{"key set session abc --ttl 100h", "key ttl session", "^99h"},
	{"counter add stock 42", "counter get stock", "^42\n$"},
	{"hash set user name Ada", "hash list user", "^name\tAda\n$"},
	{"queue offer mail welcome payload --delay 100h", "queue list mail", "^welcome\t.*\tpayload\n$"},
	{"cache set products 7 lamp --ttl 100h", "cache get products 7", "^lamp\n$"},
	{"bloom add seen KEYS", "bloom check seen KEYS", "^first\nsecond\n$"},
}

// A binaryPath is the path of an unpatched tenon executable.
type binaryPath string

func buildBinary(t *testing.T, root string) binaryPath {
	path := filepath.Join(t.TempDir(), "tenon")
	runCommand(t, "go", "build", "-C", root, "-buildvcs=false", "-o", path, "./cmd/tenon")
	return binaryPath(path)
}

// runCommandLine runs a command line against the nodes at addrs, and returns its output.
func (b binaryPath) runCommandLine(t *testing.T, addrs, line string) string {
	if strings.Contains(line, "KEYS") {
		keyFile := filepath.Join(t.TempDir(), "keys.txt")
		require.NoError(t, os.WriteFile(keyFile, []byte("first\nsecond\n"), 0o600))
		line = strings.ReplaceAll(line, "KEYS", keyFile)
	}
	return runCommand(t, string(b), append(strings.Fields(line), "--addr", addrs, "--timeout", "1m")...)
}

func (b binaryPath) writeItems(t *testing.T, addrs string) {
	for _, item := range storedItems {
		b.runCommandLine(t, addrs, item.write)
	}
}

// checkItems reads storedItems with each of the binaries.
func checkItems(t *testing.T, addrs string, binaries ...binaryPath) {
	for _, b := range binaries {
		for _, item := range storedItems {
			assert.Regexp(t, item.expected, b.runCommandLine(t, addrs, item.read), item.read)
		}
	}
}

// serveSingleNode runs a node on dataDirectory for the duration of test, and then
// stops it with SIGTERM.
func (b binaryPath) serveSingleNode(t *testing.T, dataDirectory string, test func(addr string)) {
	addrs := testports.Reserve(t, 1)
	cmd := exec.CommandContext(t.Context(), string(b), "serve", "--data", dataDirectory, "--listen", addrs[0], "--redis=", "--http=")
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	defer func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
	}()
	require.True(t, pollUntil(recoveryTimeout, func() bool {
		return exec.CommandContext(t.Context(), string(b), "status", "--addr", addrs[0]).Run() == nil
	}))
	test(addrs[0])
}

// TestUpgradeWithCommands uses the tenon binaries as an operator does.
func TestUpgradeWithCommands(t *testing.T) {
	released, current := buildBinary(t, extractRelease(t)), buildBinary(t, currentRoot)

	t.Run("single node and its backup", func(t *testing.T) {
		t.Parallel()
		original, restored, backupFile := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup")
		const takePermit = "limit allow mail 10 1000h --algorithm token"
		released.serveSingleNode(t, original, func(addr string) {
			released.writeItems(t, addr)
			released.runCommandLine(t, addr, takePermit)
			released.runCommandLine(t, addr, "backup "+backupFile)
		})
		runCommand(t, string(current), "restore", "--data", restored, backupFile)
		for _, dataDirectory := range []string{original, restored} {
			current.serveSingleNode(t, dataDirectory, func(addr string) {
				checkItems(t, addr, released, current)
				assert.Equal(t, "8\n", current.runCommandLine(t, addr, takePermit))
			})
		}
	})

	t.Run("rolling upgrade of three members", func(t *testing.T) {
		t.Parallel()
		installed := filepath.Join(t.TempDir(), "tenon")
		require.NoError(t, os.Symlink(string(released), installed))
		localCluster, err := localcluster.Start(t.Context(), localcluster.Config{Executable: installed})
		require.NoError(t, err)
		defer localCluster.Close()
		released.writeItems(t, localCluster.Nodes[0].Addr)

		require.NoError(t, os.Remove(installed))
		require.NoError(t, os.Symlink(string(current), installed))
		callCount := 0
		for _, upgraded := range localCluster.Nodes {
			upgraded.Kill()
			require.NoError(t, localCluster.Restart(t.Context()))
			checkItems(t, upgraded.Addr, released, current)
			for _, node := range localCluster.Nodes {
				for _, b := range []binaryPath{released, current} {
					callCount++
					assert.Equal(t, fmt.Sprintln(callCount), b.runCommandLine(t, node.Addr, "counter add calls"))
				}
			}
		}
	})
}
