package rpc

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// A fakeNode serves one connection, and replies to each request immediately.
type fakeNode struct {
	*Server
	*Backpressure // of its simulated request queue
	handle        func(machine.Request) []byte
	received      atomic.Int64
	done          chan struct{}
	serveErr      chan error // what Serve returned
}

func startFakeNode(conn net.Conn, handle func(machine.Request) []byte) *fakeNode {
	n := &fakeNode{Server: NewServer(), Backpressure: NewBackpressure(0), handle: handle, done: make(chan struct{}), serveErr: make(chan error, 1)}
	go func() { n.serveErr <- n.Serve(conn, n) }()
	return n
}

func (n *fakeNode) Done() <-chan struct{}       { return n.done }
func (*fakeNode) SetReplyBacklog(*Backpressure) {}
func (n *fakeNode) Close()                      { close(n.done) }
func (n *fakeNode) Send(list []machine.Request) {
	for _, r := range list {
		n.received.Add(1)
		n.Deliver([]machine.Reply{r.NewReply(n.handle(r))})
	}
}

func echoRequest(r machine.Request) []byte { return r.Op }

func encodeFrame(list ...machine.Request) []byte {
	return wire.AppendFrame(nil, func(c *wire.Codec) { requestCodec.listFields(c, &list, len(list)) })
}

func TestRequestsAndRepliesRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		n := startFakeNode(serverEnd, echoRequest)
		var expected, actual []machine.Reply
		upstream := NewClient(t.Context(), clientEnd, func(list []machine.Reply) { actual = append(actual, list...) })
		defer upstream.Close()

		time.Sleep(2 * serverReadTimeout) // pings keep an idle connection open
		for i := range 2*maxFrameMessages + 1 {
			r := machine.Request{Session: 1, Slot: uint32(i), Seq: uint64(i), Op: []byte{byte(i)}}
			if i == 100 {
				r.Op = make([]byte, validate.MaxRequest)
			}
			upstream.Send([]machine.Request{r})
			expected = append(expected, r.NewReply(r.Op))
		}
		synctest.Wait()
		slices.SortFunc(actual, func(a, b machine.Reply) int { return cmp.Compare(a.Seq, b.Seq) })
		require.Equal(t, expected, actual)

		n.Close()
		<-upstream.Done()
		require.Error(t, <-n.serveErr)
	})
}

func TestUnresponsivePeerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		newUnresponsiveConn := func() net.Conn {
			clientEnd, serverEnd := testnet.Pipe(t)
			go func() { _, _ = io.Copy(io.Discard, serverEnd) }()
			return clientEnd
		}
		start := time.Now()
		upstream := NewClient(t.Context(), newUnresponsiveConn(), nil)
		<-upstream.Done()
		upstream.Close()
		require.Equal(t, clientReadTimeout, time.Since(start))

		start = time.Now()
		require.ErrorIs(t, <-startFakeNode(newUnresponsiveConn(), echoRequest).serveErr, os.ErrDeadlineExceeded)
		require.Equal(t, serverReadTimeout, time.Since(start))
	})
}

func TestSlowFrameDoesNotTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		n := startFakeNode(serverEnd, echoRequest)
		defer n.Close()
		go func() { _, _ = io.Copy(io.Discard, clientEnd) }()
		for _, b := range encodeFrame(machine.Request{Seq: 1}) {
			time.Sleep(serverReadTimeout - time.Second)
			_, err := clientEnd.Write([]byte{b})
			require.NoError(t, err)
		}
		synctest.Wait()
		require.EqualValues(t, 1, n.received.Load())
	})
}

func TestPeerThatNeverReadsCostsBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		body := make([]byte, MaxSmallResult)
		n, start := startFakeNode(serverEnd, func(machine.Request) []byte { return body }), time.Now()
		for frame := encodeFrame(make([]machine.Request, maxFrameMessages)...); ; {
			if _, err := clientEnd.Write(frame); err != nil {
				break
			}
		}
		require.Error(t, <-n.serveErr)
		require.Zero(t, time.Since(start))
		require.Less(t, n.replyQueue.queuedBytes.Load(), int64(disconnectThreshold+2*MaxSmallResult))
	})
}

func TestPeerThatNeverReadsHitsWriteTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		n, start := startFakeNode(serverEnd, echoRequest), time.Now()
		for frame := encodeFrame(machine.Request{}); ; time.Sleep(time.Second) {
			if _, err := clientEnd.Write(frame); err != nil {
				break
			}
		}
		require.Error(t, <-n.serveErr)
		require.InDelta(t, writeTimeout, time.Since(start), float64(time.Second))
	})
}

func TestBacklogPrioritizesSmallResultsAndShedsTheRest(t *testing.T) {
	s := NewServer()
	large := machine.Reply{Slot: 1, Seq: 2, Body: make([]byte, highWatermark/2)}
	small := machine.Reply{Slot: 3, Seq: 4, Body: []byte{0}}
	event := machine.Reply{Kind: machine.ReplyEvent, Slot: 5, Seq: 6, Event: &machine.Event{Value: string(large.Body)}}
	s.Deliver([]machine.Reply{large, large, large, small, event, event, event, event, event, event, event})
	require.Equal(t, []machine.Reply{small}, s.replyQueue.priority)
	require.Equal(t, machine.Reply{Kind: machine.ReplyRetry, Slot: 1, Seq: 2}, s.replyQueue.queue[2])
	require.Equal(t, machine.ReplyEvent, s.replyQueue.queue[8].Kind)
	require.Equal(t, machine.Reply{Kind: machine.ReplyEventCount, Slot: 5, Seq: 6}, s.replyQueue.queue[9])
}

func TestBackpressureStopsReadingRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		n := startFakeNode(serverEnd, echoRequest)
		defer n.Close()
		n.Add(1)
		small, large := encodeFrame(machine.Request{}), encodeFrame(machine.Request{Op: make([]byte, maxFrameBytes)})
		go func() { _, _ = clientEnd.Write(bytes.Join([][]byte{small, small, large, small}, nil)) }()
		synctest.Wait()
		require.EqualValues(t, 3, n.received.Load())
		n.Add(-1)
		synctest.Wait()
		require.EqualValues(t, 4, n.received.Load())
	})
}

func TestThrottleEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backpressure, start := NewBackpressure(10), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, step := range []struct {
			bytes         int
			expectedDelay time.Duration
		}{{10, 0}, {1, time.Second}} {
			backpressure.Add(step.bytes)
			backpressure.Throttle(ctx)
			require.Equal(t, step.expectedDelay, time.Since(start))
		}
	})
}

// serveBytes returns the error of Serve for a peer that sends data and disconnects.
func serveBytes(t *testing.T, data []byte) (err error) {
	synctest.Test(t, func(t *testing.T) {
		clientEnd, serverEnd := testnet.Pipe(t)
		n := startFakeNode(serverEnd, echoRequest)
		_, _ = clientEnd.Write(data)
		synctest.Wait()
		clientEnd.Close()
		err = <-n.serveErr
	})
	return err
}

func TestMalformedFrameEndsTheConnection(t *testing.T) {
	for name, data := range map[string][]byte{
		"too long":       {0xff, 0xff, 0xff, 0xff},
		"too many items": encodeFrame(make([]machine.Request, maxFrameMessages+1)...),
		"truncated":      {2, 0, 0, 0, 1, 0},
	} {
		require.ErrorIs(t, serveBytes(t, data), wire.ErrMalformed, name)
	}
}

func FuzzServe(codec *testing.F) {
	codec.Add(append(encodeFrame(), encodeFrame(machine.Request{Session: 1, Slot: 2, Seq: 3, Op: []byte("op")})...))
	codec.Fuzz(func(t *testing.T, data []byte) { require.Error(t, serveBytes(t, data)) })
}

func FuzzReplies(codec *testing.F) {
	list := []machine.Reply{{Slot: 1, Seq: 2, Body: []byte("result")}, {Kind: machine.ReplyEvent, Event: &machine.Event{Name: "news", Value: "text"}}}
	codec.Add(wire.Marshal(func(c *wire.Codec) { replyCodec.listFields(c, &list, maxFrameMessages) }))
	codec.Fuzz(func(t *testing.T, data []byte) {
		var first, second []machine.Reply
		fields := func(list *[]machine.Reply) func(*wire.Codec) {
			return func(c *wire.Codec) { replyCodec.listFields(c, list, maxFrameMessages) }
		}
		if wire.Decode(data, fields(&first)) == nil {
			require.NoError(t, wire.Decode(wire.Marshal(fields(&first)), fields(&second)))
			require.Equal(t, first, second)
		}
	})
}
