package backup_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/backup"
	"github.com/tenon/tenon/internal/storage/vfs"
)

// A spoolRun is a call of Spool whose destination is a pipe.
type spoolRun struct {
	data       []byte
	directory  string
	reader     *io.PipeReader
	spill      chan struct{}
	isProduced bool
	result     chan error
}

func startSpool(t *testing.T, fileName string) *spoolRun {
	reader, writer := io.Pipe()
	run := &spoolRun{data: make([]byte, 5<<20), directory: t.TempDir(), reader: reader, spill: make(chan struct{}), result: make(chan error, 1)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(run.data)
	go func() {
		defer writer.Close()
		run.result <- backup.Spool(writer, vfs.OS{}, filepath.Join(run.directory, fileName), run.spill, func(to io.Writer) error {
			for chunk := range slices.Chunk(run.data, 100_000) {
				if _, err := to.Write(chunk); err != nil {
					return err
				}
			}
			run.isProduced = true
			return nil
		})
	}()
	return run
}

func (run *spoolRun) requireFileCount(t *testing.T, expected int) {
	t.Helper()
	files, err := os.ReadDir(run.directory)
	require.NoError(t, err)
	require.Len(t, files, expected)
}

func TestSpoolWaitsForItsDestinationUntilItSpills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := startSpool(t, "spool")
		var received bytes.Buffer
		_, err := io.CopyN(&received, run.reader, 250_000)
		require.NoError(t, err)
		synctest.Wait()
		require.False(t, run.isProduced)
		run.requireFileCount(t, 0)

		close(run.spill)
		synctest.Wait()
		require.True(t, run.isProduced)
		run.requireFileCount(t, 1)
		_, err = received.ReadFrom(run.reader)
		require.NoError(t, err)
		require.True(t, bytes.Equal(run.data, received.Bytes()))
		require.NoError(t, <-run.result)
		run.requireFileCount(t, 0)
	})
}

func TestSpoolReportsAFailedDestinationAndLeavesNoFile(t *testing.T) {
	for _, spills := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			run := startSpool(t, "spool")
			if spills {
				close(run.spill)
			}
			synctest.Wait()
			run.reader.CloseWithError(os.ErrDeadlineExceeded)
			require.ErrorIs(t, <-run.result, os.ErrDeadlineExceeded)
			run.requireFileCount(t, 0)
		})
	}
}

func TestSpoolReportsAFileThatCannotBeCreated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := startSpool(t, "missing/spool")
		close(run.spill)
		synctest.Wait()
		_, _ = io.Copy(io.Discard, run.reader)
		require.ErrorIs(t, <-run.result, os.ErrNotExist)
	})
}
