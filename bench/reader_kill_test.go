package bench

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
)

// Units of the write latencies after a reader is killed.
const (
	firstWriteUnit  = "first-write-ms"
	secondWriteUnit = "second-write-ms"
)

// A readerSpec configures a remote client that runs in a child process and reads Key in a loop.
type readerSpec struct {
	Addrs         []string
	Key, Expected string
}

// run reads until the parent exits or a read fails. It answers a request after the next
// readsPerResponse reads.
func (r readerSpec) run() error {
	const readsPerResponse = 100
	ctx := context.Background()
	e, err := client.Dial(ctx, client.Config{Addrs: r.Addrs})
	if err != nil {
		return err
	}
	defer e.Close()
	requests := make(chan struct{})
	go func() {
		defer close(requests)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			requests <- struct{}{}
		}
	}()
	keys := engine.NewKeys(e, engine.String())
	for {
		for range readsPerResponse {
			if actual, _, err := keys.Get(ctx, r.Key); err != nil || actual != r.Expected {
				return checkResult(false, err, fmt.Sprintf("key %s has the value %q, expected %q", r.Key, actual, r.Expected))
			}
		}
		select {
		case _, isOpen := <-requests:
			if !isOpen {
				return nil
			}
			fmt.Println(readsPerResponse)
		default:
		}
	}
}

// newReaderKillWorkload sends SIGKILL to a remote client that is reading a key, and so holds a read
// lease on it. It then measures the next two writes to that key.
func newReaderKillWorkload(b *testing.B, s *matrixSystem) workload {
	keys, random := engine.NewKeys(s.tenon.Engine, engine.String()), rand.New(rand.NewPCG(settings.seed, 0))
	return workload{runRound: func() roundMetrics {
		ctx, key := contextWithTimeout(b), fmt.Sprint("leased:", random.Uint64())
		measureWrite := func(value string) float64 {
			return toMilliseconds(measureDuration(func() { require.NoError(b, keys.Set(ctx, key, value, engine.Forever)) }))
		}
		measureWrite("initial")
		reader := spawnChild(b, childSpec{Reader: &readerSpec{slices.Sorted(maps.Values(s.tenon.peers)), key, "initial"}})
		reader.query(b, "read")
		// Kill at a random offset in the lease's renewal interval.
		time.Sleep(100*time.Millisecond + time.Duration(random.Int64N(int64(2*settings.window))))
		reader.query(b, "read")
		reader.kill()
		metrics := roundMetrics{firstWriteUnit: measureWrite("first"), secondWriteUnit: measureWrite("second")}
		actual, _, err := keys.Get(ctx, key)
		require.NoError(b, err)
		require.Equal(b, "second", actual)
		return metrics
	}}
}
