package handshake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/net/auth"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/internal/wire"
)

// openOverConn calls Dialer.Open with a Dial function that returns conn.
func openOverConn(t *testing.T, conn net.Conn, request Request) (net.Conn, Response, error) {
	return Dialer{Dial: func(context.Context, string) (net.Conn, error) { return conn, nil }}.Open(t.Context(), "127.0.0.1:1", request)
}

func newSampleResponse(accepted bool) Response {
	return Response{
		Accepted: accepted,
		Member: cluster.MemberInfo{
			ClusterID: "c", Name: "n1", JoinIndex: 1, Version: 1, NewAddr: "127.0.0.1:3", InitialDirectoryIDs: map[cluster.ServerName]string{"n1": "f1", "n2": "f2"},
			Configuration: cluster.Configuration{Index: 7, Servers: []cluster.Server{{Name: "n1", Addr: "127.0.0.1:1", Voter: true}}},
		},
		Status: cluster.Status{
			ID: "n1", Cluster: "c", Leader: "n2", Term: 3, Applied: 4, Memory: 5, MaxMemory: 6,
			Members: []cluster.Member{{ID: "n1", Addr: "127.0.0.1:1"}, {ID: "n2", Addr: "127.0.0.1:2", Role: cluster.Leader, Reachable: true, Lag: 1}},
		},
	}
}

func TestHandshake(t *testing.T) {
	for _, accepted := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			clientEnd, serverEnd := testnet.Pipe(t)
			expected := newSampleResponse(accepted)
			request := Request{Type: ConnRaft, Member: expected.Member}
			go func() {
				serverConn, err := Accept(serverEnd, auth.Credentials{}, func(actual Request) Response { assert.Equal(t, request, actual); return expected })
				assert.NoError(t, err)
				assert.Equal(t, accepted, serverConn != nil)
			}()
			conn, response, err := openOverConn(t, clientEnd, request)
			require.NoError(t, err)
			require.Equal(t, expected, response)
			require.Equal(t, "127.0.0.1:2", response.Status.LeaderAddr())
			require.Equal(t, accepted, conn != nil)

			time.Sleep(time.Hour)
			go func() { _, _ = clientEnd.Read(make([]byte, 1)) }()
			_, err = serverEnd.Write([]byte{0})
			require.Equal(t, accepted, err == nil, "only an accepted connection outlives the handshake: %v", err)
		})
	}
}

func TestIncompatiblePeerErrorNamesTheCause(t *testing.T) {
	for header, expected := range map[string]string{
		magic + string(rune(protocolVersion+1)): fmt.Sprintf("protocol version %d, but this build uses %d", protocolVersion+1, protocolVersion),
		"GET / H":                               "does not use Tenon's protocol",
	} {
		synctest.Test(t, func(t *testing.T) {
			clientEnd, serverEnd := testnet.Pipe(t)
			go func() {
				assert.NoError(t, ReadMessage(serverEnd, new(Request).fields))
				_, _ = io.WriteString(serverEnd, header)
			}()
			_, _, err := openOverConn(t, clientEnd, Request{})
			require.ErrorIs(t, err, ErrIncompatible)
			require.ErrorContains(t, err, expected)

			clientEnd, serverEnd = testnet.Pipe(t)
			go func() {
				_, _ = io.WriteString(clientEnd, header)
				assert.NoError(t, ReadMessage(clientEnd, new(Response).fields), "the incompatible peer must receive the node's version")
			}()
			_, err = Accept(serverEnd, auth.Credentials{}, nil)
			require.ErrorIs(t, err, ErrIncompatible)
			require.ErrorContains(t, err, expected)
		})
	}
}

func TestHandshakeWithUnresponsivePeerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		conn, _ := testnet.Pipe(t)
		_, _, err := openOverConn(t, conn, Request{})
		require.ErrorContains(t, err, "timed out waiting for the response")
		require.Equal(t, Timeout, time.Since(start))

		conn, _ = testnet.Pipe(t)
		_, err = Accept(conn, auth.Credentials{}, nil)
		require.ErrorContains(t, err, "timeout")
	})
}

func TestOversizedRequestIsRejected(t *testing.T) {
	var buf bytes.Buffer
	request := Request{Member: cluster.MemberInfo{ClusterID: strings.Repeat("x", maxMessageBytes)}}
	require.NoError(t, WriteMessage(&buf, request.fields))
	require.ErrorIs(t, ReadMessage(&buf, new(Request).fields), wire.ErrMalformed)
}

func FuzzHandshake(f *testing.F) {
	response := newSampleResponse(true)
	for _, fields := range []func(*wire.Codec){response.fields, (&Request{Type: ConnRequests, Member: response.Member}).fields} {
		var buf bytes.Buffer
		require.NoError(f, WriteMessage(&buf, fields))
		f.Add(buf.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		requireRoundTrip(t, data, (*Request).fields)
		requireRoundTrip(t, data, (*Response).fields)
	})
}

// requireRoundTrip requires that data, if it decodes, encodes to an equal message.
func requireRoundTrip[T any](t *testing.T, data []byte, fields func(*T, *wire.Codec)) {
	var first, second T
	if ReadMessage(bytes.NewReader(data), func(c *wire.Codec) { fields(&first, c) }) != nil {
		return
	}
	var buf bytes.Buffer
	require.NoError(t, WriteMessage(&buf, func(c *wire.Codec) { fields(&first, c) }))
	require.NoError(t, ReadMessage(&buf, func(c *wire.Codec) { fields(&second, c) }))
	require.Equal(t, first, second)
}
