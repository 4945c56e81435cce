package session

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/testutil/testlimits"
	"github.com/tenon/tenon/internal/validate"
)

// A fakeLeader records requests, and replies only when a test calls receive.
type fakeLeader struct {
	receive func([]machine.Reply)

	mu       sync.Mutex
	requests []machine.Request
}

func (leader *fakeLeader) Connect(_ context.Context, receive func([]machine.Reply)) (machine.Conn, error) {
	leader.receive = receive
	return leader, nil
}

func (*fakeLeader) Done() <-chan struct{} { return nil }
func (*fakeLeader) Close()                {}

func (leader *fakeLeader) Send(list []machine.Request) {
	leader.mu.Lock()
	defer leader.mu.Unlock()
	leader.requests = append(leader.requests, list...)
}

// drainRequests returns the requests sent since its previous call.
func (leader *fakeLeader) drainRequests() (requests []machine.Request) {
	synctest.Wait()
	leader.mu.Lock()
	defer leader.mu.Unlock()
	requests, leader.requests = leader.requests, nil
	return requests
}

// A startCallFunc starts a call, and returns a channel that receives its error.
type startCallFunc func(context.Context, machine.Call) <-chan error

func runWithFakeLeader(t *testing.T, test func(t *testing.T, leader *fakeLeader, c *Client, startCall startCallFunc)) {
	synctest.Test(t, func(t *testing.T) {
		leader := new(fakeLeader)
		c := Start(Config{Backend: leader, Logger: slog.New(slog.DiscardHandler)})
		defer c.Close()
		leader.drainRequests() // those that start a connection
		test(t, leader, c, func(ctx context.Context, call machine.Call) <-chan error {
			s, done := &Session{client: c, id: 1}, make(chan error, 1)
			if call.Kind() != machine.Write {
				s = nil
			}
			go func() { done <- c.roundTrip(ctx, s, call) }()
			synctest.Wait()
			return done
		})
	})
}

func newSetCall(bytes int64) machine.Call {
	return machine.OpSet.Bind(machine.Set{Name: "k", Value: string(make([]byte, bytes))})
}

func newReleaseCall() machine.Call {
	return machine.OpRelease.Bind(machine.LeaseRef{Name: string(make([]byte, validate.MaxName))})
}

func TestLimitsOfAnEngine(t *testing.T) {
	probes := map[string]func(t *testing.T, leader *fakeLeader, c *Client, startCall startCallFunc, n int64){
		"In-flight calls": func(t *testing.T, leader *fakeLeader, c *Client, startCall startCallFunc, n int64) {
			c.slots = slices.Repeat([]*slot{{}}, int(n-1)) // none is free
			startCall(t.Context(), newSetCall(0))
			require.ErrorIs(t, <-startCall(t.Context(), newSetCall(0)), validate.ErrTooLarge)
			startCall(t.Context(), newReleaseCall())
			startCall(t.Context(), machine.OpUnsubscribe.Bind(1))
			require.Len(t, leader.drainRequests(), 3)
		},
		"In-flight requests": func(t *testing.T, leader *fakeLeader, _ *Client, startCall startCallFunc, n int64) {
			for _, bytes := range []int64{n/2 - 64, n/2 - 64, largeRequestBytes} {
				startCall(t.Context(), newSetCall(bytes))
			}
			sent := leader.drainRequests()
			require.Len(t, sent, 2)
			startCall(t.Context(), newReleaseCall())
			startCall(t.Context(), machine.OpTake.Bind(machine.Take{Queue: string(make([]byte, validate.MaxName)), Wait: true}))
			require.Len(t, leader.drainRequests(), 2, "a release and a blocking call bypass the window")
			leader.receive([]machine.Reply{sent[0].NewReply([]byte{0, 0})})
			require.Len(t, leader.drainRequests(), 1)
		},
	}
	testlimits.ForEach(t, "../..", "Engine", probes, func(_ string, limit testlimits.Limit, probe func(*testing.T, *fakeLeader, *Client, startCallFunc, int64)) {
		runWithFakeLeader(t, func(t *testing.T, leader *fakeLeader, c *Client, startCall startCallFunc) {
			probe(t, leader, c, startCall, limit.LastAllowed)
		})
	})
}

func TestCanceledCallsStayWithinTheWindow(t *testing.T) {
	for _, call := range []machine.Call{newSetCall(validate.MaxName), machine.OpGet.Bind(machine.Key{Name: string(make([]byte, validate.MaxName))})} {
		runWithFakeLeader(t, func(t *testing.T, leader *fakeLeader, _ *Client, startCall startCallFunc) {
			var err error
			for range 2 * windowBytes / validate.MaxName {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				err = <-startCall(ctx, call)
				cancel()
			}
			require.ErrorIs(t, err, ErrNotApplied)
			bytes := 0
			for _, request := range leader.drainRequests() {
				bytes += len(request.Op)
			}
			require.LessOrEqual(t, bytes, windowBytes)
		})
	}
}

func TestConcurrentReadRetriesAreBounded(t *testing.T) {
	runWithFakeLeader(t, func(t *testing.T, leader *fakeLeader, _ *Client, startCall startCallFunc) {
		for range 3 * maxReadRetries {
			startCall(t.Context(), machine.OpCountKeys.Bind(0))
		}
		for _, r := range leader.drainRequests() {
			leader.receive([]machine.Reply{{Kind: machine.ReplyRetry, Slot: r.Slot, Seq: r.Seq}})
		}
		for range 3 {
			retried := leader.drainRequests()
			require.Len(t, retried, maxReadRetries)
			for _, r := range retried {
				leader.receive([]machine.Reply{r.NewReply([]byte{0, 0})})
			}
		}
		require.Empty(t, leader.drainRequests())
	})
}

func TestEvictedResultIsUnknownExceptForTake(t *testing.T) {
	runWithFakeLeader(t, func(t *testing.T, leader *fakeLeader, _ *Client, startCall startCallFunc) {
		committed := startCall(t.Context(), machine.OpCommit.Bind(machine.Commit{}))
		taken := startCall(t.Context(), machine.OpTake.Bind(machine.Take{}))
		for _, r := range leader.drainRequests() {
			leader.receive([]machine.Reply{r.NewReply(machine.EncodeError(validate.ErrResultEvicted))})
		}
		require.ErrorIs(t, <-committed, ErrUnknown)
		require.Len(t, leader.drainRequests(), 1)
		require.Empty(t, taken)
	})
}
