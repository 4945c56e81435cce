package engine_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
)

type slowConn struct {
	net.Conn
	latency, delayPerByte time.Duration
}

func (s slowConn) Write(p []byte) (int, error) {
	time.Sleep(s.latency + time.Duration(len(p))*s.delayPerByte)
	return s.Conn.Write(p)
}

func runOverSlowLink(t *testing.T, latency, delayPerByte time.Duration, test func(*testing.T, *engine.Engine)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 3)
		c.Leader()
		e := c.Dial("a", func(config *client.Config) {
			config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := c.Net.Dialer("a")(ctx, addr)
				return slowConn{conn, latency, delayPerByte}, err
			}
		})
		defer time.Sleep(time.Second) // let the last write finish
		defer e.Close()
		test(t, e)
	})
}

func TestWriteBacklogDoesNotExpireSession(t *testing.T) {
	runOverSlowLink(t, 0, time.Microsecond, func(t *testing.T, e *engine.Engine) {
		lease, err := e.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		keys, value := engine.NewKeys(e, engine.String()), strings.Repeat("x", 64<<10)
		var writers sync.WaitGroup
		for i := range 250 {
			writers.Go(func() { assert.NoError(t, keys.Set(t.Context(), fmt.Sprint(i), value, engine.Forever)) })
		}
		writers.Wait()
		require.NoError(t, lease.Context().Err())
	})
}

func TestLeaseShorterThanARoundTripIsRejected(t *testing.T) {
	runOverSlowLink(t, 60*time.Millisecond, 0, func(t *testing.T, e *engine.Engine) {
		_, _, err := e.Lock("l").WithLease(50 * time.Millisecond).TryAcquire(t.Context())
		require.ErrorIs(t, err, engine.ErrNotApplied)
		require.ErrorContains(t, err, "shorter than a round trip")
	})
}

func TestCallWithoutQuorumReportsNoLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 3)
		c.Kill("n2")
		c.Kill("n3")
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := c.Node("n1").Engine().Counter("n").Add(ctx, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "no leader is reachable")
	})
}

func TestPayloadThatPanicsItsCodecBecomesADeadLetter(t *testing.T) {
	testcluster.ForEachMode(t, 0, func(t *testing.T, m testcluster.Mode) {
		firstByte := engine.NewCodec(func(byte) ([]byte, error) { return nil, nil }, func(b []byte) (byte, error) { return b[0], nil })
		q := engine.NewQueue(m.A, "q", firstByte)
		_, err := q.Offer(t.Context(), "empty", 0, 0)
		require.NoError(t, err)
		_, taken, err := q.TryTake(t.Context(), time.Minute)
		require.NoError(t, err)
		require.False(t, taken)
		dead, _, err := q.Lookup(t.Context(), "empty")
		require.NoError(t, err)
		require.Contains(t, dead.Reason, "panic")
	})
}

func TestReleaseInATransactionCancelsContextBeforeNextGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testcluster.Start(t, 3)
		a, b := c.Dial("a"), c.Dial("b")
		lease, err := a.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		leaseCtx := lease.Context()

		c.Net.Block(testnet.AnyHost, "a") // delay the reply to the commit
		time.AfterFunc(time.Second, c.Net.Heal)
		var committing sync.WaitGroup
		defer committing.Wait()
		committing.Go(func() {
			assert.NoError(t, a.Update(leaseCtx, func(tx *engine.Tx) error {
				lease.In(tx).Release()
				return nil
			}))
		})
		_, err = b.Lock("l").Acquire(t.Context())
		require.NoError(t, err)
		require.Error(t, leaseCtx.Err())
	})
}
