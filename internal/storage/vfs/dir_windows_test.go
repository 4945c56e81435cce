package vfs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// os.Open does not share delete access, so it blocks a rename as another process would.
func TestRenameAndRemoveWaitForOpenFile(t *testing.T) {
	vote, temp := filepath.Join(t.TempDir(), "vote"), filepath.Join(t.TempDir(), "draft")
	openBriefly := func() {
		file, err := os.Open(vote)
		require.NoError(t, err)
		time.AfterFunc(50*time.Millisecond, func() { file.Close() })
	}
	require.NoError(t, os.WriteFile(vote, nil, fileMode))
	require.NoError(t, os.WriteFile(temp, nil, fileMode))
	openBriefly()
	require.NoError(t, OS{}.Rename(temp, vote))
	openBriefly()
	require.NoError(t, OS{}.Remove(vote))
}
