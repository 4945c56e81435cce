package notation

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	durationPattern = regexp.MustCompile(`^[-+]?(?:` + decimal + ` *[\pL]+ *)+$`)
	termPattern     = regexp.MustCompile(`(` + decimal + `) *([\pL]+)`)
	zeroPattern     = regexp.MustCompile(`^[-+]?0+$`)

	durationUnits = map[time.Duration][]string{
		time.Nanosecond:  {"ns"},
		time.Microsecond: {"us", "µs", "μs"},
		time.Millisecond: {"ms", "msec", "millis", "millisecond", "milliseconds"},
		time.Second:      {"s", "sec", "secs", "second", "seconds"},
		time.Minute:      {"m", "min", "mins", "minute", "minutes"},
		time.Hour:        {"h", "hr", "hrs", "hour", "hours"},
		day:              {"d", "day", "days"},
		7 * day:          {"w", "week", "weeks"},
	}
)

// ParseDuration parses what [time.ParseDuration] does, and also days of 24 hours,
// weeks, unit names, any letter case and spaces, as in 7d, 1H and "1h 5min".
func ParseDuration(text string) (time.Duration, error) {
	normalized, err := normalizeNumber(text)
	switch {
	case err != nil || zeroPattern.MatchString(normalized):
		return 0, err
	case !durationPattern.MatchString(normalized):
		return 0, fmt.Errorf("%q is not a duration with a unit, such as 90s, 5m, 12h or 7d", text)
	}
	total := new(big.Rat)
	for _, term := range termPattern.FindAllStringSubmatch(text, -1) {
		unit := findDurationUnit(strings.ToLower(term[2]))
		switch {
		case unit == 0:
			return 0, fmt.Errorf("%q has the unknown unit %q; use ms, s, m, h, d or w", text, term[2])
		case term[2] == "M" && !strings.ContainsAny(normalized, "hs"):
			return 0, fmt.Errorf("%q is ambiguous, as M can mean minutes or months; use m or d", text)
		}
		total.Add(total, scaleDecimal(term[1], int64(unit)))
	}
	if normalized[0] == '-' {
		total.Neg(total)
	}
	nanoseconds := new(big.Int).Quo(total.Num(), total.Denom())
	if !nanoseconds.IsInt64() {
		return 0, fmt.Errorf("%q exceeds the maximum duration of 292 years", text)
	}
	return time.Duration(nanoseconds.Int64()), nil
}

// findDurationUnit returns 0 for an unknown name.
func findDurationUnit(name string) time.Duration {
	for unit, names := range durationUnits {
		if slices.Contains(names, name) {
			return unit
		}
	}
	return 0
}

// ParseTime parses an ISO 8601 date, with an optional time after a T or a space.
// Without a UTC offset it is in location, and a date alone is its first instant.
func ParseTime(text string, location *time.Location) (time.Time, error) {
	normalized := strings.ToUpper(strings.TrimSpace(text))
	if wall, err := time.Parse(time.DateOnly, normalized); err == nil {
		instants, beforeTransition := resolveWallTime(wall, location)
		return append(instants, beforeTransition)[0], nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04"} {
		for _, zoneLayout := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
			if instant, err := time.Parse(layout+zoneLayout, normalized); err == nil {
				return instant, nil
			}
		}
		if wall, err := time.Parse(layout, normalized); err == nil {
			if instants, _ := resolveWallTime(wall, location); len(instants) == 1 {
				return instants[0], nil
			}
			return time.Time{}, fmt.Errorf("%q is skipped or repeated by a clock change in the local time zone; add a UTC offset, such as +01:00", text)
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a valid date as YEAR-MONTH-DAY, such as 2030-01-31, '2030-01-31 09:00' or 2030-01-31T09:00:00Z", text)
}

// resolveWallTime returns, in order, the instants at which clocks in location show
// the UTC fields of wall. For a skipped time there are none, and beforeTransition is
// the instant at which they would have under the earlier UTC offset.
func resolveWallTime(wall time.Time, location *time.Location) (instants []time.Time, beforeTransition time.Time) {
	getOffset := func(instant time.Time) time.Duration {
		_, seconds := instant.In(location).Zone()
		return time.Duration(seconds) * time.Second
	}
	offsets := slices.Compact([]time.Duration{getOffset(wall.Add(-day)), getOffset(wall.Add(day))})
	for _, offset := range offsets {
		if instant := wall.Add(-offset); getOffset(instant) == offset {
			instants = append(instants, instant)
		}
	}
	return instants, wall.Add(-offsets[0])
}
