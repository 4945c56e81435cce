package httplimit_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenon/tenon/httplimit"
)

func getForwardedKey(remoteAddr string, headers ...string) string {
	key := httplimit.ByForwardedIP(netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10"))
	return key(&http.Request{RemoteAddr: remoteAddr, Header: http.Header{"X-Forwarded-For": headers}})
}

func TestForwardedForIsTrustedOnlyFromProxies(t *testing.T) {
	const proxy, client, forged = "10.0.0.1:999", "192.0.2.1", "198.51.100.1"
	for name, key := range map[string]string{
		"one proxy":         getForwardedKey(proxy, client),
		"two proxies":       getForwardedKey(proxy, client+", 10.0.0.2"),
		"no proxy":          getForwardedKey(client+":999", forged),
		"forged entry":      getForwardedKey(proxy, forged+","+client),
		"forged line":       getForwardedKey(proxy, forged, client, "10.0.0.2"),
		"entry with a port": getForwardedKey(proxy, client+":80"),
		"IPv4 within IPv6":  getForwardedKey("[::ffff:10.0.0.1]:999", "::ffff:"+client),
		"proxy with a zone": getForwardedKey("[fe80::1%eth0]:999", client),
		"invalid entries":   getForwardedKey(proxy, "unknown,,"+client),
	} {
		assert.Equal(t, client, key, name)
	}
	assert.Equal(t, "10.0.0.1", getForwardedKey(proxy))
	assert.Equal(t, "10.0.0.1", getForwardedKey(proxy, forged+", unknown"))
	assert.Equal(t, "10.0.0.2", getForwardedKey(proxy, "10.0.0.2"))
	assert.Equal(t, "2001:db8::/64", getForwardedKey(proxy, "2001:db8::7"))
	assert.Equal(t, "@", getForwardedKey("@"))
	assert.Equal(t, "pipe", getForwardedKey("pipe", forged))
}

func FuzzClientCannotChooseItsKey(f *testing.F) {
	f.Add("10.0.0.2, [::1]:80,")
	f.Fuzz(func(t *testing.T, forged string) {
		assert.Equal(t, "192.0.2.1", getForwardedKey("10.0.0.1:999", forged+", 192.0.2.1"))
		assert.NotEmpty(t, getForwardedKey("10.0.0.1:999", forged))
	})
}
