package delay_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
)

// The queue is large enough for the index to have a horizon. Time passes that horizon and sometimes
// decreases, and some runs of changes are long enough to discard the index.
func TestIndexedReadsMatchScanOfLargeQueue(t *testing.T) {
	const idCount = 4000
	for seed, maxDelay := range []int{5, 1000, 1e6} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var q delay.Queue
			var now time.Duration
			change := func() {
				id, due := strconv.Itoa(random.IntN(idCount)), now+time.Duration(random.IntN(maxDelay))
				switch message, _ := q.Lookup(id); random.IntN(8) {
				case 0:
					q.Take(now, due-now, 2)
				case 1:
					q.Cancel(id)
				case 2:
					q.Extend(message.Serial, due)
				default:
					if !q.Reschedule(id, due) {
						_, err := q.Offer(id, "", "", due)
						require.NoError(t, err)
					}
				}
			}
			for step := range 80 {
				changeCount := random.IntN(300)
				if step%40 == 0 {
					changeCount = 2 * idCount
				}
				for range changeCount {
					change()
				}
				now += time.Duration([]int{0, 1, -1, maxDelay / 20, maxDelay / 10, maxDelay / 2}[random.IntN(6)])
				assertReadsMatchScan(t, &q, now)
			}
		})
	}
}

func assertReadsMatchScan(t *testing.T, q *delay.Queue, now time.Duration) {
	states, expectedNext := map[delay.State]int{}, time.Duration(math.MaxInt64)
	var live []delay.Message
	for message := range q.Snapshot() {
		if states[message.State(now)]++; message.Reason != "" {
			continue
		}
		if live = append(live, message); message.Due > now {
			expectedNext = min(expectedNext, message.Due)
		}
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, start := range []int{0, len(live) / 2} {
		readers.Go(func() {
			assert.Equal(t, delay.Counts{Delayed: states[delay.Delayed], Ready: states[delay.Ready], Taken: states[delay.Taken], Dead: states[delay.Dead]}, q.Counts(now))
			assert.Equal(t, expectedNext, q.NextAfter(now))
			assert.True(t, slices.Equal(live[start+1:], q.List(live[start].ID, len(live))), "the list after %q differs", live[start].ID)
		})
	}
}

func TestNextAfterFindsMessageBeyondCancelledOnes(t *testing.T) {
	const messageCount = 20_000
	var q delay.Queue
	for i := range messageCount {
		_, err := q.Offer(strconv.Itoa(i), "", "", time.Duration(i))
		require.NoError(t, err)
	}
	for i := 1; i < messageCount/4; i++ {
		require.Equal(t, time.Duration(i), q.NextAfter(0))
		q.Cancel(strconv.Itoa(i))
	}
}
