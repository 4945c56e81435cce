//go:build install && unix

package tenon_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hostPlatform = runtime.GOOS + "-" + runtime.GOARCH

// An installEnv simulates a new user's machine: a clone of the working tree, and an empty module
// cache. Dependencies come from this machine's cache, and git is limited to the file protocol, so
// nothing is fetched from the network.
type installEnv struct {
	cloneDir string
	env      []string
}

func newInstallEnv(t *testing.T) installEnv {
	cache := strings.TrimSpace(installEnv{env: os.Environ()}.runScript(t, ".", "go mod download && go env GOMODCACHE"))
	clone, bin := t.TempDir(), t.TempDir()
	env := installEnv{clone, append(os.Environ(),
		"CLONE="+clone, "TARGETS="+hostPlatform, "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"),
		"GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+cache+"/cache/download", "GOSUMDB=off", "GOWORK=off",
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		// Use the build flags of the release archives, so that all three builds share the build
		// cache.
		"GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0",
	)}
	env.runScript(t, ".", `
		git init --quiet "$CLONE"
		git --git-dir "$CLONE/.git" --work-tree . add --all
		cd "$CLONE"
		git -c user.name=Test -c user.email=test@example.com commit --quiet --message Snapshot
		git reset --quiet --hard`)
	return env
}

// runScript runs a shell script in dir and returns its standard output. It fails t if the script
// fails.
func (env installEnv) runScript(t *testing.T, dir, script string) string {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir, shell.Env, shell.Stderr = dir, env.env, t.Output()
	out, err := shell.Output()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// The test runs the shell blocks of the README's installation section.
func TestInstallFollowingREADME(t *testing.T) {
	readme := readPage(t, "README.md")
	_, section, _ := strings.Cut(readme, "\n## Installation\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?ms)^```sh\n(.*?)^```$").FindAllStringSubmatch(section, -1)
	require.Len(t, blocks, 4)
	configure, install, get, unpack := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]

	env := newInstallEnv(t)
	configureThen := func(steps string) string { return "cd \"$CLONE\"\n" + configure + "cd - >/dev/null\n" + steps }
	commit := env.runScript(t, env.cloneDir, "git rev-parse HEAD")[:12]
	assertDemoOutput := func(t *testing.T, out string) {
		assert.Regexp(t, `(?m)^tenon v0\.0\.0-\d+-`+commit+` go`, out)
		assert.Contains(t, out, "scenarios passed")
	}

	t.Run("go install", func(t *testing.T) {
		assertDemoOutput(t, env.runScript(t, t.TempDir(), configureThen(install)))
	})

	t.Run("go get", func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(goBlock.FindStringSubmatch(readme)[1]), 0o600))
		assert.Equal(t, "cancel order-1 and restock two teapots\n", env.runScript(t, dir, configureThen(get)))
		linked := env.runScript(t, dir, "go list -deps")
		assert.Contains(t, linked, module+"engine\n")
		assert.NotRegexp(t, `raft|lua|prometheus`, linked)
	})

	t.Run("archive", func(t *testing.T) {
		env.runScript(t, env.cloneDir, "make dist")
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(env.cloneDir, "dist"))))
		assertDemoOutput(t, env.runScript(t, dir, strings.ReplaceAll(unpack, "linux-amd64", hostPlatform)))

		unpacked := filepath.Join(dir, "tenon-"+hostPlatform)
		build, err := buildinfo.ReadFile(filepath.Join(unpacked, "tenon"))
		require.NoError(t, err)
		assert.Contains(t, build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})
		assert.FileExists(t, filepath.Join(unpacked, "LICENSE"))
		assert.FileExists(t, filepath.Join(unpacked, "README.md"))
		for _, dependency := range build.Deps {
			licences, _ := os.ReadDir(filepath.Join(unpacked, "licences", dependency.Path))
			assert.NotEmpty(t, licences, "the licence of %s is missing", dependency.Path)
		}
	})
}
