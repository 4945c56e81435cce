package kv_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/kv"
)

func TestAddDecimalsReportsTheInvalidOperand(t *testing.T) {
	for _, operands := range [][2]string{{"x", "1"}, {"x", "y"}, {"x", "inf"}, {"1", "y"}, {"inf", "y"}} {
		_, err := kv.AddDecimals(operands[0], operands[1])
		require.ErrorIs(t, err, kv.ErrNotDecimal)
		require.EqualError(t, err, "the value is not a valid float", "the text is replicated state")
		require.Equal(t, operands[0] == "x", errors.Is(err, kv.ErrFirstNotDecimal), operands)
	}
}
