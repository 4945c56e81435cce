package machine

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/wire"
)

// Package raftstore generates this fixture and verifies its contents.
const format1Fixture = "../../raftstore/testdata/format1.zip"

func unpackFormat1(t *testing.T) (dir, snapshot string) {
	archive, err := zip.OpenReader(format1Fixture)
	require.NoError(t, err)
	defer archive.Close()
	snapshots, err := fs.Glob(archive, "folder/snapshots/*")
	require.NoError(t, err)
	require.Len(t, snapshots, 1)
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	return dir, snapshots[0]
}

func TestLogOfFormat1HasEveryOperation(t *testing.T) {
	dir, snapshot := unpackFormat1(t)
	snapshotIndex, err := strconv.ParseUint(strings.Split(snapshot, "-")[1], 10, 64)
	require.NoError(t, err)
	log, err := wal.Open(vfs.OS{}, filepath.Join(dir, "folder", "log"), 1<<20)
	require.NoError(t, err)
	defer log.Close()

	logged := map[Code]bool{}
	var markLogged func(calls ...Call)
	markLogged = func(calls ...Call) {
		for _, call := range calls {
			logged[call.getDescriptor().code] = true
			switch call := call.(type) {
			case *BoundCall[Commit, CommitResult]:
				markLogged(call.args.Steps...)
			case *Pipeline:
				for _, command := range call.Commands {
					logged[OpEval.code] = logged[OpEval.code] || command.encodedResult != nil // a script is logged as its writes
					markLogged(command.Steps...)
				}
			}
		}
	}
	for _, index := log.Bounds(); index > snapshotIndex; index-- {
		stored, err := log.Read(index)
		require.NoError(t, err)
		var entry Entry
		require.NoError(t, wire.Decode(stored.Data, entry.Fields))
		for _, request := range entry.Requests {
			call, err := operations.decode(nil, request.Op)
			require.NoError(t, err)
			markLogged(call)
		}
	}
	for code, op := range operations {
		// A read reaches the log only as a step or a command.
		if op != nil && op.newCall().getDescriptor().minVersion == Version1 && (!op.newCall().Kind().IsRead() || operations.contains(Code(code), pipelineCommand)) {
			assert.True(t, logged[Code(code)], "operation %d, %s, is not in raftstore's format fixture", code, op.name)
		}
	}
}

func TestSnapshotAndBackupOfFormat1HaveEveryRecord(t *testing.T) {
	dir, snapshot := unpackFormat1(t)
	for _, name := range []string{snapshot, "backup"} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		_, records, _ := bytes.Cut(content, append([]byte(snapshotMagic), snapshotFormat)) // a small backup has them in one chunk
		r, seen := restorer{Machine: New(), reader: bytes.NewReader(records)}, map[recordTag]bool{}
		for !seen[tagEnd] {
			require.NoError(t, wire.ReadFrame(r.reader, maxRecordBytes, func(c *wire.Codec) {
				var next recordTag
				wire.Uint(c, &next)
				r.restoreRecord(next, c)
				seen[next] = true
			}))
		}
		for expected := range tagCachedScript + 1 {
			assert.True(t, seen[expected], "%s has no record with tag %d", name, expected)
		}
	}
}
