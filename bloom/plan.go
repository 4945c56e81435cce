package bloom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// MinRate is the smallest supported false-positive rate. Below it, a large filter would be
	// limited by [Hash] collisions.
	MinRate = 1e-9

	// MaxBytes is the limit on the bit arrays of one filter: 16 GiB.
	MaxBytes int64 = 16 << 30
)

var (
	// ErrTooLarge means that a capacity and rate need more than [MaxBytes].
	ErrTooLarge = errors.New("bloom: filter too large")

	errZeroPlan = errors.New("bloom: the zero Plan describes no filter")
)

// Plan fixes the geometry of every layer of a filter, in integers. To replicate a filter across
// machines, call [NewPlan] on one and send the result to the others.
//
// A Plan is safe for concurrent use, except for UnmarshalBinary. The zero Plan is valid only as the
// receiver of that method.
type Plan struct {
	rateBits   uint64          // the target rate, as math.Float64bits
	geometries []layerGeometry // never modified, so copies of a Plan share it
}

// NewPlan plans a filter that holds capacity keys before it grows, with a false-positive rate of at
// most rate. The capacity must be at least 1, and the rate at least [MinRate] and below 1. If the
// first layer would exceed [MaxBytes], the error is [ErrTooLarge].
func NewPlan(capacity int, rate float64) (Plan, error) {
	if capacity < 1 {
		return Plan{}, fmt.Errorf("bloom: capacity %d is less than 1", capacity)
	}
	if err := validateRate(rate); err != nil {
		return Plan{}, fmt.Errorf("bloom: %w", err)
	}
	geometries := planLayerGeometries(uint64(capacity), rate)
	if len(geometries) == 0 {
		return Plan{}, fmt.Errorf("%w: %d keys at rate %g exceed the limit of %d GiB (MaxBytes)",
			ErrTooLarge, capacity, rate, MaxBytes>>30)
	}
	return Plan{rateBits: math.Float64bits(rate), geometries: geometries}, nil
}

// validateRate uses only comparisons, which are exact on every platform.
func validateRate(rate float64) error {
	switch {
	case math.IsNaN(rate) || rate <= 0 || rate >= 1:
		return fmt.Errorf("rate %g is not strictly between 0 and 1", rate)
	case rate < MinRate:
		return fmt.Errorf("rate %g is below the smallest supported, %g (MinRate)", rate, MinRate)
	}
	return nil
}

// Capacity returns the number of keys that the filter holds before it grows.
func (p Plan) Capacity() int { return int(p.getFirstGeometry().capacity) }

// Rate returns the target false-positive rate.
func (p Plan) Rate() float64 { return math.Float64frombits(p.rateBits) }

// Bytes returns the size of the bit array of the first layer.
func (p Plan) Bytes() int64 { return p.getFirstGeometry().sizeBytes() }

func (p Plan) getFirstGeometry() layerGeometry {
	if len(p.geometries) == 0 {
		return layerGeometry{}
	}
	return p.geometries[0]
}

// New returns an empty filter. Its memory is allocated in pages of at most
// 64 KiB as keys arrive.
func (p Plan) New() *Filter {
	return &Filter{plan: p, layers: []layer{newLayer(p.getFirstGeometry())}}
}

func (p Plan) equal(other Plan) bool {
	return p.rateBits == other.rateBits && slices.Equal(p.geometries, other.geometries)
}

// A plan is encoded in little-endian order as
//
//	version:1 rate:8 layers:1 { capacity:8 blocks:4 width:1 probes:1 }...
const (
	planVersion     = 1
	planHeaderBytes = 10
	geometryBytes   = 14
)

// AppendBinary appends a portable encoding of p, a few hundred bytes, to b.
func (p Plan) AppendBinary(b []byte) ([]byte, error) {
	if len(p.geometries) == 0 {
		return b, errZeroPlan
	}
	b = append(b, planVersion)
	b = binary.LittleEndian.AppendUint64(b, p.rateBits)
	b = append(b, uint8(len(p.geometries)))
	for _, s := range p.geometries {
		b = binary.LittleEndian.AppendUint64(b, s.capacity)
		b = binary.LittleEndian.AppendUint32(b, s.blocks)
		b = append(b, s.wordsPerBlock, s.probes)
	}
	return b, nil
}

// MarshalBinary returns the encoding of [Plan.AppendBinary].
func (p Plan) MarshalBinary() ([]byte, error) { return p.AppendBinary(nil) }

// UnmarshalBinary decodes data, which must be exactly one plan, into p. An accepted plan is safe to
// use and stays within [MaxBytes], but is not verified to meet its rate. On failure p is unchanged
// and the error is [ErrEncoding].
func (p *Plan) UnmarshalBinary(data []byte) error {
	if len(data) < planHeaderBytes {
		return newEncodingError("plan of %d bytes is too short", len(data))
	}
	if data[0] != planVersion {
		return newEncodingError("unknown plan version %d", data[0])
	}
	plan := Plan{rateBits: binary.LittleEndian.Uint64(data[1:])}
	layers, body := int(data[9]), data[planHeaderBytes:]
	if len(body) != layers*geometryBytes {
		return newEncodingError("plan of %d layers has %d bytes", layers, len(data))
	}
	plan.geometries = make([]layerGeometry, 0, layers)
	for b := range slices.Chunk(body, geometryBytes) {
		plan.geometries = append(plan.geometries, layerGeometry{
			capacity:    binary.LittleEndian.Uint64(b),
			blocks:      binary.LittleEndian.Uint32(b[8:]),
			blockLayout: blockLayout{wordsPerBlock: b[12], probes: b[13]},
		})
	}
	if err := plan.validate(); err != nil {
		return newEncodingError("%w", err)
	}
	*p = plan
	return nil
}

func (p Plan) validate() error {
	for i, s := range p.geometries {
		if err := s.validate(); err != nil {
			return fmt.Errorf("layer %d: %w", i, err)
		}
	}
	switch {
	case len(p.geometries) == 0:
		return errors.New("plan has no layers")
	case sumBytes(p.geometries) > MaxBytes:
		return fmt.Errorf("plan exceeds the limit of %d GiB (MaxBytes)", MaxBytes>>30)
	case p.getFirstGeometry().capacity > math.MaxInt:
		return fmt.Errorf("capacity %d overflows int", p.getFirstGeometry().capacity)
	}
	return validateRate(p.Rate())
}
