package leader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/raft/fsm"
	"github.com/tenon/tenon/internal/validate"
)

func TestNoOpSkipsLogOnlyIfNoEarlierRequestCanAffectIt(t *testing.T) {
	loop := &Loop{
		ctx: t.Context(), config: Config{Metrics: new(Metrics)}, fsm: fsm.New(fsm.Config{}), version: machine.Version,
		clock: clock.Resume(clock.Timestamp{}, time.Time{}), quorum: &readIndexQuorum{new(Prober)}, queue: newRequestQueue(),
	}
	m := loop.fsm.Machine()
	require.NoError(t, m.Apply(&machine.Entry{TermStart: true, Version: machine.Version, MaxMemory: validate.DefaultMaxMemory}, nil))
	session, _, err := machine.OpOpenSession.ApplyDirect(m, 0, &machine.OpenSession{Name: "engine", Timeout: time.Hour})
	require.NoError(t, err)

	replyCount := 0
	conn := loop.NewClientConn(func(replies []machine.Reply) { replyCount += len(replies) })
	// send reports whether the request got its reply without the log.
	send := func(slot uint32, seq uint64, call machine.Call) bool {
		replyCount = 0
		conn.Send([]machine.Request{{Session: uint64(session), Slot: slot, Seq: seq, Op: machine.Encode(nil, call)}})
		return replyCount == 1
	}
	applyQueued := func() {
		var entry machine.Entry
		writes, _ := loop.queue.dequeueBatch()
		for _, write := range writes {
			entry.Requests = append(entry.Requests, write.Request)
		}
		require.NoError(t, m.Apply(&entry, func(int, machine.Reply) {}))
	}
	emptyTake := machine.OpTake.Bind(machine.Take{Queue: "queue", Visibility: time.Minute, Max: 1})

	require.False(t, send(0, 1, emptyTake), "an older engine does not say which requests it resends")
	conn.Send([]machine.Request{{Op: machine.Encode(nil, machine.OpStartConnection.Bind(machine.StartConnection{FirstSeq: 3}))}})
	require.False(t, send(1, 2, emptyTake), "the request may have been sent on an earlier connection")
	require.True(t, send(2, 3, emptyTake))

	require.False(t, send(1, 5, machine.OpCancelRequest.Bind(machine.CancelRequest{Seq: 4})))
	require.False(t, send(2, 6, emptyTake), "the cancellation may return a message")
	applyQueued()
	require.True(t, send(3, 7, emptyTake))
	require.False(t, send(1, 4, emptyTake), "the request was cancelled")
	require.False(t, send(2, 6, emptyTake), "the request has a stored result")

	session++
	require.False(t, send(3, 8, emptyTake), "the session does not exist")
}
