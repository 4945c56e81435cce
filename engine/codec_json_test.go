package engine_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
)

func TestLargeJSONIntegersSurviveCompareAndSet(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		keys := engine.NewKeys(m.A, engine.JSON[map[string]any]())
		require.NoError(t, keys.Set(m.ctx, "k", map[string]any{
			"id": int64(1<<53 + 1), "count": 7, "nested": []any{map[string]any{"id": uint64(math.MaxUint64)}, 0.5, nil, "text"},
		}, engine.Forever))
		read := newOptional(keys.Get(m.ctx, "k")).requireOK(t)
		newResult(keys.CompareAndSet(m.ctx, "k", read, nil, engine.Forever)).requireEqual(t, true)
		require.Equal(t, map[string]any{
			"id": json.Number("9007199254740993"), "count": 7.0,
			"nested": []any{map[string]any{"id": json.Number("18446744073709551615")}, 0.5, nil, "text"},
		}, read)
	})
}

func TestOnlyLargeJSONIntegersDecodeAsNumber(t *testing.T) {
	e := testcluster.NewMemoryEngine(t, engine.Config{})
	raw, keys := engine.NewKeys(e, engine.String()), engine.NewKeys(e, engine.JSON[any]())
	oversizedValue := "1" + strings.Repeat("0", 400)
	for literal, expected := range map[string]any{
		"9007199254740992":       float64(1 << 53),
		"-9007199254740992":      -float64(1 << 53),
		"0.30000000000000004":    0.30000000000000004,
		"9007199254740993.0":     float64(1 << 53),
		"100000000000000000000":  1e20,
		"1e+21":                  1e21,
		`"9007199254740993"`:     "9007199254740993",
		"9007199254740993":       json.Number("9007199254740993"),
		"-9223372036854775808":   json.Number("-9223372036854775808"),
		"1152921504606847000":    json.Number("1152921504606847000"),
		"100000000000000000001":  json.Number("100000000000000000001"),
		"1000000000000000000000": json.Number("1000000000000000000000"),
		oversizedValue:           json.Number(oversizedValue),
	} {
		for padding := range 17 { // every alignment of the scan for digits
			require.NoError(t, raw.Set(t.Context(), "k", strings.Repeat(" ", padding)+literal, engine.Forever))
			newOptional(keys.Get(t.Context(), "k")).requireEqual(t, expected)
		}
	}
	for _, invalid := range []string{"9007199254740993 1", "9007199254740993e999", "[9007199254740993"} {
		require.NoError(t, raw.Set(t.Context(), "k", invalid, engine.Forever))
		newOptional(keys.Get(t.Context(), "k")).requireErrorIs(t, engine.ErrCodec)
	}
}

func TestLargeJSONIntegerLeavesStructDecodingUnchanged(t *testing.T) {
	type record struct {
		ID    int64
		Ratio float64
		Name  string
		Extra any
	}
	e := testcluster.NewMemoryEngine(t, engine.Config{})
	const stored = `{"id":9007199254740993,"RATIO":9007199254740993,"name":"a","name":"b","unknown":1,"extra":9007199254740993}`
	require.NoError(t, engine.NewKeys(e, engine.String()).Set(t.Context(), "k", stored, engine.Forever))
	newOptional(engine.NewKeys(e, engine.JSON[record]()).Get(t.Context(), "k")).requireEqual(t, record{1<<53 + 1, 1 << 53, "b", json.Number("9007199254740993")})
}
