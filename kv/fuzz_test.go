package kv_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/kv"
)

// FuzzDecimals checks that AddDecimals is commutative and that its result can be parsed.
func FuzzDecimals(f *testing.F) {
	f.Add("1.5", "-2e3")
	f.Add("1e4932", "inf")
	f.Fuzz(func(t *testing.T, a, b string) {
		sum, err := kv.AddDecimals(a, b)
		reversed, reversedErr := kv.AddDecimals(b, a)
		require.Equal(t, fmt.Sprint(err), fmt.Sprint(reversedErr))
		require.Equal(t, sum, reversed)
		if err == nil {
			_, err = kv.AddDecimals(sum, "0")
			require.NoError(t, err)
		}
	})
}
