package bloom

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// ErrEncoding means that data is not a filter or plan that this package can read: it is corrupt,
// truncated, or of an unknown version.
var ErrEncoding = errors.New("bloom: invalid encoding")

func newEncodingError(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrEncoding, fmt.Errorf(format, args...))
}

// Read decodes a filter written by [Filter.WriteTo]. It reads no further than the filter's last
// byte, and allocates at most one page ahead of the input, regardless of the sizes in the header.
// The error is [ErrEncoding], or one from r.
func Read(r io.Reader) (*Filter, error) {
	d := decoder{r: r}
	plan, layers, err := d.readHeader()
	if err != nil {
		return nil, err
	}
	f := &Filter{plan: plan, layers: make([]layer, layers)}
	for i := range f.layers {
		if f.layers[i], err = d.readLayer(plan.geometries[i]); err != nil {
			return nil, err
		}
	}
	if err := d.verifyChecksum(); err != nil {
		return nil, err
	}
	if err := f.validateCounts(); err != nil {
		return nil, err
	}
	return f, nil
}

// UnmarshalBinary decodes data, which must be exactly one filter, into f. On failure f is unchanged
// and the error is [ErrEncoding].
func (f *Filter) UnmarshalBinary(data []byte) error {
	r := bytes.NewReader(data)
	decoded, err := Read(r)
	if err != nil {
		return err
	}
	if r.Len() > 0 {
		return newEncodingError("%d bytes after the filter", r.Len())
	}
	*f = *decoded
	return nil
}

// validateCounts rejects key counts that no sequence of adds and unions produces.
func (f *Filter) validateCounts() error {
	for i := range f.layers {
		switch l := &f.layers[i]; {
		case l.count > l.countOnes():
			return newEncodingError("layer %d has more keys than set bits", i)
		case l.count > l.capacity && i < len(f.plan.geometries)-1:
			return newEncodingError("layer %d is over its capacity", i)
		case !l.isFull() && i < len(f.layers)-1:
			return newEncodingError("layer %d is neither full nor the last", i)
		}
	}
	return nil
}

type decoder struct {
	r   io.Reader
	buf []byte
	crc uint32 // of the bytes read so far
}

// readBytes reads n bytes, which are valid until the next call.
func (d *decoder) readBytes(n int) ([]byte, error) {
	d.buf = slices.Grow(d.buf[:0], n)[:n]
	switch _, err := io.ReadFull(d.r, d.buf); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, newEncodingError("%w", io.ErrUnexpectedEOF)
	case err != nil:
		return nil, fmt.Errorf("bloom: read filter: %w", err)
	}
	d.crc = crc32.Update(d.crc, crc32.IEEETable, d.buf)
	return d.buf, nil
}

func (d *decoder) readHeader() (plan Plan, layers int, err error) {
	b, err := d.readBytes(headerBytes)
	switch {
	case err != nil:
		return Plan{}, 0, err
	case string(b[:len(magic)]) != magic:
		return Plan{}, 0, newEncodingError("not a Bloom filter")
	case b[4] != filterVersion:
		return Plan{}, 0, newEncodingError("unknown filter version %d", b[4])
	}
	layers = int(b[5])
	if b, err = d.readBytes(int(binary.LittleEndian.Uint16(b[6:]))); err != nil {
		return Plan{}, 0, err
	}
	if err := plan.UnmarshalBinary(b); err != nil {
		return Plan{}, 0, err
	}
	if layers < 1 || layers > len(plan.geometries) {
		return Plan{}, 0, newEncodingError("%d layers in a plan for %d", layers, len(plan.geometries))
	}
	return plan, layers, nil
}

func (d *decoder) readLayer(s layerGeometry) (layer, error) {
	b, err := d.readBytes(8)
	if err != nil {
		return layer{}, err
	}
	l := layer{layerGeometry: s, count: binary.LittleEndian.Uint64(b)}
	for i := range s.pageCount() {
		p, err := d.readPage(s.pageLen(i))
		if err != nil {
			return layer{}, err
		}
		l.pages = append(l.pages, p)
	}
	return l, nil
}

func (d *decoder) readPage(length int) (page, error) {
	b, err := d.readBytes(1)
	switch {
	case err != nil || b[0] == pageEmpty:
		return page{}, err
	case b[0] != pagePresent:
		return page{}, newEncodingError("unknown page kind %d", b[0])
	}
	if b, err = d.readBytes(length * wordBytes); err != nil {
		return page{}, err
	}
	words := make([]uint64, length)
	var set uint64
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(b[i*wordBytes:])
		set |= words[i]
	}
	if set == 0 {
		return page{}, newEncodingError("stored page has no bit set")
	}
	return page{words: words, owned: true}, nil
}

func (d *decoder) verifyChecksum() error {
	expected := d.crc
	b, err := d.readBytes(crc32.Size)
	if err == nil && binary.LittleEndian.Uint32(b) != expected {
		return newEncodingError("checksum mismatch")
	}
	return err
}
