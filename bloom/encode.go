package bloom

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
)

// A filter is encoded in little-endian order as
//
//	filter = magic:4 version:1 layers:1 planLength:2 plan layer... checksum:4
//	layer  = count:8 page...
//	page   = pageEmpty:1 | pagePresent:1 word:8...
//
// The plan gives the number and the lengths of the pages. The checksum is the
// IEEE CRC-32 of all that precedes it. The version also covers the way that a
// Hash selects its bits.
const (
	magic         = "TNBF"
	filterVersion = 1
	headerBytes   = 8

	pageEmpty   = 0
	pagePresent = 1
)

// WriteTo writes a portable, checksummed encoding of f to w, about a page at a
// time. Pages with no bit set take one byte. Equal filters give equal bytes.
func (f *Filter) WriteTo(w io.Writer) (int64, error) {
	plan, err := f.plan.MarshalBinary()
	if err != nil {
		return 0, err
	}
	e := encoder{w: w}
	e.buf = append([]byte(magic), filterVersion, uint8(len(f.layers)))
	e.buf = binary.LittleEndian.AppendUint16(e.buf, uint16(len(plan)))
	e.buf = append(e.buf, plan...)
	for i := range f.layers {
		if err := e.writeLayer(&f.layers[i]); err != nil {
			return e.written, err
		}
	}
	e.buf = binary.LittleEndian.AppendUint32(e.buf, e.checksum())
	err = e.flush()
	return e.written, err
}

// MarshalBinary returns the encoding of [Filter.WriteTo].
func (f *Filter) MarshalBinary() ([]byte, error) {
	var buf bytes.Buffer
	_, err := f.WriteTo(&buf)
	return buf.Bytes(), err
}

type encoder struct {
	w       io.Writer
	buf     []byte // not yet written
	written int64
	crc     uint32 // of the bytes written so far
}

func (e *encoder) writeLayer(l *layer) error {
	e.buf = binary.LittleEndian.AppendUint64(e.buf, l.count)
	for _, p := range l.pages {
		e.buf = appendPage(e.buf, p.words)
		if len(e.buf) >= pageWords*wordBytes {
			if err := e.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func appendPage(b []byte, words []uint64) []byte {
	if words == nil {
		return append(b, pageEmpty)
	}
	b = append(b, pagePresent)
	for _, word := range words {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

func (e *encoder) checksum() uint32 { return crc32.Update(e.crc, crc32.IEEETable, e.buf) }

func (e *encoder) flush() error {
	e.crc = e.checksum()
	n, err := e.w.Write(e.buf)
	e.written += int64(n)
	e.buf = e.buf[:0]
	return err
}
