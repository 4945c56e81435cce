package wal

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/tenon/tenon/internal/storage/vfs"
)

// blockBytes is the alignment of the offset, size and buffer of every write to a segment.
const blockBytes = 4096

// A segmentWriter writes durably to one segment's file, with direct I/O if possible.
type segmentWriter struct {
	buffered  vfs.File // owned by the segment
	direct    vfs.File // nil if direct I/O is not supported
	fileBytes int64
}

func newSegmentWriter(fsys vfs.FS, file vfs.File, fileBytes int64) *segmentWriter {
	// After any error, fall back to buffered writes.
	direct, _ := fsys.Open(file.Name(), vfs.Direct)
	return &segmentWriter{file, direct, fileBytes}
}

func (w *segmentWriter) write(blocks []byte, offset int64) error {
	w.fileBytes = max(w.fileBytes, offset+int64(len(blocks)))
	if w.direct != nil {
		if _, err := w.direct.WriteAt(blocks, offset); !errors.Is(err, syscall.EINVAL) {
			return err
		}
		// The file system accepted O_DIRECT, but rejects the write or its alignment.
		w.close()
	}
	_, err := w.buffered.WriteAt(blocks, offset)
	if err == nil {
		err = w.buffered.Sync()
	}
	if err != nil {
		// A failed fsync can leave frames in the page cache that never reach the disk. Try to
		// prevent the next Open from trusting them.
		_ = w.buffered.Truncate(offset)
	}
	return err
}

// close closes w.direct, which has nothing to flush.
func (w *segmentWriter) close() {
	if w.direct != nil {
		_ = w.direct.Close()
		w.direct = nil
	}
}

// roundUpToBlock rounds bytes up to a multiple of blockBytes.
func roundUpToBlock(bytes int64) int64 { return roundUp(bytes, blockBytes) }

func roundUp(bytes, unit int64) int64 { return (bytes + unit - 1) / unit * unit }

// newAlignedBuffer returns a buffer that starts on a block boundary.
func newAlignedBuffer(bytes int64) []byte {
	buffer := make([]byte, bytes+blockBytes)
	skip := -uintptr(unsafe.Pointer(&buffer[0])) % blockBytes
	return buffer[skip:][:bytes]
}
