package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tenon/tenon/engine"
)

const (
	maxStoredID  = 1000 // the database has IDs from 1 to this
	maxQueriedID = 2000 // queries use IDs from 1 to this
	queryCount   = 1000
	rowValue     = 42

	idFilter          = "penetration/ids"
	filterCapacity    = 100_000
	filterRate        = 0.01
	absentIDCount     = 100_000
	maxFalsePositives = 1100 // 1% plus three standard deviations
)

func runPenetration(ctx context.Context, env *environment) (Output, error) {
	output := Output{
		Description: "The database has ids 1-1000. Each strategy serves the same 1,000 concurrent queries.",
		Control:     "a plain cache, which keeps the rows that it finds and has no filter.",
	}
	if err := fillFilter(ctx, env.getEngine(0).Filter(idFilter), maxStoredID); err != nil {
		return Output{}, err
	}
	for _, w := range generateWorkloads(env.newRandom()) {
		env.logProgress("%s", w.name)
		checks, err := w.compareStrategies(ctx, env)
		if err != nil {
			return Output{}, err
		}
		output.Checks = append(output.Checks, setSection(w.name, checks...)...)
	}

	env.logProgress("querying %s absent ids", formatNumber(absentIDCount))
	checks, err := measureFalsePositives(ctx, env)
	output.Checks = append(output.Checks, setSection("100,000 absent ids against a filter at capacity", checks...)...)
	return output, err
}

// fillFilter creates filter and adds the IDs from 1 to n.
func fillFilter(ctx context.Context, filter engine.Filter, n int) error {
	if _, err := filter.Create(ctx, filterCapacity, filterRate); err != nil {
		return err
	}
	_, err := filter.AddBatch(ctx, makeIDRange(1, n))
	return err
}

func makeIDRange(first, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(first + i)
	}
	return ids
}

// A workload is a list of queried IDs, for a cache that initially holds the IDs from 1 to
// cachedCount.
type workload struct {
	name        string
	cachedCount int
	ids         []int
}

func generateWorkloads(random *rand.Rand) []workload {
	randomIDs := func(n, low, high int) (ids []int) {
		for range n {
			ids = append(ids, low+random.IntN(high-low+1))
		}
		return ids
	}
	return []workload{
		{"100 cached, queries uniform in 1-2000", 100, randomIDs(queryCount, 1, maxQueriedID)},
		{"300 cached, queries uniform in 1-2000", 300, randomIDs(queryCount, 1, maxQueriedID)},
		{"500 cached, 500 queries in 1-500 and 500 in 501-2000", 500, append(randomIDs(queryCount/2, 1, 500), randomIDs(queryCount/2, 501, maxQueriedID)...)},
	}
}

// A cacheResult is the load that a workload put on the database and the cache.
type cacheResult struct{ reads, absentReads, size int }

// computeExpected derives each strategy's expected result from the queries alone.
func (w workload) computeExpected() (negativeCache, filter, combinedResult cacheResult) {
	var uncachedQueries int
	stored, absent := map[int]bool{}, map[int]bool{}
	for _, id := range w.ids {
		switch {
		case id > maxStoredID:
			absent[id] = true
		case id > w.cachedCount:
			stored[id] = true
			uncachedQueries++
		}
	}
	distinct := len(stored) + len(absent)
	return cacheResult{reads: distinct, absentReads: len(absent), size: w.cachedCount + distinct},
		cacheResult{reads: uncachedQueries, size: w.cachedCount},
		cacheResult{reads: len(stored), size: w.cachedCount + len(stored)}
}

func (w workload) compareStrategies(ctx context.Context, env *environment) (checks []Check, err error) {
	control, err := w.run(ctx, env, strategyFactory{"control", startCacheAside})
	if err != nil {
		return nil, err
	}
	negativeCache, filter, combinedResult := w.computeExpected()
	for _, trial := range []struct {
		strategyFactory
		expected cacheResult
	}{
		{newReadThroughFactory("negative cache", ""), negativeCache},
		{strategyFactory{"filter", startFilteredCache}, filter},
		{newReadThroughFactory("both", idFilter), combinedResult},
	} {
		actual, err := w.run(ctx, env, trial.strategyFactory)
		if err != nil {
			return nil, err
		}
		checks = append(checks, actual.buildChecks(trial.name, trial.expected, control)...)
	}
	return checks, nil
}

func (w workload) run(ctx context.Context, env *environment, factory strategyFactory) (result cacheResult, err error) {
	db := newDatabase(maxStoredID, rowValue, time.Millisecond)
	cache, err := factory.start(ctx, env, fmt.Sprintf("penetration/%d/%s", w.cachedCount, factory.name), makeIDRange(1, w.cachedCount))
	if err != nil {
		return result, err
	}
	err = runParallel(ctx, len(w.ids), func(ctx context.Context, caller int) error {
		id := w.ids[caller]
		value, found, err := cache.get(ctx, caller, strconv.Itoa(id), db.loadKey)
		if err == nil && (found != (id <= maxStoredID) || found && value != rowValue) {
			return fmt.Errorf("%w: strategy %q returned %d, %t for id %d", ErrCheckFailed, factory.name, value, found, id)
		}
		return err
	})
	if err != nil {
		return result, err
	}
	result.reads, result.absentReads = db.getReadCounts()
	result.size, err = cache.size(ctx)
	return result, err
}

func (r cacheResult) buildChecks(strategy string, expected, control cacheResult) []Check {
	label := func(label string) string { return fmt.Sprintf("%-17s%s", strategy+":", label) }
	return []Check{
		checkEqual(label("database reads"), expected.reads, r.reads).withControl(control.reads),
		checkEqual(label("reads for absent ids"), expected.absentReads, r.absentReads).withControl(control.absentReads),
		checkEqual(label("keys in the cache at the end"), expected.size, r.size).withControl(control.size),
	}
}

// measureFalsePositives queries distinct absent IDs in batches, with a filter at capacity and with
// no filter.
func measureFalsePositives(ctx context.Context, env *environment) ([]Check, error) {
	const name, batch = "penetration/full", 100
	if err := fillFilter(ctx, env.getEngine(0).Filter(name), filterCapacity); err != nil {
		return nil, err
	}
	filteredDB := newDatabase(filterCapacity, rowValue, time.Millisecond)
	controlDB := newDatabase(filterCapacity, rowValue, time.Millisecond)
	err := runParallel(ctx, absentIDCount/batch, func(ctx context.Context, caller int) error {
		first := filterCapacity + 1 + caller*batch
		mayContain, err := env.getEngine(caller).Filter(name).ContainsBatch(ctx, makeIDRange(first, batch))
		for i, passes := range mayContain {
			controlDB.read(first + i)
			if passes {
				filteredDB.read(first + i)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	// A filter that rejected every ID would pass the first check, so also check for false
	// negatives.
	mayContain, err := env.getEngine(1).Filter(name).ContainsBatch(ctx, makeIDRange(1, filterCapacity))
	admitted := countIf(mayContain, func(passes bool) bool { return passes })
	reads, _ := filteredDB.getReadCounts()
	controlReads, _ := controlDB.getReadCounts()
	return []Check{
		checkAtMost("absent ids that reach the database", maxFalsePositives, reads).withControl(controlReads),
		checkEqual("stored ids that pass the filter", filterCapacity, admitted),
	}, err
}
