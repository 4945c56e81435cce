package timerheap_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/container/timerheap"
)

func TestEmptyHeapIsNeverDue(t *testing.T) {
	var h timerheap.Heap
	_, ok := h.Due(h.Next())
	require.False(t, ok)
}
