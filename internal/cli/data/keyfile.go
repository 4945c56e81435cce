package data

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenon/tenon/internal/cli/console"
)

// Limits on how much of a key file is buffered in memory.
const (
	maxLineBytes  = 1 << 20
	maxBatchKeys  = 32_768
	maxBatchBytes = 8 << 20
)

// A keyFile is a text file with one key per line.
type keyFile struct {
	File      string       `arg:"" default:"-" help:"The keys. Line endings, a byte-order mark and empty lines are ignored. Default: standard input."`
	Exact     bool         `xor:"column,separator" help:"Use each line verbatim, including surrounding white space, even in a .csv file."`
	Column    uint         `xor:"column" positive:"" placeholder:"N" help:"Read CSV, and take the keys from this column, counting from 1. A .csv or .tsv file with one column needs no flag."`
	Separator separator    `xor:"separator" placeholder:"CHAR" help:"Read CSV with this character, or tab, between the columns. Default: a comma, or a tab in a .tsv file."`
	Encoding  textEncoding `placeholder:"NAME" help:"The file's encoding, such as windows-1252 or gbk, or binary to keep its bytes. Default: UTF-8, or the encoding of its byte-order mark."`
}

// A textEncoding is converted to UTF-8 when read. The zero value is UTF-8.
type textEncoding struct {
	encoding encoding.Encoding
	binary   bool // keys need not be UTF-8
}

func (e *textEncoding) UnmarshalText(name []byte) (err error) {
	if e.binary = strings.EqualFold(string(name), "binary"); !e.binary {
		if e.encoding, err = htmlindex.Get(string(name)); err != nil {
			return fmt.Errorf("%q is not an encoding, such as windows-1252, utf-16le, gbk or binary", name)
		}
	}
	return nil
}

func (e textEncoding) newReader(reader io.Reader) io.Reader {
	return transform.NewReader(reader, unicode.BOMOverride(cmp.Or(e.encoding, encoding.Nop).NewDecoder()))
}

// streamKeys passes the keys of in to handleBatch in batches, and reports progress.
func (f keyFile) streamKeys(in *console.Input, task string, handleBatch func([]string, *console.Progress) error) error {
	progress := console.NewProgress(task, in.Size)
	defer progress.Clear()
	return f.readKeys(in, func(keys []string) error {
		defer progress.Set(in.BytesRead)
		return handleBatch(keys, progress)
	})
}

func (f keyFile) readKeys(reader io.Reader, handleBatch func(keys []string) error) error {
	lines := bufio.NewScanner(f.Encoding.newReader(reader))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(splitLines)

	columns := f.newColumnReader()
	var batch []string
	var size, count int
	for lines.Scan() && lines.Err() == nil { // a read error may have truncated the line
		key, err := f.extractKey(lines.Text(), columns)
		if err != nil {
			return fmt.Errorf("key %d %w", count+1, err)
		}
		if key == "" {
			continue
		}
		count++
		batch, size = append(batch, key), size+len(lines.Bytes())
		if len(batch) == maxBatchKeys || size >= maxBatchBytes {
			if err := handleBatch(batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("key %d is longer than 1 MiB; give one key per line", count+1)
	case err != nil:
		return err
	}
	if err := columns.checkRecordClosed(); err != nil {
		return fmt.Errorf("key %d %w", count+1, err)
	}
	if len(batch) == 0 {
		return nil
	}
	return handleBatch(batch)
}

// extractKey returns the key on a line, or "" if it has none. columns is nil unless
// the file is CSV.
func (f keyFile) extractKey(line string, columns *columnReader) (key string, err error) {
	if strings.ContainsRune(line, 0) {
		return "", errors.New("has a NUL byte, so the input is not plain text; save it as UTF-8, with one key per line, or give --encoding")
	}
	key = strings.TrimPrefix(line, "\ufeff") // concatenated files have a byte-order mark each
	if columns != nil && strings.TrimSpace(key) != "" {
		if key, err = columns.readLine(key); err != nil {
			return "", err
		}
	}
	// This detects both invalid UTF-8 and the U+FFFD that a decoder substitutes for invalid input.
	if !f.Encoding.binary && strings.ContainsRune(key, utf8.RuneError) {
		return "", fmt.Errorf("is not valid text in the file's encoding, UTF-8 by default: %.60q; give --encoding, such as windows-1252, or binary to keep the bytes", key)
	}
	if f.Exact {
		return key, nil
	}
	return strings.TrimSpace(key), nil
}

// splitLines ends a line at CR or LF, so CRLF only adds an empty line.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}
