package adminrpc

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/net/handshake"
	"github.com/tenon/tenon/internal/wire"
)

func FuzzMessagesRoundTrip(f *testing.F) {
	var request, response bytes.Buffer
	require.NoError(f, Request{}.Send(&request))
	require.NoError(f, NewErrorResponse(io.EOF).Send(&response))
	f.Add(request.Bytes())
	f.Add(response.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		requireRoundTrip(t, data, (*Request).fields)
		requireRoundTrip(t, data, (*Response).fields)
	})
}

// requireRoundTrip requires that data, if it decodes, encodes to an equal message.
func requireRoundTrip[T any](t *testing.T, data []byte, fields func(*T, *wire.Codec)) {
	var expected, actual T
	encode := func(c *wire.Codec) { fields(&expected, c) }
	if handshake.ReadMessage(bytes.NewReader(data), encode) == nil {
		require.NoError(t, wire.Decode(wire.Append(nil, encode), func(c *wire.Codec) { fields(&actual, c) }))
		require.Equal(t, expected, actual)
	}
}
