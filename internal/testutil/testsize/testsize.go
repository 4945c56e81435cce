// Package testsize selects the size of test workloads, and sets test parallelism.
package testsize

import (
	"flag"
	"runtime"
	"strconv"
)

// SetMinParallelism lets n parallel tests run at once even on fewer cores, for a package whose
// tests mostly wait. Call it in TestMain. The flag -parallel overrides it.
func SetMinParallelism(n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}
