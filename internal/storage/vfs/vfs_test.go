package vfs

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMakeDir(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "c")
	require.NoError(t, MakeDir(OS{}, path))
	require.NoError(t, MakeDir(OS{}, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		require.Equal(t, fs.ModeDir|dirMode, info.Mode())
	}

	file := filepath.Join(path, "file")
	require.NoError(t, os.WriteFile(file, nil, fileMode))
	require.Error(t, MakeDir(OS{}, file))
	require.Error(t, MakeDir(OS{}, filepath.Join(file, "below")))
}

func TestMakeDirNeedsNoAccessToTheParent(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	require.NoError(t, MakeDir(Intercept(OS{}, func(_ Op, path string, call func() error) error {
		if path != dir {
			return fs.ErrPermission
		}
		return call()
	}), dir))
}
