package machine

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

func measureLiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAccountedMemoryCoversTheHeapOfSmallHashFields(t *testing.T) {
	for _, ttl := range []time.Duration{0, time.Hour} {
		h, heapBefore := newHarness(t, validate.DefaultMaxMemory), measureLiveHeap()
		for i := range 50_000 {
			_, _, err := OpFieldSet.ApplyDirect(h.Machine, 0, &FieldSet{Field: Field{Key{Name: "h"}, fmt.Sprintf("field:%08d", i)}, Value: fmt.Sprint(i), TTL: ttl})
			require.NoError(t, err)
		}
		heapBytes := measureLiveHeap() - heapBefore
		require.LessOrEqual(t, heapBytes, h.getUsedBytes(), "TTL %v", ttl)
	}
}
