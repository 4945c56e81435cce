package calendar

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// DowOrDom is the rule of crontab(5). LenientSteps accepts "*/60", which is
	// hourly; validateFields rejects larger steps.
	parserOptions = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
		cron.Extended | cron.DowOrDom | cron.DowStepToSaturday | cron.LenientSteps

	// maxSearchYears is the longest interval between occurrences: that of a fifth
	// Monday in February, across a century year.
	maxSearchYears = 40
)

// parseCron returns the schedule of expression, with UTC as its location.
func parseCron(expression string) (*cron.SpecSchedule, error) {
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("give the time zone as the location, not in the cron expression")
	}
	parsed, err := cron.MustNewParser(parserOptions).WithMaxSearchYears(maxSearchYears).Parse(strings.TrimSpace(expression))
	if err != nil {
		return nil, fmt.Errorf("cron expression %q: %w", expression, err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("give %q as an interval, not as a cron expression", expression)
	}
	if err := validateFields(strings.Fields(expression)); err != nil {
		return nil, fmt.Errorf("cron expression %q: %w", expression, err)
	}
	spec.Location = time.UTC
	if min(spec.Second, spec.Minute, spec.Hour, spec.Month) == 0 || spec.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("cron expression %q never occurs", expression)
	}
	return spec, nil
}

var cronFields = []struct {
	name       string
	valueCount int
}{{"second", 60}, {"minute", 60}, {"hour", 24}, {"day-of-month", 31}, {"month", 12}, {"day-of-week", 7}}

// validateFields rejects notations that the parser accepts with a meaning other
// than the apparent one. fields must come from an expression that parses.
func validateFields(fields []string) error {
	for i, text := range fields {
		field := cronFields[len(cronFields)-len(fields)+i] // the second field is optional
		for item := range strings.SplitSeq(text, ",") {
			values, stepText, _ := strings.Cut(item, "/")
			step, _ := strconv.Atoi(stepText) // 0 without a step
			switch {
			case step > field.valueCount:
				return fmt.Errorf("step %d in the %s field exceeds %d; use an interval instead", step, field.name, field.valueCount)
			case values == "?" && !strings.HasPrefix(field.name, "day"):
				return fmt.Errorf(`"?" in the %s field is invalid; six fields start with seconds, and have no year`, field.name)
			case len(values) > 1 && strings.ContainsAny(values, "*?"):
				return fmt.Errorf("range %q in the %s field has a wildcard as a bound", values, field.name)
			}
		}
	}
	return nil
}
