package memlimit

import (
	"math"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLimitFollowsMaxMemoryAndTheCgroup(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		maxMemory   int64
		cgroupLimit uint64
		expected    int64 // without the ballast
	}{
		"default":                 {0, math.MaxUint64, 2008 * mib},
		"256 MiB":                 {256 * mib, 4000 * mib, 472 * mib},
		"below the minimum":       {mib, math.MaxUint64, 216 * mib},
		"lower cgroup limit":      {0, 1000 * mib, 860 * mib},
		"very small cgroup limit": {0, 40 * mib, 27 * mib},
		"no overflow":             {math.MaxInt64, math.MaxUint64, math.MaxInt64 - 1 - 40*mib},
	} {
		assert.Equal(t, c.expected+ballastBytes, computeLimit(c.maxMemory, c.cgroupLimit), name)
	}
}

func TestExplicitGOMEMLIMITIsKept(t *testing.T) {
	const explicitLimit = 1 << 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(explicitLimit))
	t.Setenv("GOMEMLIMIT", "1TiB")
	Set(256 << 20)()
	assert.EqualValues(t, explicitLimit, debug.SetMemoryLimit(-1))
	t.Setenv("GOMEMLIMIT", "")
	Set(256 << 20)()
	assert.LessOrEqual(t, debug.SetMemoryLimit(-1), int64(512<<20))
}
