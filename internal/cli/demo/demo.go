// Package demo runs scenarios on three real node processes. Each scenario measures its result,
// compares it with the expected one, and shows it next to that of a control run without the
// protection.
//
// To add a scenario, write a function that takes an [environment] and returns an [Output], and add
// it to [listScenarios].
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/internal/cli/localcluster"
)

// scenarioTimeout stops a scenario that hangs. A normal run is far shorter.
const scenarioTimeout = 5 * time.Minute

// ErrCheckFailed means that a scenario completed with an unexpected result.
var ErrCheckFailed = errors.New("unexpected result")

// A scenario must prefix the names of its keys, locks and queues with its own name, because all
// scenarios share one cluster.
type scenario struct {
	name string
	run  func(context.Context, *environment) (Output, error)
}

func listScenarios() []scenario {
	return []scenario{
		{"inventory", runInventory},
		{"orders", runOrders},
		{"penetration", runPenetration},
		{"counter", runCounter},
		{"breakdown", runBreakdown},
		{"avalanche", runAvalanche},
		{"fencing", runFencing},
		{"limits", runLimits},
		{"pubsub", runPubSub},
		{"retry", runRetry},
	}
}

// Names returns the names of the scenarios, in the order in which they run.
func Names() []string {
	var names []string
	for _, s := range listScenarios() {
		names = append(names, s.name)
	}
	return names
}

// CheckNames returns an error if any of names is not a scenario.
func CheckNames(names []string) error {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	return nil
}

// Config configures a run.
type Config struct {
	Names    []string // the scenarios to run; empty means all
	Seed     uint64   // seeds the random number generator
	RealTime bool     // use the full delays instead of a tenth
	JSON     bool     // write one [Report] to Out instead of tables

	Executable string // the tenon binary
	Out        io.Writer
	Progress   io.Writer
}

// Run starts a cluster, runs scenarios on it, writes their results and removes the cluster. If any
// check fails, the error matches [ErrCheckFailed].
func Run(ctx context.Context, config Config) error {
	if err := CheckNames(config.Names); err != nil {
		return err
	}
	report, err := runScenarios(ctx, &config)
	if err != nil {
		return localcluster.PreferContextError(ctx, err)
	}
	if config.JSON {
		err = report.writeJSON(config.Out)
	} else {
		err = report.writeSummary(config.Out)
	}
	return errors.Join(err, report.getError())
}

func runScenarios(ctx context.Context, config *Config) (_ *Report, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	cluster, err := localcluster.Start(ctx, localcluster.Config{Executable: config.Executable, OnExit: abort})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	for _, n := range cluster.Nodes {
		fmt.Fprintf(config.Progress, "» node %s is process %d on %s\n", n.ID, n.PID(), n.Addr)
	}

	report := &Report{OK: true, Seed: config.Seed}
	selected := slices.DeleteFunc(listScenarios(), func(s scenario) bool {
		return len(config.Names) > 0 && !slices.Contains(config.Names, s.name)
	})
	for i, s := range selected {
		env := &environment{label: fmt.Sprintf("[%d/%d] %s", i+1, len(selected), s.name), cluster: cluster, config: config}
		result, err := runScenario(ctx, s, env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, cmp.Or(context.Cause(ctx), err))
		}
		report.addResult(result)
		if !config.JSON {
			if err := result.writeTable(config.Out); err != nil {
				return nil, err
			}
		}
	}
	return report, nil
}

func runScenario(ctx context.Context, s scenario, env *environment) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	start := time.Now()
	defer env.disconnect()
	if err := env.connect(ctx); err != nil {
		return Result{}, err
	}
	// A lock release ignores cancellation, and would wait for nodes that Ctrl-C has stopped, so
	// close the engines on cancellation.
	defer context.AfterFunc(ctx, env.disconnect)()
	output, err := s.run(ctx, env)
	if err != nil {
		err = cmp.Or(ctx.Err(), err) // after cancellation, err may only report a closed engine
	}
	return newResult(s.name, output, time.Since(start)), err
}
