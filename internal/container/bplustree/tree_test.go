package bplustree

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

type testItem struct {
	key   Key
	value int
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Name, b.Name))
}

func searchItems(items []testItem, key Key) (int, bool) {
	return slices.BinarySearchFunc(items, key, func(item testItem, key Key) int { return compareKeys(item.key, key) })
}

// A modelTree is a tree with its expected contents.
type modelTree struct {
	tree     Tree[testItem]
	expected map[Key]int
}

// writeItem sets key to value, or deletes key if value is 0.
func (m *modelTree) writeItem(key Key, value int) {
	if m.expected[key] = value; value == 0 {
		delete(m.expected, key)
	}
	leaf, getKey := m.tree.EditLeaf(key), func(item testItem) Key { return item.key }
	switch index, found := searchItems(leaf.Items(), key); {
	case found && value == 0:
		leaf.Delete(index, getKey)
	case found:
		leaf.Items()[index].value = value
	case value != 0:
		leaf.Insert(index, testItem{key, value}, getKey)
	}
}

func (m *modelTree) requireContents(t *testing.T, from Key) {
	t.Helper()
	require.Equal(t, len(m.expected), m.tree.Len())
	var expected, actual []testItem
	for _, key := range slices.SortedFunc(maps.Keys(m.expected), compareKeys) {
		item := testItem{key, m.expected[key]}
		if !slices.Contains(m.tree.FindLeaf(key), item) {
			t.Fatalf("FindLeaf(%v) lacks %v", key, item)
		}
		if !key.Less(from) {
			expected = append(expected, item)
		}
	}
	m.tree.AscendLeaves(from, func(items []testItem) bool {
		actual = append(actual, items...)
		return true
	})
	start, _ := searchItems(actual, from)
	require.LessOrEqual(t, start, maxNodeSize)
	require.True(t, slices.Equal(expected, actual[start:]), "items from %v", from)
}

// requireBalanced checks the sizes and capacities of the nodes below n, and returns its height.
func requireBalanced(t *testing.T, n *node[testItem]) (height int) {
	require.LessOrEqual(t, n.getSize(), maxNodeSize)
	require.LessOrEqual(t, cap(n.items), 2*len(n.items)+2*minNodeSize)
	for i, c := range n.children {
		require.GreaterOrEqual(t, c.node.getSize(), minNodeSize)
		childHeight := requireBalanced(t, c.node)
		require.True(t, i == 0 || childHeight == height-1, "leaves at different depths")
		height = childHeight + 1
	}
	return height
}

func TestTreeAndClonesMatchModelAsTheyGrowAndShrink(t *testing.T) {
	const keyCount = 8000
	random := rand.New(rand.NewPCG(1, 2))
	makeKey := func(n int) Key { return Key{uint32(n % 50), strconv.Itoa(n / 50)} }
	m := &modelTree{expected: map[Key]int{}}
	m.requireContents(t, Key{})
	var clones []*modelTree
	var heights []int
	for round, percent := range []int{100, 50, 3, 90, 20, 0, 70} {
		order := random.Perm(keyCount)
		if round%3 == 2 {
			slices.SortFunc(order, func(a, b int) int { return compareKeys(makeKey(a), makeKey(b)) })
		}
		for i, n := range order {
			if random.IntN(100) < percent {
				m.writeItem(makeKey(n), i+1)
			} else {
				m.writeItem(makeKey(n), 0)
			}
			if i == keyCount/2 {
				clones = append(clones, &modelTree{m.tree.Clone(), maps.Clone(m.expected)})
			}
		}
		for _, clone := range []*modelTree{{m.tree.TransientClone(), maps.Clone(m.expected)}, clones[round]} {
			for _, n := range order[:keyCount/4] {
				clone.writeItem(makeKey(n), n%2)
			}
			clone.requireContents(t, Key{})
		}
		m.requireContents(t, makeKey(random.IntN(keyCount)))
		heights = append(heights, requireBalanced(t, m.tree.root))
	}
	require.Equal(t, []int{2, 2, 1, 2, 2, 0, 2}, heights)
	for _, clone := range clones {
		clone.requireContents(t, Key{})
	}

	leafCount := 0
	m.tree.AscendLeaves(Key{}, func([]testItem) bool { leafCount++; return leafCount < 70 })
	require.Equal(t, 70, leafCount)
}
