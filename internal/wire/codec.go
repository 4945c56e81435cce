// Package wire is the binary encoding of log entries, snapshots and network
// messages. A type lists its fields once, in a function that takes a [Codec],
// and that one list encodes, decodes and measures it.
//
// Integers are varints. Strings and lists start with their length. There are
// no tags, so the order of a field list is part of the stored format.
package wire

import (
	"errors"
	"fmt"
)

// ErrMalformed reports input that is not a valid encoding.
var ErrMalformed = errors.New("malformed data")

type mode uint8

const (
	writing mode = iota
	// tentativeWriting is writing that changes to measuring at the first large string that does not
	// fit in the buffer.
	tentativeWriting
	decoding
	measuring
)

// A Codec is the state of one pass over a field list, and must not be retained after it. After a
// decoding error, later fields are left empty.
type Codec struct {
	mode   mode
	buf    []byte // the output so far, or the whole input
	offset int    // read offset in buf
	size   int    // measured bytes of strings; integers are written to buf
	err    error
}

// Decoding reports whether this pass fills the fields.
func (c *Codec) Decoding() bool { return c.mode == decoding }

// Unread returns the number of input bytes that remain.
func (c *Codec) Unread() int { return len(c.buf) - c.offset }

// Err returns the first decoding error.
func (c *Codec) Err() error { return c.err }

// Fail ends a decoding pass with an error, unless it has already failed.
func (c *Codec) Fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("%w: %w", ErrMalformed, fmt.Errorf(format, args...))
	}
	c.buf, c.offset = nil, 0
}
