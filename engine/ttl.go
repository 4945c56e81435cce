package engine

import (
	"math"
	"time"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/kv"
)

// Forever is the time to live (TTL) of a key that does not expire. It is greater than any other
// TTL. A TTL of zero or less is [ErrInvalid], so an unset or just-elapsed TTL never makes a key
// permanent by accident.
const Forever time.Duration = math.MaxInt64

// encodeTTL converts ttl to the state machine's representation. It rejects 0; the operation
// validates the range.
func encodeTTL(ttl time.Duration) (time.Duration, error) {
	switch ttl {
	case 0:
		return 0, validate.NewInvalidError("the time to live is 0; for no expiry, give engine.Forever")
	case Forever:
		return kv.NoTTL, nil
	}
	return ttl, nil
}

// decodeTTL returns the TTL of stored in the API's representation, and whether the value exists.
func decodeTTL(stored machine.Value, err error) (time.Duration, bool, error) {
	if stored.Found && stored.TTL == kv.NoTTL {
		return Forever, true, err
	}
	return stored.TTL, stored.Found, err
}
