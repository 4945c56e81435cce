package machine

import "github.com/tenon/tenon/internal/wire"

// Results that many operations share.
type (
	// None is an empty argument or result.
	None struct{}
	// Bool is a boolean result.
	Bool bool
	// Int is an integer result.
	Int int64
)

func isScalar[R any]() bool {
	switch any(new(R)).(type) {
	case *None, *Bool, *Int:
		return true
	}
	return false
}

func (None) check() error            { return nil }
func (*None) fields(*wire.Codec)     {}
func (b *Bool) fields(c *wire.Codec) { wire.Bool(c, b) }
func (n *Int) fields(c *wire.Codec)  { wire.Int(c, n) }

func stringFields(s *string, c *wire.Codec) { wire.String(c, s) }
