package calendar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// An oracleCase pairs a cron expression with an independent predicate on wall-clock time.
type oracleCase struct {
	expression string
	allHours   bool
	matches    func(wall time.Time) bool
}

func toWallClock(instant time.Time, location *time.Location) time.Time {
	_, offset := instant.In(location).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// listOccurrences tests every minute in (start, end]. With allHours, each instant
// whose wall-clock time matches is an occurrence. Otherwise an occurrence is the
// first instant at which the wall clock reaches or passes a matching time.
func (c oracleCase) listOccurrences(start, end time.Time, location *time.Location) (occurrences []time.Time) {
	highest := toWallClock(start, location)
	for instant := start.Add(time.Minute); !instant.After(end); instant = instant.Add(time.Minute) {
		wall := toWallClock(instant, location)
		occurs := c.allHours && c.matches(wall)
		for !c.allHours && highest.Before(wall) {
			highest = highest.Add(time.Minute)
			occurs = occurs || c.matches(highest)
		}
		if occurs {
			occurrences = append(occurrences, instant)
		}
	}
	return occurrences
}

// listTransitions returns, for each change of UTC offset in year, the following midnight UTC.
func listTransitions(year int, location *time.Location) (days []time.Time) {
	for day := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() == year; day = day.AddDate(0, 0, 1) {
		if next := day.AddDate(0, 0, 1); toWallClock(next, location).Sub(toWallClock(day, location)) != 24*time.Hour {
			days = append(days, next)
		}
	}
	return days
}

func TestOccurrencesMatchBruteForceAroundTransitions(t *testing.T) {
	cases := []oracleCase{
		{"0 * * * *", true, func(w time.Time) bool { return w.Minute() == 0 }},
		{"*/20 * * * *", true, func(w time.Time) bool { return w.Minute()%20 == 0 }},
		{"0 * * * FRI", true, func(w time.Time) bool { return w.Minute() == 0 && w.Weekday() == time.Friday }},
		{"45 * * * SAT", true, func(w time.Time) bool { return w.Minute() == 45 && w.Weekday() == time.Saturday }},
		{"15 * * * SUN", true, func(w time.Time) bool { return w.Minute() == 15 && w.Weekday() == time.Sunday }},
		{"30 * */2 * *", true, func(w time.Time) bool { return w.Minute() == 30 && w.Day()%2 == 1 }},
		{"@daily", false, func(w time.Time) bool { return w.Minute() == 0 && w.Hour() == 0 }},
		{"0 */2 * * *", false, func(w time.Time) bool { return w.Minute() == 0 && w.Hour()%2 == 0 }},
		{"*/15 0-3,23 * * *", false, func(w time.Time) bool { return w.Minute()%15 == 0 && (w.Hour() <= 3 || w.Hour() == 23) }},
		{"30 0,2 * * FRI,SUN", false, func(w time.Time) bool {
			return w.Minute() == 30 && (w.Hour() == 0 || w.Hour() == 2) && (w.Weekday() == time.Friday || w.Weekday() == time.Sunday)
		}},
	}
	for zone, year := range map[string]int{
		"Africa/Cairo": 2027, "America/Havana": 2027, "America/Santiago": 2027, "Asia/Beirut": 2027, // at midnight
		"Atlantic/Azores": 2027, "America/Nuuk": 2027, "America/Sao_Paulo": 2018,
		"America/New_York": 2040, "Europe/Berlin": 2027, "Europe/Dublin": 2027, "Africa/Casablanca": 2025,
		"Australia/Lord_Howe": 2027, "Pacific/Chatham": 2027, "Antarctica/Troll": 2027, // not by or on a whole hour
		"Asia/Pyongyang": 2018, "America/Caracas": 2016, "America/St_Johns": 2010,
		"Pacific/Apia": 2011, "Pacific/Kwajalein": 1969, // by about a day
	} {
		t.Run(zone, func(t *testing.T) {
			location, err := time.LoadLocation(zone)
			require.NoError(t, err)
			transitions := listTransitions(year, location)
			require.NotEmpty(t, transitions)
			for _, c := range cases {
				next := newCronNextFunc(t, c.expression, zone)
				for _, day := range transitions {
					after := day.AddDate(0, 0, -3)
					for _, expected := range c.listOccurrences(after, day.AddDate(0, 0, 2), location) {
						for ; after.Before(expected); after = after.Add(47 * time.Minute) {
							require.WithinDuration(t, expected, next(after), 0, "%q after %v", c.expression, after.In(location))
						}
						after = expected
					}
				}
			}
		})
	}
}
