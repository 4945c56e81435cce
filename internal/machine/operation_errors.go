package machine

import (
	"errors"
	"slices"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// errorCodes gives each error its permanent code. Code 0 is success.
var errorCodes = []error{
	1: validate.ErrInvalid, 2: validate.ErrTooLarge, 3: validate.ErrFull, 4: validate.ErrUnsupported, 5: validate.ErrSessionEnded, 6: validate.ErrMismatch,
	7: validate.ErrNotFound, 8: validate.ErrWrongType, 9: validate.ErrNotHeld, 10: validate.ErrStaleReceipt, 11: validate.ErrRefused, 12: validate.ErrConflict,
	13: validate.ErrResultEvicted,
}

// A codedError is the wire form of an error. It preserves the text, and the sentinel error for
// errors.Is.
type codedError struct {
	code uint8
	text string
}

func (e *codedError) Error() string { return e.text }

func (e *codedError) Unwrap() error {
	if int(e.code) >= len(errorCodes) {
		return validate.ErrUnsupported
	}
	return errorCodes[e.code]
}

// fields encodes or decodes the prefix of every result. On success, the result's own fields follow.
func (e *codedError) fields(c *wire.Codec) {
	if wire.Uint(c, &e.code); e.code != 0 {
		wire.String(c, &e.text)
	}
}

// EncodeError returns the encoded result that carries err.
func EncodeError(err error) []byte {
	decodedErr := codedError{code: uint8(getErrorCode(err)), text: err.Error()}
	return wire.Append(nil, decodedErr.fields)
}

func getErrorCode(err error) int {
	return max(1, slices.IndexFunc(errorCodes, func(kind error) bool { return errors.Is(err, kind) }))
}
