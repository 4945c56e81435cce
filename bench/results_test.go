package bench

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tenon/tenon/bench/internal/report"
)

// A resultCollector collects the results of a run. It is safe for concurrent use.
type resultCollector struct {
	mu      sync.Mutex
	results report.Results
	notes   []string
}

// getResultsPath returns the file that stores the latest results of every group, across runs.
func getResultsPath() string { return filepath.Join(settings.docsDir, "performance", "figures.jsonl") }

// add stores records. With -count, their rounds are appended to the rounds already stored.
func (c *resultCollector) add(records ...report.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.results == nil {
		c.results = report.Results{}
	}
	for _, r := range records {
		for unit, earlier := range c.results.Get(r.Group, r.System).Rounds {
			r.Rounds[unit] = slices.Concat(earlier, r.Rounds[unit])
		}
		c.results.Put(r)
	}
	if settings.docsDir == "" {
		return nil
	}
	return report.Append(getResultsPath(), records...)
}

// addNote appends line to the end of the report, unless it is a duplicate.
func (c *resultCollector) addNote(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.notes, line) {
		c.notes = append(c.notes, line)
	}
}

// recordSetup records a property of the test environment.
func (c *resultCollector) recordSetup(name, text string) error {
	return c.add(report.Record{Group: setupGroup, System: name, Seed: settings.seed, Text: text})
}

// writeReport prints the tables of this run to w, and rewrites the pages if -docs is set. Call it
// after all benchmarks have finished.
func (c *resultCollector) writeReport(w io.Writer) (err error) {
	if len(c.results.Seeds()) > 0 {
		err = recordEnvironment(c)
		for _, section := range slices.Concat(listDetailSections(), listOverviewSections()) {
			section.table(c.results).Print(w, section.name)
		}
	}
	for _, line := range c.notes {
		fmt.Fprintln(w, line)
	}
	if settings.docsDir != "" {
		err = errors.Join(err, rewritePages())
	}
	return err
}
