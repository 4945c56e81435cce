package leader

import (
	"runtime"

	"github.com/tenon/tenon/internal/machine"
)

// yieldToRedisConns lets runnable Redis connections add their requests to the next batch, if a sole
// voter's last batch came from the Redis port. It is for GOMAXPROCS=1, where the first
// connection to wake the loop puts it ahead of the others in the run queue.
//
// Measured gain, together with the yield of a Redis connection: unpipelined SET and INCR from
// redis-benchmark against a node on disk run 1.15x to 1.2x as fast.
func (l *Loop) yieldToRedisConns() {
	if writes := l.queue.writes; len(writes) > 0 && l.quorum.isSoleVoter() {
		if _, isRedisRequest := writes[0].call.(*machine.Pipeline); isRedisRequest {
			runtime.Gosched()
		}
	}
}
