package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
)

func TestQueueAndHashReadsInMemoryDoNotAllocate(t *testing.T) {
	e, ctx := newMemoryEngine(), t.Context()
	defer e.Close()
	queue, hash := engine.NewQueue(e, "jobs", engine.String()), engine.NewHash(e, "cart", engine.String())
	newResult(queue.Offer(ctx, "present", "v", time.Hour)).requireOK(t)
	require.NoError(t, hash.Set(ctx, "present", "v", time.Hour))

	for name, expected := range map[string]bool{"present": true, "absent": false} {
		var foundInQueue, foundInHash bool
		require.Zero(t, testing.AllocsPerRun(100, func() { _, foundInQueue, _ = queue.Lookup(ctx, name) }), name)
		require.Zero(t, testing.AllocsPerRun(100, func() { _, foundInHash, _ = hash.Get(ctx, name) }), name)
		require.Equal(t, expected, foundInQueue)
		require.Equal(t, expected, foundInHash)
	}
	require.Zero(t, testing.AllocsPerRun(100, func() { _, _ = hash.Len(ctx) }))
}
