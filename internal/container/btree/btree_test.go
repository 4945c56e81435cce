package btree_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/container/btree"
)

func TestWriteToCloneLeavesOriginalUnchanged(t *testing.T) {
	squares, numbers := btree.NewMap[int, int](2), btree.NewSet(2, cmp.Less[int])
	var expected []int
	for n := range 100 {
		squares.Set(n, n*n)
		numbers.Set(n)
		expected = append(expected, n)
	}
	for _, n := range expected {
		squares.TransientClone().Delete(n)
		numbers.TransientClone().Delete(n)
		squares.Clone().Set(n, -1)
		numbers.Clone().Delete(n)
	}
	for _, n := range expected {
		square, _ := squares.Get(n)
		require.Equal(t, n*n, square)
	}
	require.Equal(t, expected, slices.Collect(numbers.Scan))
}
