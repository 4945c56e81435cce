package wal

import (
	"errors"
	"slices"
)

// DropBefore durably deletes the segments that lie wholly before index, so some
// earlier entries may remain. An index above the last empties the log.
func (l *Log) DropBefore(index uint64) error {
	return l.drop(func() (kept, dropped []segment) {
		i := l.searchSegments(index)
		return slices.Clone(l.segments[i:]), l.segments[:i]
	})
}

// DropFrom durably deletes the entry at index and all after it. An index at or
// below the first empties the log.
func (l *Log) DropFrom(index uint64) error {
	return l.drop(func() (kept, dropped []segment) {
		i := l.searchSegments(index)
		if i == len(l.segments) || index <= l.segments[i].firstIndex {
			return slices.Clone(l.segments[:i]), l.segments[i:]
		}
		kept = slices.Clone(l.segments[:i+1])
		truncated := &kept[i]
		truncated.frames, truncated.sealed = truncated.frames[:index-truncated.firstIndex], true
		return kept, l.segments[i+1:]
	})
}

// drop commits the segments that split keeps, and then removes the other segments' files without
// blocking appends. A file that it fails to remove is no longer part of the log, and the next Open
// retries the removal.
func (l *Log) drop(split func() (kept, dropped []segment)) error {
	dropped, err := l.detachSegments(split)
	if err != nil {
		return err
	}
	defer l.removals.Done()
	for _, s := range dropped {
		err = errors.Join(err, s.file.Close(), l.fsys.Remove(s.file.Name()))
	}
	return err
}

// detachSegments is the part of drop that holds writeLock. If it succeeds, the caller must call
// l.removals.Done.
func (l *Log) detachSegments(split func() (kept, dropped []segment)) ([]segment, error) {
	l.lockWrites()
	defer l.unlockWrites()
	if l.writeErr != nil {
		return nil, l.writeErr
	}
	kept, dropped := split()
	if !slices.EqualFunc(kept, l.segments, func(a, b segment) bool { return a.toRecord() == b.toRecord() }) {
		if err := l.commitSegments(kept); err != nil {
			return nil, err
		}
	}
	l.removals.Add(1)
	return dropped, nil
}
