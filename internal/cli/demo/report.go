package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
)

// A Report is the result of a run. It and its fields are plain data.
type Report struct {
	OK        bool     `json:"ok"`
	Seed      uint64   `json:"seed"`
	Scenarios []Result `json:"scenarios"`
}

// A Result is the result of one scenario.
type Result struct {
	Name    string  `json:"name"`
	OK      bool    `json:"ok"`
	Seconds float64 `json:"seconds"`
	Output
}

// Output is what a scenario returns. Each string must fit on one line.
type Output struct {
	Description string   `json:"story"`
	Control     string   `json:"control"` // what the control does differently
	Checks      []Check  `json:"checks"`
	Notes       []string `json:"notes,omitempty"` // lines under the table
	Charts      []Chart  `json:"charts,omitempty"`
}

// A Check compares a measured count with the expected one.
type Check struct {
	Section   string `json:"part,omitempty"` // the heading, in a scenario with several sections
	Label     string `json:"what"`
	Expected  int    `json:"want"`
	Tolerance int    `json:"slack,omitempty"` // Actual may be up to this much below Expected
	Actual    int    `json:"got"`
	Control   *int   `json:"control,omitempty"` // the control's count, which does not affect OK
	OK        bool   `json:"ok"`
}

func checkEqual(label string, expected, actual int) Check {
	return checkInRange(label, expected, expected, actual)
}

func checkAtMost(label string, limit, actual int) Check { return checkInRange(label, 0, limit, actual) }

func checkInRange(label string, lower, upper, actual int) Check {
	return Check{Label: label, Expected: upper, Tolerance: upper - lower, Actual: actual, OK: lower <= actual && actual <= upper}
}

// withControl returns c with the control's count.
func (c Check) withControl(control int) Check {
	c.Control = &control
	return c
}

// setSection sets the Section of checks to heading, and returns them.
func setSection(heading string, checks ...Check) []Check {
	for i := range checks {
		checks[i].Section = heading
	}
	return checks
}

// boolToInt returns 1 if condition is true, and otherwise 0.
func boolToInt(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func countIf[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		n += boolToInt(match(item))
	}
	return n
}

// newResult returns a Result that is OK if output has at least one check and all checks pass.
func newResult(name string, output Output, duration time.Duration) Result {
	ok := len(output.Checks) > 0
	for _, check := range output.Checks {
		ok = ok && check.OK
	}
	return Result{Name: name, OK: ok, Seconds: float64(duration.Milliseconds()) / 1000, Output: output}
}

func (r *Report) addResult(result Result) {
	r.Scenarios = append(r.Scenarios, result)
	r.OK = r.OK && result.OK
}

// getError returns an error that names the failed scenarios, or nil if all passed.
func (r *Report) getError() error {
	var failedNames []string
	for _, result := range r.Scenarios {
		if !result.OK {
			failedNames = append(failedNames, result.Name)
		}
	}
	if len(failedNames) == 0 {
		return nil
	}
	return fmt.Errorf("%w in %s; --seed %d reproduces the random inputs", ErrCheckFailed, strings.Join(failedNames, ", "), r.Seed)
}

func (r *Report) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
