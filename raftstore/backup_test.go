package raftstore_test

import (
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/storage/backup"
	"github.com/tenon/tenon/raftstore"
)

func TestSlowBackupOfAFullStateIsSpooledWhileWritesContinue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keyCount, valueBytes = 60, 64 << 10
		directory := t.TempDir()
		node, err := raftstore.Open(t.Context(), raftstore.Config{Dir: directory, MaxMemory: 4 << 20})
		require.NoError(t, err)
		defer node.Close()
		keys := engine.NewKeys(node.Engine(), engine.String())
		writeAll := func(deadLetter string) {
			for i := range keyCount {
				require.NoError(t, keys.Set(t.Context(), strconv.Itoa(i), strings.Repeat(deadLetter, valueBytes), engine.Forever))
			}
		}
		requireSpoolCount := func(expected int) {
			synctest.Wait()
			files, err := filepath.Glob(filepath.Join(directory, "snapshots", "backup-*"))
			require.NoError(t, err)
			require.Len(t, files, expected)
		}
		writeAll("a")
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() {
			_, err := node.Backup(t.Context(), writer, nil)
			writer.CloseWithError(err)
		}()
		requireSpoolCount(0)
		writeAll("b")
		requireSpoolCount(1)

		var received strings.Builder
		_, err = backup.Copy(&received, reader, nil)
		require.NoError(t, err)
		require.GreaterOrEqual(t, strings.Count(received.String(), "a"), keyCount*valueBytes)
		requireSpoolCount(0)
	})
}
