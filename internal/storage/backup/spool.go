package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/internal/notify"
	"github.com/tenon/tenon/internal/storage/vfs"
)

// Spool calls produce, and copies what that writes to destination. The writes wait
// for destination until spill is closed. From then on they go through a temporary
// file at path, which is removed before Spool returns.
func Spool(destination io.Writer, fsys vfs.FS, path string, spill <-chan struct{}, produce func(io.Writer) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	s := &spool{ctx: ctx, fsys: fsys, path: path, spill: spill, chunks: make(chan []byte), fileGrew: notify.New()}
	group.Go(func() error { return s.copyTo(destination) })
	group.Go(func() error {
		defer close(s.chunks)
		return produce(s)
	})
	err := group.Wait()
	if s.file != nil {
		err = errors.Join(err, s.file.Close(), fsys.Remove(path))
	}
	return err
}

// A spool connects one goroutine that calls Write with one that calls copyTo.
type spool struct {
	ctx   context.Context // ends when either has failed
	fsys  vfs.FS
	path  string
	spill <-chan struct{}

	chunks    chan []byte // unbuffered, so every chunk is received before the file exists
	file      vfs.File    // set before fileBytes rises above 0
	fileBytes atomic.Int64
	fileGrew  notify.Signal
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.file == nil {
		select {
		case s.chunks <- bytes.Clone(p):
			return len(p), nil
		case <-s.ctx.Done():
		case <-s.spill:
			file, err := s.fsys.Open(s.path, vfs.Replace)
			if err != nil {
				return 0, fmt.Errorf("cannot create the backup's spool file: %w", err)
			}
			s.file = file
		}
	}
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	offset := s.fileBytes.Load()
	n, err = s.file.WriteAt(p, offset)
	// A large amount of dirty data would delay the fsyncs of the log.
	if err == nil && offset/syncIntervalBytes != (offset+int64(n))/syncIntervalBytes {
		err = s.file.Sync()
	}
	s.fileBytes.Add(int64(n))
	s.fileGrew.Notify()
	return n, err
}

const syncIntervalBytes = 4 << 20

func (s *spool) copyTo(destination io.Writer) error {
	buffer := make([]byte, chunkSize)
	for offset, isOpen := int64(0), true; isOpen && s.ctx.Err() == nil; {
		var chunk []byte
		select {
		case chunk, isOpen = <-s.chunks:
		case <-s.fileGrew:
		}
		if len(chunk) > 0 {
			if _, err := destination.Write(chunk); err != nil {
				return err
			}
		}
		if size := s.fileBytes.Load(); size > offset {
			if _, err := io.CopyBuffer(destination, io.NewSectionReader(s.file, offset, size-offset), buffer); err != nil {
				return err
			}
			offset = size
		}
	}
	return nil
}
