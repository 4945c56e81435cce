// Package report stores benchmark results, and renders them as tables and charts.
package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// A Record holds the results of one system in one benchmark group.
type Record struct {
	Group  string `json:"group"`
	System string `json:"system"`
	// Seed identifies the run.
	Seed uint64 `json:"seed"`
	// Rounds maps each unit to one value per round. The rounds of a group's systems are
	// interleaved, so values with the same index were measured consecutively.
	Rounds map[string][]float64 `json:"rounds,omitempty"`
	// Text is a non-numeric result, such as a version.
	Text string `json:"text,omitempty"`
}

type recordKey struct{ group, system string }

// Results holds the latest record of each system in each group. It is not safe for concurrent use.
type Results map[recordKey]Record

// Put replaces the record of a system in a group.
func (results Results) Put(record Record) { results[recordKey{record.Group, record.System}] = record }

// Get returns the record of system in group, or the zero Record.
func (results Results) Get(group, system string) Record { return results[recordKey{group, system}] }

// Seeds returns the sorted seeds of the runs that have measurements.
func (results Results) Seeds() (seeds []uint64) {
	for _, record := range results {
		if len(record.Rounds) > 0 {
			seeds = append(seeds, record.Seed)
		}
	}
	slices.Sort(seeds)
	return slices.Compact(seeds)
}

// Summarize returns the median and range of system's values for unit, and reports whether there are
// any.
func (results Results) Summarize(group, system, unit string) (Summary, bool) {
	return summarize(results.Get(group, system).Rounds[unit])
}

// Speedup summarizes the per-round ratios of system to baseline; a ratio above 1 means that system
// is better. Higher values are better if unit ends in "/s", and lower values otherwise. It reports
// false unless both have results from the same run.
func (results Results) Speedup(group, system, baseline, unit string) (Summary, bool) {
	if results.Get(group, system).Seed != results.Get(group, baseline).Seed {
		return Summary{}, false
	}
	numerators, denominators := results.Get(group, baseline).Rounds[unit], results.Get(group, system).Rounds[unit]
	if strings.HasSuffix(unit, "/s") {
		numerators, denominators = denominators, numerators
	}
	ratios := make([]float64, min(len(numerators), len(denominators)))
	for i := range ratios {
		ratios[i] = numerators[i] / denominators[i]
	}
	return summarize(ratios)
}

// Load reads the records in path, which need not exist. A later record replaces an earlier one with
// the same group and system.
func Load(path string) (Results, error) {
	results := Results{}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var record Record
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, fmt.Errorf("%s: invalid line %.40q: %w", path, line, err)
		}
		results.Put(record)
	}
	return results, nil
}

// Append appends records to path, so that they survive a later crash of the run.
func Append(path string, records ...Record) error { return writeRecords(path, os.O_APPEND, records) }

// Save overwrites path with the records, sorted by group and system.
func (results Results) Save(path string) error {
	return writeRecords(path, os.O_TRUNC, slices.SortedFunc(maps.Values(results), func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.System, b.System))
	}))
}

func writeRecords(path string, mode int, records []Record) error {
	var lines bytes.Buffer
	for _, r := range records {
		if err := json.NewEncoder(&lines).Encode(r); err != nil {
			return fmt.Errorf("%s on %s: %w", r.Group, r.System, err)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	_, err = lines.WriteTo(file)
	return errors.Join(err, file.Close())
}
