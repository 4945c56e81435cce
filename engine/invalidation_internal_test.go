package engine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPendingInvalidationsAreBounded(t *testing.T) {
	const keyBytes, capacity = 1024 - pendingEntryBytes, maxPendingBytes / 1024
	var pending pendingInvalidations
	for i := range 2 * capacity {
		for repetition := range 2 {
			require.Equal(t, i+repetition == 0, pending.add(fmt.Sprintf("%0*d", keyBytes, i)))
		}
	}
	require.Len(t, pending.sequences, capacity+1)
	require.Contains(t, pending.find("k"), allKeys)
	for !pending.stopIfEmpty() {
		pending.remove(pending.nextBatch())
	}
	require.Zero(t, pending.byteCount)
	require.True(t, pending.add("k"))
}

func TestKeyThatFailsAgainDuringARetryStaysPending(t *testing.T) {
	var pending pendingInvalidations
	pending.add("k")
	batch := pending.nextBatch()
	pending.add("k")
	pending.remove(batch)
	require.Contains(t, pending.find("k"), "k")
}
