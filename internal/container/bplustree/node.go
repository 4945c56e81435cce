package bplustree

import (
	"slices"
	"strings"
)

// The range of the number of items or children of a node. The root may have fewer. Each half of a
// split node has at most 31, which with the allocator's 8-byte header fits the size class of 32.
const (
	minNodeSize = 15
	maxNodeSize = 61
)

// maxGrowth is the number of elements by which a full node grows, before rounding to a size class.
const maxGrowth = 6

// A node has either items or children.
type node[T any] struct {
	owner    *ownerToken
	items    []T
	children []child[T]
}

type child[T any] struct {
	lowerBound Key // at most every key below node, and greater than every key to its left
	node       *node[T]
}

func (n *node[T]) isLeaf() bool { return len(n.children) == 0 }
func (n *node[T]) getSize() int { return len(n.items) + len(n.children) }

// findChild returns the index of the only child that can contain key.
func (n *node[T]) findChild(key Key) int {
	low, high := 1, len(n.children)
	for low < high {
		if middle := int(uint(low+high) / 2); key.Less(n.children[middle].lowerBound) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low - 1
}

func (n *node[T]) ascendLeaves(from Key, yield func([]T) bool) bool {
	if n.isLeaf() {
		return yield(n.items)
	}
	for _, c := range n.children[n.findChild(from):] {
		if !c.node.ascendLeaves(from, yield) {
			return false
		}
	}
	return true
}

// rebalanceChildren is Tree.rebalance for the nodes below n.
func (n *node[T]) rebalanceChildren(key Key, getKey func(T) Key) {
	if n.isLeaf() {
		return
	}
	index := n.findChild(key)
	n.children[index].node.rebalanceChildren(key, getKey)
	if n.children[index].node.getSize() < minNodeSize {
		index = max(index-1, 0)
		n.mergeChildren(index)
	}
	if n.children[index].node.getSize() > maxNodeSize {
		n.splitChild(index, getKey)
	}
}

// splitChild moves the second half of the child at index to a new node. The tree must own n and
// that child.
func (n *node[T]) splitChild(index int, getKey func(T) Key) {
	left, right := n.children[index].node, child[T]{node: &node[T]{owner: n.owner}}
	half := left.getSize() / 2
	if left.isLeaf() {
		right.lowerBound = makeSeparator(getKey(left.items[half-1]), getKey(left.items[half]))
		left.items, right.node.items = slices.Clone(left.items[:half]), slices.Clone(left.items[half:])
	} else {
		right.lowerBound = left.children[half].lowerBound
		left.children, right.node.children = slices.Clone(left.children[:half]), slices.Clone(left.children[half:])
	}
	n.children = insertElement(n.children, index+1, right)
}

// mergeChildren replaces the children at index and index+1 with one node. The tree must own n.
func (n *node[T]) mergeChildren(index int) {
	left, right := n.children[index].node, n.children[index+1].node
	n.children[index].node = &node[T]{
		owner:    n.owner,
		items:    slices.Concat(left.items, right.items),
		children: slices.Concat(left.children, right.children),
	}
	n.children = deleteElement(n.children, index+1)
}

// makeSeparator returns the shortest key that is greater than left and at most right. Its name is a
// copy, so it does not retain the memory of a deleted item.
func makeSeparator(left, right Key) Key {
	if left.Rank != right.Rank {
		return Key{Rank: right.Rank}
	}
	prefixLength := 0
	for prefixLength < len(left.Name) && left.Name[prefixLength] == right.Name[prefixLength] {
		prefixLength++
	}
	return Key{right.Rank, strings.Clone(right.Name[:prefixLength+1])}
}

// insertElement is [slices.Insert], except that it grows a long slice by a few elements instead of
// doubling it.
func insertElement[E any](s []E, index int, element E) []E {
	if len(s) == cap(s) {
		s = append(slices.Grow([]E(nil), len(s)+min(len(s)+1, maxGrowth)), s...)
	}
	s = s[:len(s)+1]
	copy(s[index+1:], s[index:])
	s[index] = element
	return s
}

// deleteElement is [slices.Delete], except that it reallocates s if most of its capacity is unused.
func deleteElement[E any](s []E, index int) []E {
	var zero E
	copy(s[index:], s[index+1:])
	s[len(s)-1] = zero
	if s = s[:len(s)-1]; cap(s) > 2*len(s)+2*minNodeSize {
		return slices.Clone(s)
	}
	return s
}
