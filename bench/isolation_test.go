package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	isolatedEnvVar   = "TENON_BENCH_ISOLATED" // set in the processes that runIsolatedBenchmarks starts
	benchmarkTimeout = 30 * time.Minute
)

// runIsolatedBenchmarks runs each benchmark in a separate process. A benchmark that panics or hangs
// then loses only its unfinished results, and leaves nothing running that would disturb the next
// one.
func runIsolatedBenchmarks() error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	list, err := exec.Command(executable, "-test.list=^Benchmark").Output()
	if err != nil {
		return fmt.Errorf("listing the benchmarks: %w", err)
	}
	names := strings.Fields(string(list))
	var failures []error
	for i, name := range names {
		// Select the benchmark with -test.skip, so that the user's -bench pattern still applies.
		skip := "^(" + strings.Join(slices.Concat(names[:i], names[i+1:]), "|") + ")$"
		if userSkip := flag.Lookup("test.skip").Value.String(); userSkip != "" {
			skip += "|" + userSkip
		}
		if err := runWithSkipPattern(executable, skip); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(append(failures, rewritePages())...)
}

func runWithSkipPattern(executable, skip string) error {
	ctx, cancel := context.WithTimeout(context.Background(), benchmarkTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, executable, slices.Concat(os.Args[1:], []string{"-test.run=-", "-test.skip=" + skip, fmt.Sprint("-seed=", settings.seed)})...)
	cmd.Env = append(os.Environ(), isolatedEnvVar+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), ctx.Err())
}
