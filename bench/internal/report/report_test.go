package report

import (
	"encoding/xml"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func newRecord(system string, seed uint64, unit string, values ...float64) Record {
	return Record{Group: "work", System: system, Seed: seed, Rounds: map[string][]float64{unit: values}}
}

func TestRatiosArePairedWithinOneRun(t *testing.T) {
	results := Results{}
	// A slowdown affects three consecutive measurements, so the ratio of the medians would be 1.
	results.Put(newRecord("ours", 1, "ops/s", 200, 100, 100))
	results.Put(newRecord("theirs", 1, "ops/s", 100, 100, 50))
	ratio, ok := results.Speedup("work", "ours", "theirs", "ops/s")
	require.True(t, ok)
	require.Equal(t, "2x (1–2)", ratio.FormatRatio())

	results.Put(newRecord("theirs", 2, "ops/s", 100, 100, 50))
	_, ok = results.Speedup("work", "ours", "theirs", "ops/s")
	require.False(t, ok)
}

func TestLaterRecordReplacesSameGroupAndSystem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.jsonl")
	kept, replacement := newRecord("a", 1, "ms", 1), newRecord("b", 2, "ms", 3)
	require.NoError(t, Append(path, kept, newRecord("b", 1, "ms", 2)))
	require.NoError(t, Append(path, replacement))
	for range 2 {
		results, err := Load(path)
		require.NoError(t, err)
		require.Equal(t, Results{{"work", "a"}: kept, {"work", "b"}: replacement}, results)
		require.NoError(t, results.Save(path))
	}
}

func TestFormatNumber(t *testing.T) {
	for value, expected := range map[float64]string{0: "0", 0.01234: "0.0123", 0.856: "0.86", 19.74: "19.7", 999.7: "1k", 84_321: "84.3k", 5_750_000: "5.75M"} {
		require.Equal(t, expected, FormatNumber(value))
	}
}

func TestReplaceSection(t *testing.T) {
	page, err := ReplaceSection("a\n<!-- begin x -->\nold\n<!-- end x -->\nb\n", "x", "new\n")
	require.NoError(t, err)
	require.Equal(t, "a\n<!-- begin x -->\n\nnew\n\n<!-- end x -->\nb\n", page)
	unchanged, err := ReplaceSection(page, "y", "new\n")
	require.ErrorContains(t, err, `"y"`)
	require.Equal(t, page, unchanged)
}

func TestChartMarksMissedTargets(t *testing.T) {
	var svg struct {
		Dots []struct {
			Class string  `xml:"class,attr"`
			X     float64 `xml:"cx,attr"`
		} `xml:"circle"`
	}
	chart := Chart{"a < b", []ChartRow{{"work & more", 2, []Summary{{1.5, 1, 3}, {4, 4, 4}}}}}
	require.NoError(t, xml.Unmarshal(chart.SVG(), &svg))
	require.Len(t, svg.Dots, 2)
	require.Equal(t, []string{"miss", "met"}, []string{svg.Dots[0].Class, svg.Dots[1].Class})
	require.Less(t, svg.Dots[0].X, svg.Dots[1].X)
}
