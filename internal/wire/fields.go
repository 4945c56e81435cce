package wire

import (
	"cmp"
	"encoding"
	"encoding/binary"
	"maps"
	"slices"
)

// Uint encodes or decodes an unsigned integer.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, v *T) {
	if c.mode != decoding {
		c.writeUvarint(uint64(*v))
		return
	}
	x := c.readUvarint()
	if *v = T(x); uint64(*v) != x {
		*v = 0
		c.Fail("invalid integer")
	}
}

// Int encodes or decodes a signed integer or a duration, in zigzag encoding.
func Int[T ~int | ~int64](c *Codec, v *T) {
	if c.mode != decoding {
		c.writeUvarint(uint64(int64(*v)<<1 ^ int64(*v)>>63))
		return
	}
	u := c.readUvarint()
	x := int64(u>>1) ^ -int64(u&1)
	if *v = T(x); int64(*v) != x {
		*v = 0
		c.Fail("invalid integer")
	}
}

// writeUvarint appends to c.buf in place. Unlike with binary.AppendUvarint, the compiler then
// updates only the slice's length.
func (c *Codec) writeUvarint(x uint64) {
	for ; x >= 0x80; x >>= 7 {
		c.buf = append(c.buf, byte(x)|0x80)
	}
	c.buf = append(c.buf, byte(x))
}

func (c *Codec) readUvarint() uint64 {
	if c.offset < len(c.buf) && c.buf[c.offset] < 0x80 {
		c.offset++
		return uint64(c.buf[c.offset-1])
	}
	x, n := binary.Uvarint(c.buf[c.offset:])
	if n <= 0 {
		c.Fail("invalid integer")
		return 0
	}
	c.offset += n
	return x
}

// Delta encodes or decodes *v as its difference from *last, and then sets *last to *v.
func Delta(c *Codec, v, last *uint64) {
	difference := int64(*v - *last)
	Int(c, &difference)
	if *last += uint64(difference); c.mode == decoding {
		*v = *last
	}
}

// Fixed encodes or decodes eight bytes, which for a hash is shorter than a varint.
func Fixed[T ~uint64](c *Codec, v *T) {
	if c.mode != decoding {
		c.buf = binary.LittleEndian.AppendUint64(c.buf, uint64(*v))
	} else if b := c.readBytes(8); c.err == nil {
		*v = T(binary.LittleEndian.Uint64(b))
	}
}

// Bool encodes or decodes a boolean.
func Bool[T ~bool](c *Codec, v *T) {
	switch {
	case c.mode == decoding:
		b := c.readUvarint()
		if *v = b == 1; b > 1 {
			c.Fail("invalid boolean")
		}
	case bool(*v):
		c.writeUvarint(1)
	default:
		c.writeUvarint(0)
	}
}

// String encodes or decodes a string or a byte slice.
func String[T ~string | ~[]byte](c *Codec, v *T) {
	if c.mode == decoding {
		*v = T(c.readBytes(c.readUvarint()))
		return
	}
	c.writeUvarint(uint64(len(*v)))
	if len(*v) >= largeStringBytes && c.mode == tentativeWriting && len(*v) > cap(c.buf)-len(c.buf) {
		c.mode = measuring
	}
	if c.mode == measuring {
		c.size += len(*v)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// List encodes or decodes a slice whose items take at least one byte each. Decoding fails if the
// length exceeds limit or the number of remaining bytes. It reuses the capacity of an empty slice,
// which must be zeroed.
func List[S ~[]T, T any](c *Codec, list *S, limit int, item func(*T, *Codec)) {
	n := uint64(len(*list))
	Uint(c, &n)
	if c.mode == decoding {
		if n > uint64(min(limit, c.Unread())) {
			c.Fail("list of %d items", n)
		}
		if c.err != nil || n == 0 {
			return
		}
		if len(*list) > 0 || cap(*list) < int(n) {
			*list = make(S, n)
		}
		*list = (*list)[:n]
	}
	for i := 0; i < len(*list) && c.err == nil; i++ {
		item(&(*list)[i], c)
	}
}

// Map encodes or decodes a map, in key order.
func Map[K cmp.Ordered, V any](c *Codec, m *map[K]V, key func(*Codec, *K), value func(*Codec, *V)) {
	keys := slices.Sorted(maps.Keys(*m))
	List(c, &keys, c.Unread(), func(k *K, c *Codec) {
		key(c, k)
		v := (*m)[*k]
		if value(c, &v); c.mode == decoding {
			if *m == nil {
				*m = map[K]V{}
			}
			(*m)[*k] = v
		}
	})
}

// A Marshaler has its own binary encoding.
type Marshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// Binary encodes or decodes v with its own methods. If MarshalBinary fails, v is written as empty,
// and UnmarshalBinary must reject empty input.
func Binary(c *Codec, v Marshaler) {
	var data []byte
	if c.mode != decoding {
		data, _ = v.MarshalBinary()
	}
	if String(c, &data); c.mode == decoding && c.err == nil {
		if err := v.UnmarshalBinary(data); err != nil {
			c.Fail("%w", err)
		}
	}
}

func (c *Codec) readBytes(n uint64) []byte {
	if n == 0 {
		return nil
	}
	if n > uint64(c.Unread()) {
		c.Fail("truncated input")
		return nil
	}
	from := c.offset
	c.offset += int(n)
	return c.buf[from:c.offset:c.offset]
}
