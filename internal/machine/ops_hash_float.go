package machine

import (
	"errors"
	"fmt"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
	"github.com/tenon/tenon/kv"
)

// ErrFieldNotDecimal means that the field of an [OpFieldAddDecimal] does not hold a number.
var ErrFieldNotDecimal = errors.New("hash value is not a float")

// OpFieldAddDecimal adds to a hash field as [kv.AddDecimals] does (HINCRBYFLOAT), and returns the
// sum. A missing field counts as 0, and an existing one keeps its TTL.
var OpFieldAddDecimal = declareOp(58, "field_add_decimal", Write, transactionStep, (*Machine).addDecimalToField).
	withWriteSet(FieldAddDecimal.addWrites).withKeys(FieldAddDecimal.appendKey).withMinVersion(Version2)

func (m *Machine) addDecimalToField(now clock.Timestamp, a FieldAddDecimal) (StringResult, error) {
	old, found, err := m.getDatabase(a.DB).Field(now.Due, a.Name, a.Field.Field)
	if err != nil {
		return StringResult{}, WrapKeyError(a.Name, err)
	}
	if !found {
		old.Value = "0"
	}
	sum, err := kv.AddDecimals(old.Value, a.Amount)
	if err != nil {
		if errors.Is(err, kv.ErrFirstNotDecimal) {
			err = ErrFieldNotDecimal
		}
		return StringResult{}, WrapKeyError(a.Name, fmt.Errorf("field %q: %w", a.Field.Field, err))
	}
	if err := m.checkFieldMemory(now, a.Field, sum); err != nil {
		return StringResult{}, err
	}
	_, err = m.editField(now, a.Field).SetField(now.Due, a.Name, a.Field.Field, sum, kv.KeepTTL)
	return StringResult{true, sum}, WrapKeyError(a.Name, err)
}

// FieldAddDecimal is the argument of OpFieldAddDecimal.
type FieldAddDecimal struct {
	Field
	Amount string
}

func (a FieldAddDecimal) check() error {
	return validate.FirstError(a.Field.check(), validate.CheckSize("amount", len(a.Amount), validate.MaxValue))
}

func (a *FieldAddDecimal) fields(c *wire.Codec) {
	a.Field.fields(c)
	wire.String(c, &a.Amount)
}
