package leader

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
)

func TestQuorumIgnoresAHeartbeatSentBeforeTheRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := make(chan bool)
		defer close(replies)
		q := startReadIndexQuorum(t.Context(), &Config{
			ListOtherVoters: func() []cluster.Server { return []cluster.Server{{Name: "up"}, {Name: "down"}} },
			IsFollowing:     func(server cluster.Server) bool { return server.Name == "up" && <-replies },
			StartWorker:     func(work func()) { go work() },
		})

		earlyReadCtx, cancel := context.WithCancel(t.Context())
		go q.confirmLeadership(earlyReadCtx)
		synctest.Wait() // its heartbeat is in flight
		cancel()
		synctest.Wait()

		var confirmed atomic.Bool
		go func() { confirmed.Store(q.confirmLeadership(t.Context())) }()
		synctest.Wait()
		replies <- true
		synctest.Wait()
		require.False(t, confirmed.Load())
		replies <- true
		synctest.Wait()
		require.True(t, confirmed.Load())
	})
}
