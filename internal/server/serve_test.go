package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/raftstore"
)

func TestSingleNodeUsesDefaultListenAddress(t *testing.T) {
	dir := t.TempDir()
	for name, config := range map[string]raftstore.Config{"in memory": {InMemory: true}, "on disk": {Dir: dir}, "on disk again": {Dir: dir}} {
		config.LoneListen = "127.0.0.1:0"
		node, err := openNode(t.Context(), config, 0)
		require.NoError(t, err, name)
		assert.Regexp(t, `^127\.0\.0\.1:[1-9]`, node.Addr(), name)
		require.NoError(t, node.Close(), name)
	}
}
