//go:build unix

package main

import (
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cli/console"
)

const password = "123456"

// getLoopbackAddr returns the loopback address of a port that may be bound to all interfaces.
func getLoopbackAddr(t *testing.T, addr string) string {
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	return "127.0.0.1:" + port
}

// assertAcceptsOnlyPassword checks the Redis and HTTP ports, over TLS if tlsConfig is not nil.
func assertAcceptsOnlyPassword(t *testing.T, redisAddr, httpAddr, expected string, tlsConfig *tls.Config) {
	t.Helper()
	redis, scheme := dialTCP(t, getLoopbackAddr(t, redisAddr)), "http://"
	if tlsConfig != nil {
		redis, scheme = tls.Client(redis, tlsConfig), "https://"
	}
	assert.Contains(t, sendRedisCommand(redis, "PING"), "-NOAUTH")
	assert.Contains(t, sendRedisCommand(redis, "AUTH "+secret), "-WRONGPASS")
	assert.Equal(t, "+OK", sendRedisCommand(redis, "AUTH "+expected))
	assert.Equal(t, "+OK", sendRedisCommand(redis, "SET k v"))

	url := scheme + getLoopbackAddr(t, httpAddr) + "/metrics"
	assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, url, "", tlsConfig))
	assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, url, secret, tlsConfig))
	assert.Equal(t, http.StatusOK, getHTTPStatus(t, url, expected, tlsConfig))
}

func TestPasswordProtectsRedisAndHTTPPorts(t *testing.T) {
	t.Parallel()
	secretEnv := []string{"TENON_SECRET_FILE=" + writeFile(t, secret)}
	certificate := newCertificate(t)
	noClientCert := loadTLSConfig(t, certificate)
	noClientCert.Certificates = nil
	for name, c := range map[string]struct {
		addr, password string
		env            []string
		tlsConfig      *tls.Config
	}{
		"password only":               {anyPort, "x", nil, nil},
		"of the maximum length":       {anyPort, strings.Repeat("x", 8<<10), nil, nil},
		"with a secret":               {anyPort, password, secretEnv, nil},
		"with a secret, off loopback": {"0.0.0.0:0", secret + "-not", secretEnv, nil},
		"with certificates":           {anyPort, password, append(getCredentialEnv(certificate), secretEnv...), noClientCert},
	} {
		t.Run(name, func(t *testing.T) {
			node := shell{t, c.env}.start("serve", "--memory", "--listen", anyPort, "--redis", c.addr, "--http", c.addr, "--password-file", writeFile(t, c.password+"\n"))
			assertAcceptsOnlyPassword(t, node.waitForAddr("redis"), node.waitForAddr("http"), c.password, c.tlsConfig)
			node.stop()
		})
	}
}

func TestMemberSecretIsRejectedOffLoopbackWithoutTLS(t *testing.T) {
	t.Parallel()
	addr := "0.0.0.0:" + occupyPort(t) // so that a regression cannot listen on it
	secretEnv := "TENON_SECRET_FILE=" + writeFile(t, secret)
	for _, flag := range []string{"--redis", "--http"} {
		for _, env := range [][]string{{secretEnv}, {secretEnv, "TENON_PASSWORD_FILE=" + writeFile(t, secret+"\n")}} {
			node := shell{t, env}.start("serve", "--listen=", flag, addr)
			node.assertFailure(console.ExitFailed, flag+`: address "`+addr+`" is not on loopback, so clients would send the member secret in clear text; give --password-file`)
			node.assertCleanedUp()
		}
	}
}

func TestPasswordDoesNotOpenMemberPort(t *testing.T) {
	t.Parallel()
	sh := shell{t, []string{"TENON_PASSWORD_FILE=" + writeFile(t, password)}}
	sh.start("serve", "--memory", "--listen", "0.0.0.0:"+occupyPort(t)).assertFailure(console.ExitFailed, "is not on loopback")
}

func TestEmptyPasswordFileIsRejected(t *testing.T) {
	t.Parallel()
	path := writeFile(t, "\n")
	startTenon(t, "serve", "--listen=", "--password-file", path).assertFailure(console.ExitFailed, "--password-file: "+path+" is empty")
}

func TestClusterCommandPassesPasswordToNodes(t *testing.T) {
	t.Parallel()
	cluster := shell{t, []string{"TENON_PASSWORD_FILE=" + writeFile(t, password)}}.start("cluster")
	cluster.waitForOutput("Ctrl-C stops the nodes")
	httpAddrs := cluster.waitForOutput(`http://(\S+)/`)
	for i, redisAddr := range cluster.waitForOutput(`redis-cli --askpass -u redis://(\S+)`) {
		assertAcceptsOnlyPassword(t, redisAddr[1], httpAddrs[i][1], password, nil)
	}
	cluster.stop()
	cluster.assertCleanedUp()
}
