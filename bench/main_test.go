package bench

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"
	"time"
)

// options holds the command-line flags.
type options struct {
	seed    uint64
	rounds  int
	window  time.Duration
	systems *regexp.Regexp // nil for all
	docsDir string
	tempDir string // temporary directory for the whole run
}

// These are globals because the testing package has no other way to pass state from TestMain to a
// benchmark.
var (
	settings options
	results  resultCollector
)

func TestMain(m *testing.M) {
	var err error
	if spec, ok := os.LookupEnv(childEnvVar); ok {
		err = runChild(spec)
	} else if settings, err = parseOptions(); err == nil {
		if _, isIsolated := os.LookupEnv(isolatedEnvVar); settings.docsDir != "" && !isIsolated {
			err = runIsolatedBenchmarks()
		} else {
			err = runTests(m)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if settings.tempDir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	defer os.RemoveAll(settings.tempDir)
	// Heap ballast, to resemble a real program. Without it, the GC would run every few
	// milliseconds, for Tenon and for the peer systems' clients.
	heap := make([]byte, 64<<20)
	m.Run()
	runtime.KeepAlive(heap)
	return results.writeReport(os.Stdout)
}

func parseOptions() (o options, err error) {
	flag.Uint64Var(&o.seed, "seed", uint64(rand.Uint32()), "seed for the generated inputs (default random)")
	flag.IntVar(&o.rounds, "rounds", 0, "rounds per system (default 5, or 1 with -short)")
	flag.DurationVar(&o.window, "window", 0, "measurement window of a round (default 240ms, or 20ms with -short)")
	flag.StringVar(&o.docsDir, "docs", "", "rewrite the performance pages in this `directory`")
	flag.Func("systems", "run only the systems that match a `regexp`", func(pattern string) (err error) {
		o.systems, err = regexp.Compile(pattern)
		return err
	})
	flag.Parse()
	if o.rounds == 0 {
		o.rounds = selectSize(5, 1)
	}
	if o.window == 0 {
		o.window = time.Duration(selectSize(240, 20)) * time.Millisecond
	}
	switch {
	case o.rounds < 0 || o.window < 0:
		err = fmt.Errorf("-rounds (%d) and -window (%v) must be positive", o.rounds, o.window)
	case o.docsDir != "" && o.systems != nil:
		err = errors.New("-docs cannot be combined with -systems: both sides of a ratio must come from the same run")
	case o.docsDir != "" && testing.Short():
		err = errors.New("-docs cannot be combined with -short: its results are not representative")
	case o.docsDir != "":
		_, err = os.Stat(filepath.Join(o.docsDir, detailPage))
	}
	return o, err
}

// selectSize returns short under -short, and full otherwise.
func selectSize(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// getLargeEntryCount returns the number of entries in a large dataset.
func getLargeEntryCount() int { return selectSize(1_000_000, 10_000) }
