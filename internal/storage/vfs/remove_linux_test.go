package vfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const largeFileBytes = 3*freeStepBytes + 1

func TestRemoveTruncatesOnlyAFileThatIsNotInUse(t *testing.T) {
	testCases := map[string]struct {
		use          func(t *testing.T, path string)
		expectedSize int64
	}{
		"unused": {func(*testing.T, string) {}, 1},
		"open": {func(t *testing.T, path string) {
			file, err := OS{}.Open(path, ReadOnly)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, file.Close()) })
		}, largeFileBytes},
		"hard link": {func(t *testing.T, path string) { require.NoError(t, os.Link(path, path+".link")) }, largeFileBytes},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "large")
			require.NoError(t, os.WriteFile(path, make([]byte, largeFileBytes), fileMode))
			observer, err := os.Open(path)
			require.NoError(t, err)
			defer observer.Close()
			testCase.use(t, path)

			require.NoError(t, OS{}.Remove(path))
			require.NoFileExists(t, path)
			info, err := observer.Stat()
			require.NoError(t, err)
			require.Equal(t, testCase.expectedSize, info.Size())
		})
	}
}
