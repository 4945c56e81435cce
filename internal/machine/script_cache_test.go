package machine

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSnapshotPreservesScriptEvictionOrder(t *testing.T) {
	m := New()
	require.NoError(t, m.Apply(&Entry{TermStart: true, Version: Version, MaxMemory: 1 << 30}, nil))
	for i := range maxEvictableScripts + 20 {
		op := OpCacheScript
		if i%100 == 0 {
			op = OpLoadScript
		}
		_, _, err := op.ApplyDirect(m, 0, new(Script(fmt.Sprint("return ", i))))
		require.NoError(t, err)
	}
	var snapshot bytes.Buffer
	require.NoError(t, m.Snapshot().Write(&snapshot))
	restored, err := Restore(&snapshot)
	require.NoError(t, err)
	require.Equal(t, m.scripts, restored.scripts)
}
