package table

import (
	"iter"
	"runtime"
	"slices"
)

// After returns, in key order, up to limit rows whose keys are greater than key. It builds the part
// of the ordered index that it needs, so the first complete listing scans the table about 17 times,
// regardless of its size, and later ones do not scan it.
func (t *Table[R, P]) After(key string, limit int) []*R {
	if t.len == 0 {
		return nil
	}
	if t.sorted.Load() == nil {
		t.sorted.CompareAndSwap(nil, new(keyIndex))
	}
	rows := make([]*R, 0, max(min(limit, t.Len()), 0))
	for len(rows) < limit {
		r := t.sorted.Load().getRangeAfter(key, limit, t.len, t.getKey)
		r.keys.Ascend(key, func(next string, _ struct{}) bool {
			if s, _ := t.Find(next); next != key {
				rows = append(rows, t.At(s))
			}
			return len(rows) < limit
		})
		if key = r.last; key == "" {
			break
		}
	}
	return rows
}

// Freeze returns a point-in-time view of the rows, in key order. Another goroutine may range over
// it while the table changes. The rows are sorted during that iteration.
func (t *Table[R, P]) Freeze() iter.Seq[*R] { return t.FreezeValues(func(*R) string { return "" }) }

// FreezeValues is Freeze with prefetching of the string that value returns, for a caller that reads
// it from each row.
func (t *Table[R, P]) FreezeValues(value func(*R) string) iter.Seq[*R] {
	for i := range t.pages {
		t.pages[i].frozen = true
	}
	frozen := &Table[R, P]{pages: slices.Clone(t.pages), len: t.len}
	return func(yield func(*R) bool) {
		for batch := range slices.Chunk(frozen.sortSlots(), batchRows) {
			frozen.prefetch(batch, value)
			for _, s := range batch {
				if !yield(frozen.At(s)) {
					return
				}
			}
		}
	}
}

// sortSlots returns every slot in key order. It drops the sort keys, which would
// take three times as much memory for as long as a snapshot is being written.
func (t *Table[R, P]) sortSlots() []Slot {
	entries := make([]sortEntry, t.len)
	for s := range t.len {
		entries[s].slot = s
	}
	slots := make([]Slot, t.len)
	for i, r := range sortEntries(entries, t.getKey) {
		slots[i] = r.slot
	}
	return slots
}

// prefetch loads the rows of batch into the CPU cache, and then their keys and values.
func (t *Table[R, P]) prefetch(batch []Slot, value func(*R) string) {
	for _, s := range batch {
		runtime.KeepAlive(*t.At(s))
	}
	texts := make([]string, 0, 2*batchRows)
	for _, s := range batch {
		texts = append(texts, t.getKey(s), value(t.At(s)))
	}
	for _, text := range texts {
		if text != "" {
			runtime.KeepAlive(text[0] + text[len(text)-1])
		}
	}
}
