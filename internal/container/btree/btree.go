// Package btree wraps B-trees in interfaces to reduce compile time. The compiler instantiates every
// method of a generic type in each package that can reach the type through fields, which for these
// types took over a second per package. The cost is that a closure passed to Scan or Ascend escapes
// to the heap.
//
// Reads may run concurrently with each other, but not with a write.
package btree

import (
	"cmp"

	"github.com/tidwall/btree"
)

// A Map is an ordered map. See [btree.Map].
type Map[K cmp.Ordered, V any] interface {
	Get(K) (V, bool)
	GetAt(int) (K, V, bool)
	Min() (K, V, bool)
	Len() int
	Ascend(K, func(K, V) bool)
	Set(K, V) (V, bool)
	Load(K, V) (V, bool)
	Delete(K) (V, bool)
	// Clone returns a copy-on-write copy. It counts as a write to the original.
	Clone() Map[K, V]
	// TransientClone is a Clone that only reads the original. The copy is valid until the original
	// changes.
	TransientClone() Map[K, V]
}

type treeMap[K cmp.Ordered, V any] struct{ *btree.Map[K, V] }

// NewMap returns an empty map. A degree of 0 is the default.
func NewMap[K cmp.Ordered, V any](degree int) Map[K, V] {
	return treeMap[K, V]{btree.NewMap[K, V](degree)}
}

func (m treeMap[K, V]) Clone() Map[K, V]          { return treeMap[K, V]{m.Copy()} }
func (m treeMap[K, V]) TransientClone() Map[K, V] { return treeMap[K, V]{new(*m.Map).Copy()} }

// A Set is an ordered set with a custom comparison. See [btree.BTreeG] and [Map].
type Set[T any] interface {
	Min() (T, bool)
	Max() (T, bool)
	Len() int
	Scan(func(T) bool)
	Ascend(T, func(T) bool)
	Set(T) (T, bool)
	Delete(T) (T, bool)
	Clone() Set[T]
	TransientClone() Set[T]
}

type treeSet[T any] struct{ *btree.BTreeG[T] }

// NewSet returns an empty set. A degree of 0 is the default.
func NewSet[T any](degree int, less func(a, b T) bool) Set[T] {
	return treeSet[T]{btree.NewBTreeGOptions(less, btree.Options{Degree: degree, NoLocks: true})}
}

func (s treeSet[T]) Clone() Set[T]          { return treeSet[T]{s.Copy()} }
func (s treeSet[T]) TransientClone() Set[T] { return treeSet[T]{new(*s.BTreeG).Copy()} }
