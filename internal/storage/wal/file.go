package wal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"path/filepath"

	"github.com/tenon/tenon/internal/storage/vfs"
)

const (
	magic         = "TNWL"
	formatVersion = 1
	prefixBytes   = int64(len(magic) + 4)

	// TempSuffix is the suffix of a file that is being written. A crash may leave one.
	TempSuffix = ".tmp"

	// syncIntervalBytes keeps each fsync of a large file short, so that it neither delays the log's
	// fsyncs nor looks like a hung disk.
	syncIntervalBytes = 4 << 20
)

// A FileWriter atomically replaces a file with data, a format version and a checksum. A crash
// leaves either the old content or the new. It is not safe for concurrent use.
type FileWriter struct {
	fsys     vfs.FS
	path     string
	temp     *syncingWriter
	out      *bufio.Writer // its first error is sticky
	checksum hash.Hash32
}

// CreateFile returns a writer for path. The caller must call Commit or Abort. Only one writer can
// be open for a path.
func CreateFile(fsys vfs.FS, path string) (*FileWriter, error) {
	file, err := fsys.Open(path+TempSuffix, vfs.Replace)
	if err != nil {
		return nil, err
	}
	temp := &syncingWriter{File: file}
	w := &FileWriter{fsys, path, temp, bufio.NewWriter(temp), crc32.New(getCRCTable())}
	_, _ = w.Write(binary.LittleEndian.AppendUint32([]byte(magic), formatVersion))
	return w, nil
}

// Write adds data. After an error, Commit fails too.
func (w *FileWriter) Write(p []byte) (int, error) {
	w.checksum.Write(p)
	return w.out.Write(p)
}

// Commit fsyncs the temporary file, renames it to its final path, and fsyncs the directory.
func (w *FileWriter) Commit() error {
	_ = binary.Write(w.out, binary.LittleEndian, w.checksum.Sum32())
	err := w.out.Flush()
	if err == nil {
		err = w.temp.Sync()
	}
	if err != nil {
		return errors.Join(err, w.Abort())
	}
	if err := w.temp.Close(); err != nil {
		return err
	}
	if err := w.fsys.Rename(w.temp.Name(), w.path); err != nil {
		return err
	}
	return w.fsys.SyncDir(filepath.Dir(w.path))
}

// Abort removes the temporary file, and keeps the old content.
func (w *FileWriter) Abort() error {
	return errors.Join(w.temp.Close(), w.fsys.Remove(w.temp.Name()))
}

type syncingWriter struct {
	vfs.File
	size, synced int64
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.WriteAt(p, w.size)
	if w.size += int64(n); err == nil && w.size-w.synced >= syncIntervalBytes {
		w.synced, err = w.size, w.Sync()
	}
	return n, err
}

// WriteFile atomically replaces the file at path with data, using a [FileWriter].
func WriteFile(fsys vfs.FS, path string, data []byte) error {
	w, err := CreateFile(fsys, path)
	if err != nil {
		return err
	}
	_, _ = w.Write(data)
	return w.Commit()
}

// A FileReader reads the data that a [FileWriter] stored. It is not safe for
// concurrent use.
type FileReader struct {
	*io.SectionReader
	io.Closer
}

// OpenFile verifies a whole file before it returns. The error matches
// [io/fs.ErrNotExist], [ErrCorrupt] or [ErrNewerFormat] when one of them is the cause.
func OpenFile(fsys vfs.FS, path string) (*FileReader, error) {
	file, err := fsys.Open(path, vfs.ReadOnly)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err == nil {
		err = verifyFile(path, file, size)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &FileReader{io.NewSectionReader(file, prefixBytes, size-prefixBytes-crc32.Size), file}, nil
}

// ReadFile returns all the data of [OpenFile].
func ReadFile(fsys vfs.FS, path string) ([]byte, error) {
	r, err := OpenFile(fsys, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func verifyFile(path string, file io.ReaderAt, size int64) error {
	end := size - crc32.Size
	if end < prefixBytes {
		return newCorruptionError(path, "the file is truncated at offset %d", size)
	}
	var prefix [prefixBytes]byte
	var stored [crc32.Size]byte
	sum := crc32.New(getCRCTable())
	_, prefixErr := file.ReadAt(prefix[:], 0)
	_, sumErr := io.CopyN(sum, io.NewSectionReader(file, 0, end), end)
	_, storedErr := file.ReadAt(stored[:], end)
	if err := errors.Join(prefixErr, sumErr, storedErr); err != nil {
		return err
	}
	switch version := binary.LittleEndian.Uint32(prefix[len(magic):]); {
	case string(prefix[:len(magic)]) != magic:
		return newCorruptionError(path, "no file header at offset 0")
	case sum.Sum32() != binary.LittleEndian.Uint32(stored[:]):
		return newCorruptionError(path, "the checksum at offset %d does not match", end)
	case version > formatVersion:
		return fmt.Errorf("%w: %s has format version %d, and this build reads up to version %d",
			ErrNewerFormat, path, version, formatVersion)
	}
	return nil
}

// getCRCTable is cheap, as MakeTable builds this table only once.
func getCRCTable() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

func computeChecksum(data []byte) uint32 { return crc32.Checksum(data, getCRCTable()) }
