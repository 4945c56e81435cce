package wal

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// encodeFile returns data in the envelope of a FileWriter, with the given version.
func encodeFile(version uint32, data []byte) []byte {
	content := append(binary.LittleEndian.AppendUint32([]byte(magic), version), data...)
	return binary.LittleEndian.AppendUint32(content, computeChecksum(content))
}

func TestLargeFileIsSyncedAsItGrows(t *testing.T) {
	path, syncs := filepath.Join(t.TempDir(), "large"), 0
	w, err := CreateFile(vfs.Intercept(vfs.OS{}, func(op vfs.Op, _ string, call func() error) error {
		if op != vfs.Sync {
			return call()
		}
		syncs++
		return nil
	}), path)
	require.NoError(t, err)
	for chunk := range slices.Chunk(make([]byte, syncIntervalBytes+2<<20), 1<<20) {
		_, err = w.Write(chunk)
		require.NoError(t, err)
	}
	require.Equal(t, 1, syncs)
	require.NoError(t, w.Abort())
	require.NoFileExists(t, path+TempSuffix)
}

func TestWriteFileIsAtomic(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vote")
	requireContent := func(expected string) {
		data, err := ReadFile(vfs.OS{}, path)
		require.NoError(t, err)
		require.Equal(t, expected, string(data))
	}
	_, err := ReadFile(vfs.OS{}, path)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(path+".tmp", make([]byte, 100), 0o600)) // as a crash leaves it
	for _, data := range []string{"a long value", "", "short"} {
		require.NoError(t, WriteFile(vfs.OS{}, path, []byte(data)))
		requireContent(data)
	}

	require.NoError(t, os.Mkdir(path+".tmp", 0o700))
	require.Error(t, WriteFile(vfs.OS{}, path, []byte("lost")))
	requireContent("short")
}

func TestCorruptFileIsNeverReportedAsNewerFormat(t *testing.T) {
	content := encodeFile(formatVersion, []byte("data"))
	for bit := range 8 * len(content) {
		content[bit/8] ^= 1 << (bit % 8)
		require.ErrorIs(t, verifyFile("file", bytes.NewReader(content), int64(len(content))), ErrCorrupt)
		content[bit/8] ^= 1 << (bit % 8)
		require.ErrorIs(t, verifyFile("file", bytes.NewReader(content), int64(bit/8)), ErrCorrupt)
	}
}
