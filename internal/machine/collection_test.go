package machine

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/delay"
)

func TestCollectionAccountsOnlyForNonEmptyMembers(t *testing.T) {
	queues := newCollection(func() *delay.Queue { return new(delay.Queue) }, nil)
	random, expected := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for range 2000 {
		name := string(rune('a' + random.IntN(5)))
		queues.edit(name, func(q *delay.Queue) {
			require.Equal(t, expected[name], q.Len())
			if random.IntN(2) == 0 {
				_, _ = q.Offer("m", "", "", 0) // the id is valid
				expected[name] = 1
			} else {
				q.Cancel("m")
				delete(expected, name)
			}
		})
		require.Equal(t, expected, snapshotMembers(&queues, (*delay.Queue).Len))
		require.Equal(t, int64(len(expected))*(memberBytes+1+delay.Message{ID: "m"}.Bytes()), queues.bytes)
	}
}
