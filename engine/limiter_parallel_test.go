package engine_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/rate"
)

// In memory mode these calls run concurrently, while inserts of new keys move the table rows of
// existing keys.
func TestLimiterInMemoryIsExactUnderParallelCallers(t *testing.T) {
	const callers, keys, permits = 8, 4, 2000
	e, err := engine.New(engine.Config{})
	require.NoError(t, err)
	defer e.Close()
	limiter := e.Limiter("api", rate.FixedWindow(permits, time.Hour))
	var allowed [keys]atomic.Int64
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := range keys * permits / 2 {
				d, err := limiter.For(strconv.Itoa(i%keys)).Allow(t.Context(), 1)
				if assert.NoError(t, err) && d.Allowed {
					allowed[i%keys].Add(1)
				}
				if caller == 0 && i%10 == 0 {
					_, err = limiter.For("new"+strconv.Itoa(i)).Allow(t.Context(), 1)
					assert.NoError(t, err)
				}
			}
		})
	}
	group.Wait()
	for key := range allowed {
		require.EqualValues(t, permits, allowed[key].Load())
	}
}
