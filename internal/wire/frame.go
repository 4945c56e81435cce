package wire

import (
	"encoding/binary"
	"fmt"
	"io"
)

const frameHeaderBytes = 4

// AppendFrame appends one frame to buf: a four-byte length and then the encoding of fields.
func AppendFrame(buf []byte, fields func(*Codec)) []byte {
	start := len(buf)
	buf = Append(append(buf, make([]byte, frameHeaderBytes)...), fields)
	binary.LittleEndian.PutUint32(buf[start:], uint32(len(buf)-start-frameHeaderBytes))
	return buf
}

// ReadFrame reads exactly one frame of at most limit bytes from r, and decodes it into fields. The
// caller owns the decoded byte slices.
func ReadFrame(r io.Reader, limit int, fields func(*Codec)) error {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	n := binary.LittleEndian.Uint32(header[:])
	if int64(n) > int64(limit) {
		return fmt.Errorf("%w: frame of %d bytes, over the limit of %d", ErrMalformed, n, limit)
	}
	body := make([]byte, n)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return Decode(body, fields)
}
