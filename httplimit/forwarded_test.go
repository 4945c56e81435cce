package httplimit_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/httplimit"
)

func TestProxyOnAUnixSocketIsTrusted(t *testing.T) {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir can exceed the maximum length of a socket path
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "server")}
	listener, err := net.ListenUnix("unix", address)
	require.NoError(t, err)
	key := httplimit.ByForwardedIP()
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, key(r))
	})}}
	server.Start()
	defer server.Close()

	for expected, proxyAddress := range map[string]*net.UnixAddr{
		"192.0.2.1": nil,
		"192.0.2.2": {Net: "unix", Name: filepath.Join(dir, "proxy")},
	} {
		transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.DialUnix("unix", proxyAddress, address)
		}}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/", nil)
		require.NoError(t, err)
		request.Header.Set("X-Forwarded-For", "198.51.100.1, "+expected)
		response, err := transport.RoundTrip(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, expected, string(body))
	}
}

func TestAddressNotations(t *testing.T) {
	for notation, expected := range map[string]string{
		"[2001:db8:1:2::7]":                    "2001:db8:1:2::/64",
		"[2001:DB8:1:2::7]:443":                "2001:db8:1:2::/64",
		`"[2001:db8:1:2::7]:443"`:              "2001:db8:1:2::/64",
		"2001:db8:1:2::7:54321":                "2001:db8:1:2::/64",
		"2001:db8:1:2:3:4:5:6:443":             "2001:db8:1:2::/64",
		"::ffff:192.0.2.45:443":                "192.0.2.45",
		"\t192.0.2.45:_port ":                  "192.0.2.45",
		"192.0.2.45, unix:":                    "192.0.2.45",
		"192.0.2.45, @, 10.0.0.2":              "192.0.2.45",
		"64:ff9b::c000:22d":                    "192.0.2.45",
		"[64:ff9b::192.0.2.45]:80":             "192.0.2.45",
		"192.0.2.45, 64:ff9b::10.0.0.2":        "10.0.0.2", // a translated client is not a proxy
		"64:ff9b:1::c000:22d":                  "64:ff9b:1::c000:22d",
		"64:ff9b:1:c000:2:2d00::":              "64:ff9b:1:c000:2:2d00::",
		"::192.0.2.45":                         "192.0.2.45",
		"::ffff:0:192.0.2.45":                  "192.0.2.45",
		"2002:c000:22d:1234::1":                "192.0.2.45",
		"2001:0:4136:e378:8000:63bf:3fff:fdd2": "192.0.2.45",
	} {
		for _, proxy := range []string{"10.0.0.1:999", "@", ""} {
			assert.Equal(t, expected, getForwardedKey(proxy, notation), "%q from %q", notation, proxy)
		}
	}
	assert.Equal(t, "192.0.2.45", httplimit.ByIP(&http.Request{RemoteAddr: "[64:ff9b::c000:22d]:80"}))
}

func getKeyBehindProxy(header http.Header) string {
	return httplimit.ByForwardedIP(netip.MustParsePrefix("::ffff:10.0.0.0/104"))(&http.Request{RemoteAddr: "10.0.0.1:999", Header: header})
}

func TestForwardedAndRealIPHeaders(t *testing.T) {
	const forged = "198.51.100.1"
	for _, header := range []http.Header{
		{"Forwarded": {"for=192.0.2.1"}},
		{"Forwarded": {`proto=https; For="192.0.2.1:80";by=10.0.0.1`}},
		{"Forwarded": {"for=" + forged, `for="[::ffff:192.0.2.1]", for=10.0.0.2`}},
		{"Forwarded": {`for=192.0.2.1;host="a\",for=` + forged + `;b\\"`}},
		{"Forwarded": {"for=192.0.2.1"}, "X-Real-Ip": {forged}},
		{"X-Real-Ip": {"192.0.2.1"}},
		{"X-Forwarded-For": {"192.0.2.1"}, "Forwarded": {"for=" + forged}, "X-Real-Ip": {forged}},
	} {
		assert.Equal(t, "192.0.2.1", getKeyBehindProxy(header), "%v", header)
	}
	for _, header := range []http.Header{
		{"Forwarded": {"for=" + forged + ", proto=https"}},
		{"Forwarded": {"for=" + forged + ", for=_hidden"}},
		{"X-Forwarded-For": {"10.0.0.1"}, "Forwarded": {"for=" + forged}},
	} {
		assert.Equal(t, "10.0.0.1", getKeyBehindProxy(header), "%v", header)
	}
}

func FuzzForwardedCannotBeForged(f *testing.F) {
	f.Add(`for="198.51.100.1`, `",for=198.51.100.1;a="\`)
	f.Fuzz(func(t *testing.T, forged, host string) {
		header := http.Header{"Forwarded": {forged, "for=192.0.2.1;host=" + strconv.Quote(host)}}
		assert.Equal(t, "192.0.2.1", getKeyBehindProxy(header))
	})
}
