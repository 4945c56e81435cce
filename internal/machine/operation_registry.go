package machine

import (
	"fmt"

	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// operations has every operation that a request may contain. The declarations fill it during
// package initialization, and it is read-only afterwards. It has no initializer, so operations can
// refer to it without an initialization cycle, but no other variable's initializer may read it.
var operations registry

// ReadLeaseCode begins the requests of package readlease, which are not operations.
const ReadLeaseCode Code = 120

// A registry finds operations by code.
type registry [256]*descriptor

// register adds d and returns it. It panics if d's code is in use.
func (r *registry) register(d *descriptor) *descriptor {
	if d.code == ReadLeaseCode {
		panic(fmt.Sprintf("machine: operation %s has the reserved code %d", d.name, d.code))
	}
	if other := r[d.code]; other != nil {
		panic(fmt.Sprintf("machine: operations %s and %s both have code %d", other.name, d.name, d.code))
	}
	r[d.code] = d
	return d
}

// contains reports whether code identifies an operation that has all the required flags.
func (r *registry) contains(code Code, required opFlags) bool {
	return r[code] != nil && r[code].flags&required == required
}

// fields encodes or decodes a call's code and arguments. Decoding fails unless the operation has
// all the required flags.
func (r *registry) fields(c *wire.Codec, call *Call, required opFlags) {
	var code Code
	if !c.Decoding() {
		code = (*call).getDescriptor().code
	}
	if wire.Uint(c, &code); c.Decoding() {
		if !r.contains(code, required) {
			c.Fail("%w: code %d is unknown to this version of Tenon", validate.ErrUnsupported, code)
			return
		}
		*call = r[code].newCall()
	}
	(*call).argFields(c)
}

func (r *registry) decode(coder *wire.Coder, op []byte) (call Call, err error) {
	err = coder.Decode(op, func(c *wire.Codec) { r.fields(c, &call, noFlags) })
	return call, err
}
