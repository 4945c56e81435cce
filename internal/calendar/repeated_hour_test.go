package calendar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Engines that call Next at different times must agree on the occurrences.
func TestRepeatedHourOccursOnceFromAnyStartTime(t *testing.T) {
	for _, c := range []struct{ zone, expression, start string }{
		{"America/New_York", "30 1 * * *", "2027-11-06 12:00 -0400"},
		{"America/Havana", "30 0 * * *", "2027-11-06 12:00 -0400"},
		{"Europe/Berlin", "30 2 * * *", "2027-10-30 12:00 +0200"},
		{"Australia/Sydney", "30 2 * * *", "2027-04-03 12:00 +1100"},
		{"Australia/Lord_Howe", "45 1 * * *", "2027-04-03 12:00 +1100"},
	} {
		t.Run(c.zone, func(t *testing.T) {
			next, at := newCronNextFunc(t, c.expression, c.zone), parseTime(t, c.start)
			first := next(at)
			require.GreaterOrEqual(t, next(first).Sub(first), 24*time.Hour)
			for _, expected := range []time.Time{first, next(first)} {
				for ; at.Before(expected); at = at.Add(5 * time.Minute) {
					require.WithinDuration(t, expected, next(at), 0, "after %v", at)
				}
			}
		})
	}
}
