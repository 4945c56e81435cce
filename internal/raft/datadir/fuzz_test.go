package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/raft/storage"
	"github.com/tenon/tenon/internal/storage/vfs"
	"github.com/tenon/tenon/internal/storage/wal"
	"github.com/tenon/tenon/internal/wire"
)

// FuzzIdentityAndVote decodes identity and vote files that are corrupt but have a valid checksum.
func FuzzIdentityAndVote(f *testing.F) {
	bootstrapped := newIdentity(nil)
	bootstrapped.initBootstrapped("cluster", "n1", map[string]string{"n1": "127.0.0.1:1", "n2": "127.0.0.1:2"}, 1)
	f.Add(wire.Marshal(bootstrapped.fields))
	f.Add(wire.Marshal((&storage.HardState{Term: 2, VoteTerm: 1, Candidate: []byte("n1")}).Fields))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, newFields := range []func() func(*wire.Codec){
			func() func(*wire.Codec) { return newIdentity(nil).fields },
			func() func(*wire.Codec) { return new(storage.HardState).Fields },
		} {
			if first, second := newFields(), newFields(); wire.Decode(data, first) == nil {
				require.NoError(t, wire.Decode(wire.Marshal(first), second))
				require.Equal(t, wire.Marshal(first), wire.Marshal(second))
			}
		}
	})
}

// FuzzSmallFile covers the checksummed file format that contains the identity and the vote.
func FuzzSmallFile(f *testing.F) {
	path := filepath.Join(f.TempDir(), "file")
	require.NoError(f, wal.WriteFile(vfs.OS{}, path, []byte("data")))
	validContent, err := os.ReadFile(path)
	require.NoError(f, err)
	f.Add(validContent)
	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		if data, err := wal.ReadFile(vfs.OS{}, path); err == nil {
			require.Contains(t, string(content), string(data))
		} else {
			require.ErrorContains(t, err, path)
		}
	})
}
