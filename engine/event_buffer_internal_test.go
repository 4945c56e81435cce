package engine

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/kv"
)

// Bursts fill several pages and overflow the buffer, and pages are reused through the pool.
func TestEventBufferAccountsForEachEventInOrderAcrossPages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	buffer := newEventBuffer(3*entriesPerPage*70, &sync.Pool{New: func() any { return new(eventPage) }})
	sentCount, accountedCount, gapCount := 0, 0, 0
	popEntries := func(limit int) {
		for next := (bufferEntry{}); limit > 0 && buffer.pop(&next); limit-- {
			if next.isGap() {
				accountedCount, gapCount = accountedCount+next.missed, gapCount+1
				continue
			}
			require.Equal(t, strconv.Itoa(accountedCount), next.event.Value)
			accountedCount++
		}
	}
	for range 200 {
		for range random.IntN(4 * entriesPerPage) {
			buffer.Event(&machine.Event{Value: strconv.Itoa(sentCount), Type: kv.String})
			sentCount++
		}
		popEntries(random.IntN(4 * entriesPerPage))
	}
	popEntries(sentCount)
	require.Equal(t, sentCount, accountedCount)
	require.Positive(t, gapCount)
}
