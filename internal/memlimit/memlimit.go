// Package memlimit configures the garbage collector of a server process. It changes
// process-wide settings, so only a main package may import it.
package memlimit

import (
	"cmp"
	"math"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/tenon/tenon/internal/validate"
)

const (
	// minMaxMemory is the lowest maxMemory for which the process fits in 2*maxMemory.
	minMaxMemory = 128 << 20
	// unmanagedBytes is resident memory that Go's limit does not count: the mapped
	// executable, and overshoot while a collection runs.
	unmanagedBytes = 40 << 20
	// ballastBytes is allocated and never accessed, so it counts as heap and is not resident.
	// Without it, a small heap doubles quickly and triggers constant GC cycles.
	ballastBytes = 32 << 20
)

// Set sets Go's soft memory limit so that resident memory stays within twice
// maxMemory, where 0 means the default, and within the cgroup's limit. It changes
// nothing if GOMEMLIMIT is set. The ballast that it allocates stays until the
// returned function is called.
func Set(maxMemory int64) (release func()) {
	if os.Getenv("GOMEMLIMIT") == "" {
		cgroupLimit, err := memlimit.FromCgroup()
		if err != nil { // there is no cgroup, or it has no limit
			cgroupLimit = math.MaxUint64
		}
		debug.SetMemoryLimit(computeLimit(maxMemory, cgroupLimit))
	}
	ballast := make([]byte, ballastBytes)
	return func() { runtime.KeepAlive(ballast) }
}

// computeLimit returns Go's soft memory limit. It reserves 10% of cgroupLimit for kernel buffers.
func computeLimit(maxMemory int64, cgroupLimit uint64) int64 {
	maxMemory = min(max(cmp.Or(maxMemory, validate.DefaultMaxMemory), minMaxMemory), math.MaxInt64/2)
	resident := min(uint64(2*maxMemory), cgroupLimit/10*9)
	return int64(resident-min(unmanagedBytes, resident/4)) + ballastBytes
}
