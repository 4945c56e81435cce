package console

import (
	"context"
	"fmt"
	"io"
	"os"
)

// Stdin is the path argument that selects standard input.
const Stdin = "-"

// An Input is a file or standard input. A blocked Read returns when the context passed to [Open] is
// cancelled. It is not safe for concurrent use.
type Input struct {
	Size      int64 // 0 unless it is a regular file
	BytesRead int64 // the total returned by Read

	pipe *io.PipeReader
}

// Open opens the file at path, or standard input if path is [Stdin]. The caller must close the
// Input.
func Open(ctx context.Context, path string) (*Input, error) {
	file := os.Stdin
	if path != Stdin {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("cannot read the file; check its path: %w", err)
		}
	}
	reader, writer := io.Pipe()
	in := &Input{pipe: reader}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		in.Size = info.Size()
	}
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		defer file.Close()
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	return in, nil
}

func (in *Input) Read(p []byte) (int, error) {
	n, err := in.pipe.Read(p)
	in.BytesRead += int64(n)
	return n, err
}

// Close implements [io.Closer].
func (in *Input) Close() error { return in.pipe.Close() }
