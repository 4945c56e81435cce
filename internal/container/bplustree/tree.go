// Package bplustree is a copy-on-write B+ tree that takes little memory beyond its items.
//
// The tree finds the leaf for a key, and the caller searches and edits that leaf's items. So an item
// need not contain its key, and the search makes no indirect calls. A leaf's capacity tracks its
// length, so about a tenth of it is unused, against over a third in package btree.
package bplustree

import "slices"

// A Key orders items by Rank and then by Name.
type Key struct {
	Rank uint32
	Name string
}

// Less reports whether k precedes other.
func (k Key) Less(other Key) bool {
	return k.Rank < other.Rank || k.Rank == other.Rank && k.Name < other.Name
}

// A Tree holds items with distinct keys, in key order. The zero value is empty. Reads may run
// concurrently with each other, but not with a write.
type Tree[T any] struct {
	root      *node[T]
	owner     *ownerToken // nil if every node may be shared with a clone
	itemCount int
}

// An ownerToken identifies the only tree that may modify a node in place. Its size is not zero, so
// each has its own address.
type ownerToken byte

// Len returns the number of items.
func (t *Tree[T]) Len() int { return t.itemCount }

// Clone returns a copy-on-write copy in constant time. It counts as a write to t, except that it
// may run concurrently with FindLeaf and AscendLeaves.
func (t *Tree[T]) Clone() Tree[T] {
	t.owner = nil
	return t.TransientClone()
}

// TransientClone is a Clone that only reads t. The copy is valid until t changes.
func (t *Tree[T]) TransientClone() Tree[T] { return Tree[T]{root: t.root, itemCount: t.itemCount} }

// FindLeaf returns, for reading, the items of the only leaf that can contain key.
func (t *Tree[T]) FindLeaf(key Key) []T {
	n := t.root
	if n == nil {
		return nil
	}
	for !n.isLeaf() {
		n = n.children[n.findChild(key)].node
	}
	return n.items
}

// AscendLeaves calls yield with the items of each leaf in order, until it returns false. It starts
// at the leaf of from, which may begin with items that precede from.
func (t *Tree[T]) AscendLeaves(from Key, yield func(items []T) bool) {
	if t.root != nil {
		t.root.ascendLeaves(from, yield)
	}
}

// A Leaf is a leaf that no clone shares. It is valid until the next Insert, Delete or Clone.
type Leaf[T any] struct {
	tree *Tree[T]
	node *node[T]
}

// EditLeaf returns, for writing, the only leaf that can contain key.
func (t *Tree[T]) EditLeaf(key Key) Leaf[T] {
	if t.owner == nil {
		t.owner = new(ownerToken)
	}
	if t.root == nil {
		t.root = &node[T]{owner: t.owner}
	}
	for link := &t.root; ; {
		n := *link
		if n.owner != t.owner {
			n = &node[T]{owner: t.owner, items: slices.Clone(n.items), children: slices.Clone(n.children)}
			*link = n
		}
		if n.isLeaf() {
			return Leaf[T]{t, n}
		}
		link = &n.children[n.findChild(key)].node
	}
}

// Items returns the leaf's items. The caller may replace an item with one that has the same key.
func (l Leaf[T]) Items() []T { return l.node.items }

// Insert inserts item at index. Its key must be the one passed to EditLeaf. getKey returns the key
// of any item.
func (l Leaf[T]) Insert(index int, item T, getKey func(T) Key) {
	l.node.items = insertElement(l.node.items, index, item)
	if l.tree.itemCount++; len(l.node.items) > maxNodeSize {
		l.tree.rebalance(getKey(item), getKey)
	}
}

// Delete deletes the item at index. getKey returns the key of any item, including that one.
func (l Leaf[T]) Delete(index int, getKey func(T) Key) {
	item := l.node.items[index]
	l.node.items = deleteElement(l.node.items, index)
	if l.tree.itemCount--; len(l.node.items) < minNodeSize && l.node != l.tree.root {
		l.tree.rebalance(getKey(item), getKey)
	}
}

// rebalance splits or merges the nodes on the path to key whose size is out of range. t must own
// that path.
func (t *Tree[T]) rebalance(key Key, getKey func(T) Key) {
	t.root.rebalanceChildren(key, getKey)
	if t.root.getSize() > maxNodeSize {
		t.root = &node[T]{owner: t.owner, children: []child[T]{{node: t.root}}}
		t.root.splitChild(0, getKey)
	} else if len(t.root.children) == 1 {
		t.root = t.root.children[0].node
	}
}
