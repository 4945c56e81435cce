package machine

import (
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/container/table"
)

// memberBytes is the accounted overhead of a member, excluding its name and contents.
const memberBytes = 512

// A member is a queue, a limiter or a cache.
type member interface {
	Len() int
	Bytes() int64
	Next() time.Duration
}

// A collection holds members of one type by name. A member exists only while it is not empty.
type collection[T member] struct {
	members  memberTable[T]
	bytes    int64
	editSlot table.Slot // the edited member's slot; after endEdit, only a hint for beginEdit

	create func() T
	// sweep, if set, frees a bounded number of a member's expired items. It must affect nothing
	// outside the member, because the sweep order is unspecified.
	sweep func(T, time.Duration, int)
	// rank, if set, gives each member its rank in members; see [table.Table.SetRank].
	rank        func(T) uint64
	emptyMember T   // returned by get for every member that does not exist
	freeList    []T // at most one emptied member, so that reusing an idle name does not allocate
}

// A memberTable is a table of members. Its last row may be vacant: that member is empty and is not
// counted, but its name can be reused immediately without an insert.
type memberTable[T any] struct {
	table.Table[memberRow[T], *memberRow[T]]
	hasVacantRow bool
	deleteCount  uint64 // each delete may move a member to another slot
}

// Len returns the number of members. They occupy slots 0 to Len()-1.
func (t *memberTable[T]) Len() int {
	if t.hasVacantRow {
		return t.Table.Len() - 1
	}
	return t.Table.Len()
}

func (t *memberTable[T]) getLastSlot() table.Slot { return table.Slot(t.Table.Len() - 1) }

// hasNameAt reports whether slot s, which may be stale, holds the member called name.
func (t *memberTable[T]) hasNameAt(s table.Slot, name string) bool {
	return s <= t.getLastSlot() && t.At(s).name == name
}

// A MemberRef names a member of one machine's collection, and caches its slot. Readers may share
// it: all concurrent holders of the read lock resolve the same slot.
type MemberRef struct {
	Name       string
	slot       atomic.Int32
	validUntil atomic.Uint64 // the deleteCount at which slot becomes stale
}

func (t *memberTable[T]) isCurrent(ref *MemberRef) bool { return t.deleteCount < ref.validUntil.Load() }

// refreshRef updates ref's cached slot, and reports whether its member exists.
func (t *memberTable[T]) refreshRef(ref *MemberRef) bool {
	slot, ok := t.Find(ref.Name)
	if ok {
		ref.slot.Store(slot)
		ref.validUntil.Store(t.deleteCount + 1)
	}
	return ok
}

type memberRow[T any] struct {
	name   string
	member T
	// Cached at the last edit, because calling the member's methods is an indirect call.
	bytes int64
	next  time.Duration
	rank  uint64
}

func (n *memberRow[T]) Key() string         { return n.name }
func (n *memberRow[T]) Clone() memberRow[T] { return *n }

func newCollection[T member](create func() T, sweep func(T, time.Duration, int)) collection[T] {
	return collection[T]{create: create, sweep: sweep, emptyMember: create()}
}

// get returns a member for reading only.
func (c *collection[T]) get(name string) T {
	if s, ok := c.members.Find(name); ok {
		return c.members.At(s).member
	}
	return c.emptyMember
}

// beginEdit returns a member for modification. The caller must then call endEdit. Only one member
// of a collection may be edited at a time.
func (c *collection[T]) beginEdit(name string) T {
	found := c.members.hasNameAt(c.editSlot, name)
	if !found {
		if c.editSlot, found = c.members.Find(name); !found {
			c.editSlot = c.insert(name)
		}
	}
	if !found || c.members.hasVacantRow && c.editSlot == c.members.getLastSlot() {
		c.members.hasVacantRow = false
		c.bytes += int64(memberBytes + len(name))
	}
	return c.members.At(c.editSlot).member
}

// endEdit updates the accounting of the edited member, and reports whether its next deadline has
// changed.
func (c *collection[T]) endEdit() (moved bool) {
	n := c.members.At(c.editSlot) // a memberTable is never snapshotted, so its rows are writable
	bytes, next := n.member.Bytes(), n.member.Next()
	c.bytes += bytes - n.bytes
	moved = next != n.next
	n.bytes, n.next = bytes, next
	if c.rank != nil {
		if rank := c.rank(n.member); rank != n.rank {
			n.rank = rank
			c.members.SetRank(c.editSlot, rank)
		}
	}
	switch {
	case n.member.Len() == 0:
		c.bytes -= int64(memberBytes + len(n.name))
		c.removeEmpty(c.editSlot)
	case moved && c.sweep != nil:
		c.members.Schedule(c.editSlot, next, 0)
	}
	return moved
}

func (c *collection[T]) insert(name string) table.Slot {
	if c.deleteVacantRow(); len(c.freeList) == 0 {
		c.freeList = append(c.freeList, c.create())
	}
	member := c.freeList[0]
	c.freeList = c.freeList[:0]
	return c.members.Insert(memberRow[T]{name: name, member: member, bytes: member.Bytes(), next: member.Next()})
}

// removeEmpty removes the empty member in slot s.
func (c *collection[T]) removeEmpty(s table.Slot) {
	if c.deleteVacantRow(); s != c.members.getLastSlot() {
		c.deleteRow(s)
		return
	}
	c.members.Schedule(s, Never, 0)
	c.members.hasVacantRow = true
}

func (c *collection[T]) deleteVacantRow() {
	if c.members.hasVacantRow {
		c.members.hasVacantRow = false
		c.deleteRow(c.members.getLastSlot())
	}
}

func (c *collection[T]) deleteRow(s table.Slot) {
	c.freeList = append(c.freeList[:0], c.members.At(s).member)
	c.members.Delete(s)
	c.members.deleteCount++
}

func (c *collection[T]) edit(name string, change func(T)) (moved bool) {
	change(c.beginEdit(name))
	return c.endEdit()
}

func (c *collection[T]) sweepDue(now time.Duration) {
	var due []string
	c.members.EachDue(now, func(s table.Slot) { due = append(due, c.members.At(s).name) })
	for _, name := range due {
		c.edit(name, func(member T) { c.sweep(member, now, sweepLimit) })
	}
}

// snapshotMembers returns a snapshot of each member, by name.
func snapshotMembers[T member, S any](c *collection[T], snapshot func(T) S) map[string]S {
	snapshots := make(map[string]S, c.members.Len())
	for s := range table.Slot(c.members.Len()) {
		n := c.members.At(s)
		snapshots[n.name] = snapshot(n.member)
	}
	return snapshots
}
