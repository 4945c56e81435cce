package notation

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// assertParses asserts that each key of accepted parses to its value, and that each key of rejected
// fails with an error that contains its value.
func assertParses[T any](t *testing.T, parse func(string) (T, error), accepted map[string]T, rejected map[string]string) {
	t.Helper()
	for text, expected := range accepted {
		value, err := parse(text)
		if assert.NoError(t, err, text) {
			assert.Equal(t, expected, value, text)
		}
	}
	for text, expected := range rejected {
		_, err := parse(text)
		assert.ErrorContains(t, err, expected, text)
	}
}

func TestParseInteger(t *testing.T) {
	const invalid = "not an integer"
	assertParses(t, func(text string) (string, error) {
		value, err := ParseInteger(text)
		return value.String(), err
	}, map[string]string{
		"0100": "100", "08": "8", "-010": "-10", "+7": "7", " 7\r": "7", "1_000": "1000", "0x10": "16",
		"1M": "1000000", "1.5m": "1500000", "10 k": "10000", "2G": "2000000000", "1E6": "1000000", "010k": "10000",
		"9007199254740993": "9007199254740993",
	}, map[string]string{
		"1,000": "comma", "1.000": invalid, "1.5": invalid, "1.0001k": invalid, "": invalid, "1 000": invalid, "1MB": invalid, "0x": invalid, "1e999": invalid,
	})
}

func TestParseRatio(t *testing.T) {
	const invalid = "not a ratio"
	assertParses(t, ParseRatio,
		map[string]float64{"0.01": 0.01, ".01": 0.01, "1%": 0.01, "1 %": 0.01, "0.07%": 0.0007, "1E-3": 0.001, "1/1000": 0.001, "1/0100": 0.01},
		map[string]string{"0,01": "comma", "NaN": invalid, "inf": invalid, "1/0": invalid, "-0.1": invalid, "%": invalid})
}

func TestParseSize(t *testing.T) {
	const invalid = "not a positive size"
	assertParses(t, ParseSize,
		map[string]int64{"256MiB": 256 << 20, "1.5 gib\r": 3 << 29, "1.5G": 1.5e9, "512Mi": 512 << 20, "0100": 100},
		map[string]string{"1,5G": "comma", "1,024MiB": "comma", "0": invalid, "-1G": invalid, "1.000.000": invalid, "9EiB": invalid})
}

func TestParseBool(t *testing.T) {
	assertParses(t, ParseBool,
		map[string]bool{"TRUE": true, "1": true, "Yes": true, "on": true, "False\r": false, "0": false, "no": false, "OFF": false},
		map[string]string{"2": "not true or false"})
}

func TestParseDuration(t *testing.T) {
	const invalid = "not a duration with a unit"
	assertParses(t, ParseDuration, map[string]time.Duration{
		"7d": 168 * time.Hour, "1H": time.Hour, "5min": 5 * time.Minute, "1H30M": 90 * time.Minute, "1h 5 Minutes": 65 * time.Minute,
		"1.5d": 36 * time.Hour, "2w": 336 * time.Hour, "0": 0, "-1m30s": -90 * time.Second, "010s": 10 * time.Second, "1µs": time.Microsecond,
	}, map[string]string{
		"30": invalid, "1h30": invalid, "": invalid, "1:30": invalid, "1,5h": "comma", "1M": "minutes or months", "1y": `unknown unit "y"`, "106752d": "maximum",
	})
}

func FuzzParseDurationAcceptsGoDurations(f *testing.F) {
	for _, text := range []string{"1h2m3.004s", "-.5us", "1.s", "+0", "2562047h47m16.854775807s", "1K"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := ParseDuration(text)
		if expected, goErr := time.ParseDuration(text); goErr == nil && expected.Abs() < 1<<62 {
			require.NoError(t, err)
			require.InDelta(t, expected, value, float64(len(text))) // time.ParseDuration truncates each term
		}
	})
}

func TestParseTime(t *testing.T) {
	parseIn := func(zone string) func(string) (string, error) {
		location, err := time.LoadLocation(zone)
		require.NoError(t, err)
		return func(text string) (string, error) {
			instant, err := ParseTime(text, location)
			return instant.UTC().Format(time.RFC3339Nano), err
		}
	}
	const invalid = "YEAR-MONTH-DAY"
	assertParses(t, parseIn("Europe/Berlin"), map[string]string{
		"2027-02-01":                "2027-01-31T23:00:00Z",
		"2027-07-01 09:00":          "2027-07-01T07:00:00Z",
		"2027-02-01t09:00:30.5":     "2027-02-01T08:00:30.5Z",
		"2027-02-01T09:00:00Z":      "2027-02-01T09:00:00Z",
		"2027-02-01 09:00 UTC":      "2027-02-01T09:00:00Z",
		"2027-02-01 09:00:00 -0500": "2027-02-01T14:00:00Z",
		"2027-10-31 02:30+01:00":    "2027-10-31T01:30:00Z",
		"2027-10-31 03:00":          "2027-10-31T02:00:00Z",
	}, map[string]string{
		"01/02/2027": invalid, "2027-02-30": invalid, "2027-02-01 09:00 EST": invalid, "2027-03-28 02:30": "clock change", "2027-10-31 02:30": "clock change",
	})
	// Cairo skips 00:00 on this day, and Havana repeats it.
	assertParses(t, parseIn("Africa/Cairo"), map[string]string{"2027-04-30": "2027-04-29T22:00:00Z"}, nil)
	assertParses(t, parseIn("America/Havana"), map[string]string{"2027-11-07": "2027-11-07T04:00:00Z"}, nil)
}
