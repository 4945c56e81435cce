package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// Open opens the log in dir, creating both if necessary. It verifies every entry and discards a
// torn last append. If verification fails, it returns [ErrCorrupt] or [ErrNewerFormat] and modifies
// nothing. A segment accepts appends until it has segmentBytes.
//
// The caller must prevent concurrent opens of dir. Other files may share dir, unless they are named
// "manifest", "manifest.tmp" or "*.wal".
func Open(fsys vfs.FS, dir string, segmentBytes int64) (*Log, error) {
	if err := vfs.MakeDir(fsys, dir); err != nil {
		return nil, err
	}
	l := &Log{dir: dir, fsys: fsys, segmentBytes: segmentBytes, writeLock: make(chan struct{}, 1)}
	if err := l.loadSegments(); err != nil {
		return nil, errors.Join(err, l.closeFiles())
	}
	return l, nil
}

func (l *Log) loadSegments() error {
	names, err := listSegmentNames(l.fsys, l.dir)
	if err != nil {
		return err
	}
	records, err := readManifest(l.fsys, l.joinPath(manifestName), len(names) > 0)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	for _, r := range records {
		if err := l.loadSegment(r, &content); err != nil {
			return err
		}
	}
	// From here on, whatever was recovered counts as acknowledged.
	if err := l.commitSegments(l.segments); err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(l.segments, func(s segment) bool { return s.file.Name() == l.joinPath(name) }) {
			if err := l.fsys.Remove(l.joinPath(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadSegment adds the segment that r describes, unless it is empty. It uses
// content as scratch space.
func (l *Log) loadSegment(r manifestRecord, content *bytes.Buffer) error {
	file, err := l.fsys.Open(l.joinPath(r.fileName()), vfs.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		return newCorruptionError(l.joinPath(r.fileName()), "the segment is missing")
	}
	if err != nil {
		return err
	}
	s, err := recoverSegment(file, r, content)
	if err != nil || len(s.frames) == 0 {
		return errors.Join(err, file.Close())
	}
	l.segments = append(l.segments, s)
	if !s.sealed {
		l.writer = newSegmentWriter(l.fsys, file, int64(content.Len()))
	}
	return nil
}

func recoverSegment(file vfs.File, r manifestRecord, content *bytes.Buffer) (segment, error) {
	content.Reset()
	if _, err := content.ReadFrom(io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
		return segment{}, err
	}
	s, err := scanSegment(file.Name(), content.Bytes(), r)
	if err != nil {
		return segment{}, err
	}
	s.file = file
	if uint64(len(s.frames)) > r.Count {
		// The previous process may have crashed between a write and its fsync.
		err = file.Sync()
	}
	return s, err
}

// readManifest returns no records for a new log: one with neither a manifest
// nor segments.
func readManifest(fsys vfs.FS, path string, hasSegments bool) ([]manifestRecord, error) {
	data, err := ReadFile(fsys, path)
	switch {
	case err == nil:
		return decodeManifest(path, data)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case hasSegments:
		return nil, newCorruptionError(path, "the manifest is missing, but there are segments")
	}
	return nil, nil
}

func listSegmentNames(fsys vfs.FS, dir string) ([]string, error) {
	names, err := fsys.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, segmentSuffix) }), err
}

func (l *Log) joinPath(name string) string { return filepath.Join(l.dir, name) }
