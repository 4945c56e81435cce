package bench

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/redis/rueidis"
)

// startReplicated starts a primary and two replicas, all with appendfsync always.
func (p redisProgram) startReplicated(b *testing.B) redisClient {
	addr := p.startSynced(b, "--repl-diskless-sync-delay", "0")
	r := dialRedis(b, addr, 0)
	r.replicated = true
	for range 2 {
		p.startSynced(b, "--replicaof", "127.0.0.1", parsePort(addr))
	}
	waitUntil(b, "the replicas", func() error {
		replies := r.DoMulti(b.Context(),
			r.B().Incr().Key("ready").Build(),
			r.B().Arbitrary("WAIT", "2", "100").Blocking(),
			// The timeout exceeds the one-second interval of a replica's periodic ACKs; see
			// writeDurably.
			r.B().Waitaof().Numlocal(1).Numreplicas(2).Timeout(1200).Build())
		synced, err := replies[2].AsIntSlice()
		return checkResult(slices.Equal(synced, []int64{1, 2}), err, "the replicas have not fsynced")
	})
	return r
}

// writeDurably sends commands and WAITAOF 1 1 in one round trip. WAITAOF blocks its connection, so
// rueidis takes one from its pool.
//
// A replica replies to the primary's GETACK before it fsyncs, and sends no further ACK until the
// next GETACK or for one second. WAIT triggers the first GETACK, so that the fsync is complete when
// WAITAOF triggers the second.
func writeDurably(ctx context.Context, c rueidis.Client, commands ...rueidis.Completed) []rueidis.RedisResult {
	n := len(commands)
	replies := c.DoMulti(ctx, append(commands,
		c.B().Arbitrary("WAIT", "1", "0").Blocking(),
		c.B().Arbitrary("WAITAOF", "1", "1", "0").Blocking())...)
	synced, err := replies[n+1].AsIntSlice()
	if err := checkResult(err == nil && slices.Min(synced) >= 1, err, "WAITAOF returned early"); err != nil {
		return slices.Repeat([]rueidis.RedisResult{rueidis.NewErrorResult(err)}, n)
	}
	return replies[:n]
}

// startWaitAOF uses WAITAOF in the usual way: each caller waits for its own write, on a dedicated
// connection.
func startWaitAOF(b *testing.B) redisClient {
	r := redisServer.startReplicated(b)
	// A connection carries one write at a time. With rueidis's default ring of 1,024 entries and 1
	// MiB of buffers, opening a thousand connections stalls this process until a Tenon leader in it
	// steps down.
	options := newRedisOptions(r.addr, 0)
	options.RingScaleEachConn, options.ReadBufferEachConn, options.WriteBufferEachConn = 2, 32<<10, 32<<10
	pool := dialRedisWithOptions(b, options).Client
	r.write = func(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
		return writeDurably(ctx, pool, command)[0]
	}
	return r
}

// startGroupCommit adds group commit in the client: the writes that arrive during one round trip share
// the next round trip and its WAITAOF.
func (p redisProgram) startGroupCommit(b *testing.B) redisClient {
	type request struct {
		command rueidis.Completed
		reply   chan rueidis.RedisResult
	}
	r := p.startReplicated(b)
	requests := make(chan request, 1024)
	ctx := context.WithoutCancel(b.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			var group []request
			select {
			case first := <-requests:
				group = append(group, first)
			case <-b.Context().Done():
				return
			}
			// Yield, so that callers that just received a reply can join the group.
			for runtime.Gosched(); len(requests) > 0; runtime.Gosched() {
				for range len(requests) {
					group = append(group, <-requests)
				}
			}
			commands := make([]rueidis.Completed, len(group), len(group)+2)
			for i, req := range group {
				commands[i] = req.command
			}
			for i, reply := range writeDurably(ctx, r.Client, commands...) {
				group[i].reply <- reply
			}
		}
	})
	b.Cleanup(sender.Wait)

	r.write = func(_ context.Context, command rueidis.Completed) rueidis.RedisResult {
		reply := make(chan rueidis.RedisResult, 1)
		requests <- request{command, reply}
		return <-reply
	}
	return r
}
