package raftstore_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"flag"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testdisk"
	"github.com/tenon/tenon/internal/wire"
	"github.com/tenon/tenon/raftstore"
)

var rewriteFixture = flag.Bool("rewrite", false, "write "+format1Path+" again; a released format must never need that")

// format1Path holds a backup, and the data directory of a single node that was killed. Each has two
// formatFixture states. In the data directory, one is in the snapshot and the other in the log. A
// test in package machine checks that they cover every operation and record type.
const (
	format1Path = "testdata/format1.zip"
	backupName  = "backup"
	dataDirName = "folder" // the name in the format 1 archive
)

func writeFormat1(t *testing.T) {
	disk, c := testdisk.New(), testcluster.Start(t, 0)
	node := c.Restart("n1", raftstore.WithFS(disk), func(config *raftstore.Config) { config.Dir = dataDirName })
	formatFixture{t, node.Engine(), "snapshot:"}.writeState(c)
	require.NoError(t, node.TakeSnapshot())
	formatFixture{t, node.Engine(), "log:"}.writeState(c)
	var backup, archive bytes.Buffer
	_, err := node.Backup(t.Context(), &backup, nil)
	require.NoError(t, err)
	files := disk.ReadFiles(dataDirName)
	files[backupName] = backup.Bytes()

	w := zip.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		file, err := w.Create(filepath.ToSlash(path))
		require.NoError(t, err)
		_, err = file.Write(files[path])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, os.WriteFile(format1Path, archive.Bytes(), 0o644))
}

func unpackFormat1(t *testing.T) (dataDir string, backup []byte) {
	archive, err := zip.OpenReader(format1Path)
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	backup, err = fs.ReadFile(archive, backupName)
	require.NoError(t, err)
	return filepath.Join(dir, dataDirName), backup
}

// Fake time always starts on the day that the files were written.
func TestFormat1(t *testing.T) {
	if *rewriteFixture {
		synctest.Test(t, writeFormat1)
	}
	for name, age := range map[string]time.Duration{"a minute later": time.Minute, "decades later": 40 * year} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(age)
				dataDir, backup := unpackFormat1(t)
				restored := t.TempDir()
				_, err := raftstore.Restore(t.Context(), raftstore.RestoreConfig{Dir: restored}, bytes.NewReader(backup))
				require.NoError(t, err)
				for _, dir := range []string{dataDir, restored} {
					node := openNode(t, raftstore.Config{Dir: dir})
					for _, prefix := range []string{"snapshot:", "log:"} {
						fixture := formatFixture{t, node.Engine(), prefix}
						fixture.checkPermanentState()
						fixture.checkExpiringState(age < year)
						fixture.checkSession(dir == dataDir)
					}
					require.NoError(t, node.Close())
				}
			})
		})
	}
}

// updateChecksum recomputes the checksum at the end of content.
func updateChecksum(content []byte) {
	end := len(content) - crc32.Size
	binary.LittleEndian.PutUint32(content[end:], crc32.Checksum(content[:end], crc32.MakeTable(crc32.Castagnoli)))
}

func TestNewerFormatErrorNamesTheVersion(t *testing.T) {
	incrementFileVersion := func(content []byte) { content[len("TNWL")]++ }
	incrementSnapshotVersion := func(content []byte) {
		const magic = "tenon snapshot\n"
		content[bytes.Index(content, []byte(magic))+len(magic)]++
	}
	for _, c := range []struct {
		glob             string
		incrementVersion func([]byte)
		expectedText     string
	}{
		{"identity", incrementFileVersion, "identity has format version 2, and this build reads up to version 1"},
		{"vote", incrementFileVersion, "vote has format version 2"},
		{"log/manifest", incrementFileVersion, "manifest has format version 2"},
		{"snapshots/*", incrementFileVersion, ".snap has format version 2"},
		{"snapshots/*", incrementSnapshotVersion, "it has format 2, and this build reads format 1"},
	} {
		dataDir, _ := unpackFormat1(t)
		paths, err := filepath.Glob(filepath.Join(dataDir, c.glob))
		require.NoError(t, err)
		content, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		c.incrementVersion(content)
		updateChecksum(content)
		require.NoError(t, os.WriteFile(paths[0], content, 0o600))

		_, err = raftstore.Open(t.Context(), raftstore.Config{Dir: dataDir})
		require.ErrorContains(t, err, c.expectedText)
		_, err = raftstore.Recover(t.Context(), raftstore.RecoverConfig{Dir: dataDir, DryRun: true})
		require.ErrorContains(t, err, c.expectedText)
	}

	_, backup := unpackFormat1(t)
	const magic = "tenon backup\n"
	backup[len(magic)]++
	updateChecksum(backup[:len(magic)+1+crc32.Size])
	_, err := raftstore.VerifyBackup(t.Context(), bytes.NewReader(backup), nil)
	require.ErrorIs(t, err, raftstore.ErrNewerBackup)
	require.ErrorContains(t, err, "it has format 2, and this build reads format 1")
}

func TestEntryFromANewerBuildStopsTheNodeWithTheCause(t *testing.T) {
	for expectedText, entry := range map[string]machine.Entry{
		"the cluster runs state machine version 99": {TermStart: true, Version: 99},
		"code 127 is unknown":                       {Requests: []machine.Request{{Op: []byte{127}}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			dataDir, _ := unpackFormat1(t)
			log, err := wal.Open(vfs.OS{}, filepath.Join(dataDir, "log"), 1<<20)
			require.NoError(t, err)
			_, index := log.Bounds()
			last, err := log.Read(index)
			require.NoError(t, err)
			entry.Term = last.Term
			require.NoError(t, log.Append([]wal.Entry{{Index: index + 1, Term: last.Term, Data: wire.Marshal(entry.Fields)}}))
			require.NoError(t, log.Close())

			node, err := raftstore.Open(t.Context(), raftstore.Config{Dir: dataDir})
			if err == nil { // it applies its log after Open has returned
				_, err = node.Engine().Counter("log:counter").Get(t.Context())
				require.ErrorContains(t, node.Close(), expectedText)
			}
			require.ErrorContains(t, err, expectedText)
		})
	}
}
