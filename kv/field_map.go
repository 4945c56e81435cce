package kv

import (
	"time"

	"github.com/tenon/tenon/internal/container/bplustree"
	"github.com/tenon/tenon/internal/container/compact"
)

// A fieldMap stores the fields of a hash in name order. The zero value is empty.
type fieldMap struct{ bplustree.Tree[storedField] }

// A storedField is a name with its value or, if it has a TTL, with an expiringField. So a field
// without a TTL has no memory for an expiry.
type storedField = compact.Pair[expiringField]

// An expiringField is immutable, because clones of a hash share it.
type expiringField struct {
	value   string
	expires time.Duration
}

// setContents returns stored with value and expires.
func setContents(stored storedField, value string, expires time.Duration) storedField {
	if expires != 0 {
		return stored.WithPointer(&expiringField{value, expires})
	}
	return stored.WithValue(value)
}

func getContents(stored storedField) (value string, expires time.Duration) {
	if expiring := stored.Pointer(); expiring != nil {
		return expiring.value, expiring.expires
	}
	return stored.Value(), 0
}

func unpackField(stored storedField) Field {
	value, expires := getContents(stored)
	return Field{stored.Key(), value, expires}
}

func getFieldKey(stored storedField) bplustree.Key { return bplustree.Key{Name: stored.Key()} }

// searchFields returns the index of the first of fields whose name is at or after name, and whether
// it is equal.
func searchFields(fields []storedField, name string) (index int, found bool) {
	low, high := 0, len(fields)
	for low < high {
		if middle := int(uint(low+high) / 2); fields[middle].Key() < name {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(fields) && fields[low].Key() == name
}

func (m *fieldMap) get(name string) (storedField, bool) {
	fields := m.FindLeaf(bplustree.Key{Name: name})
	if index, found := searchFields(fields, name); found {
		return fields[index], true
	}
	return storedField{}, false
}

// set stores a field, and returns the one that it replaced, if any. It then keeps the name of old,
// whose memory the hash's indexes share.
func (m *fieldMap) set(name, value string, expires time.Duration) (old storedField, replaced bool) {
	leaf := m.EditLeaf(bplustree.Key{Name: name})
	fields := leaf.Items()
	index, found := searchFields(fields, name)
	if found {
		old, fields[index] = fields[index], setContents(fields[index], value, expires)
	} else {
		leaf.Insert(index, setContents(compact.MakePair[expiringField](name), value, expires), getFieldKey)
	}
	return old, found
}

// remove removes a field, which must exist, and returns it.
func (m *fieldMap) remove(name string) storedField {
	leaf := m.EditLeaf(bplustree.Key{Name: name})
	index, _ := searchFields(leaf.Items(), name)
	old := leaf.Items()[index]
	leaf.Delete(index, getFieldKey)
	return old
}

// ascend yields, in order, the fields whose names are at or after from.
func (m *fieldMap) ascend(from string, yield func(Field) bool) {
	isFirstLeaf := true
	m.AscendLeaves(bplustree.Key{Name: from}, func(fields []storedField) bool {
		if isFirstLeaf && from != "" {
			start, _ := searchFields(fields, from)
			fields, isFirstLeaf = fields[start:], false
		}
		for _, stored := range fields {
			if !yield(unpackField(stored)) {
				return false
			}
		}
		return true
	})
}
