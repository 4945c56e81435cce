package lock_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/lock"
)

// A request with maximal values may be rejected, but must not break mutual exclusion.
func TestLargestRequestsStayExclusive(t *testing.T) {
	for name, r := range map[string]lock.Request{
		"the longest lease":    newMutexRequest(math.MaxInt64),
		"the largest capacity": {Capacity: math.MaxInt, Weight: math.MaxInt},
	} {
		var table lock.Table
		_, _ = table.Acquire(time.Second, "m", r, false)
		second, _ := table.Acquire(time.Second, "m", r, false)
		assert.Zero(t, second.Token, name)
	}
}
