package readlease

import (
	"iter"
	"slices"

	"github.com/tenon/tenon/internal/machine"
)

// A scopeIndex is a multimap from scopes to values that finds those of overlapping scopes. The zero
// value is empty.
type scopeIndex[V comparable] struct {
	byScope map[machine.Scope][]V
	items   map[machine.Scope]map[string]struct{} // the nonempty items in byScope, by parent
}

func (x *scopeIndex[V]) add(scope machine.Scope, value V) {
	if x.byScope == nil {
		x.byScope, x.items = map[machine.Scope][]V{}, map[machine.Scope]map[string]struct{}{}
	}
	if x.byScope[scope] = append(x.byScope[scope], value); scope.Item == "" {
		return
	}
	parent := scope.GetParent()
	if x.items[parent] == nil {
		x.items[parent] = map[string]struct{}{}
	}
	x.items[parent][scope.Item] = struct{}{}
}

func (x *scopeIndex[V]) remove(scope machine.Scope, value V) {
	if rest := slices.DeleteFunc(x.byScope[scope], func(v V) bool { return v == value }); len(rest) > 0 {
		x.byScope[scope] = rest
		return
	}
	delete(x.byScope, scope)
	parent := scope.GetParent()
	if delete(x.items[parent], scope.Item); len(x.items[parent]) == 0 {
		delete(x.items, parent)
	}
	if len(x.byScope) == 0 {
		*x = scopeIndex[V]{} // a map keeps its capacity
	}
}

// findOverlapping yields the values of the scopes that overlap scope. The index must not change
// during the iteration.
func (x *scopeIndex[V]) findOverlapping(scope machine.Scope) iter.Seq[V] {
	return func(yield func(V) bool) {
		yieldExact := func(exact machine.Scope) bool {
			return !slices.ContainsFunc(x.byScope[exact], func(v V) bool { return !yield(v) })
		}
		switch {
		case scope.Name == "":
			for other := range x.byScope {
				if other.Kind == scope.Kind && !yieldExact(other) {
					return
				}
			}
		case !yieldExact(machine.Scope{Kind: scope.Kind}) || !yieldExact(scope):
		case scope.Item != "":
			yieldExact(scope.GetParent())
		default:
			for item := range x.items[scope] {
				if !yieldExact(machine.Scope{Kind: scope.Kind, DB: scope.DB, Name: scope.Name, Item: item}) {
					return
				}
			}
		}
	}
}

func (x *scopeIndex[V]) hasOverlap(scope machine.Scope) bool {
	for range x.findOverlapping(scope) {
		return true
	}
	return false
}
