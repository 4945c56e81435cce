//go:build unix

package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cli/console"
	"github.com/tenon/tenon/internal/server"
	"github.com/tenon/tenon/internal/testutil/testports"
)

const (
	secret      = "0123456789abcdef-the-right-one"
	wrongSecret = "0123456789abcdef-the-wrong-one"
)

func serveOnEveryPort(sh shell) *process {
	return sh.start("serve", "--listen", anyPort, "--redis", anyPort, "--http", anyPort, "--log-level", "debug")
}

func dialTCP(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return conn
}

// sendRedisCommand sends an inline Redis command, and returns the first line of the reply, if any.
func sendRedisCommand(conn net.Conn, command string) string {
	fmt.Fprint(conn, command, "\r\n")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line)
}

// getHTTPStatus returns the status code of a GET of url, or 0 if there is no response.
func getHTTPStatus(t *testing.T, url, password string, tlsConfig *tls.Config) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	if password != "" {
		request.SetBasicAuth("", password)
	}
	response, err := (&http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// assertAccessDenied asserts that data, status, backup and join requests to node's member port are
// denied.
func (s shell) assertAccessDenied(node *process) {
	s.t.Helper()
	for _, args := range []string{"key set k unauthorized", "status", "backup file", "serve --log-level error --id n2 --listen " + testports.Reserve(s.t, 1)[0] + " --join " + node.waitForListenAddr()} {
		s.start(strings.Fields(args)...).assertFailure(console.ExitFailed, "access denied")
	}
}

func TestWrongOrMissingSecretIsRejectedOnEveryPort(t *testing.T) {
	t.Parallel()
	node := serveOnEveryPort(shell{t, []string{"TENON_SECRET_FILE=" + writeFile(t, secret+"\r\n")}})
	sh := newShell(t, node.waitForListenAddr(), "TENON_SECRET_FILE="+writeFile(t, secret))
	sh.run("key", "set", "k", "owner")

	newShell(t, node.waitForListenAddr()).assertAccessDenied(node)
	newShell(t, node.waitForListenAddr(), "TENON_SECRET_FILE="+writeFile(t, wrongSecret)).assertAccessDenied(node)

	redis := dialTCP(t, node.waitForAddr("redis"))
	assert.Contains(t, sendRedisCommand(redis, "GET k"), "-NOAUTH")
	assert.Contains(t, sendRedisCommand(redis, "AUTH "+wrongSecret), "-WRONGPASS")
	assert.Contains(t, sendRedisCommand(redis, "SET k unauthorized"), "-NOAUTH")
	assert.Equal(t, "+OK", sendRedisCommand(redis, "AUTH "+secret))
	assert.Equal(t, ":5", sendRedisCommand(redis, "STRLEN k"))

	baseURL := "http://" + node.waitForAddr("http")
	for _, path := range []string{"/", "/?stats", "/metrics"} {
		assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, baseURL+path, "", nil), path)
		assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, baseURL+path, wrongSecret, nil), path)
		assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+path, secret, nil), path)
	}
	assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/healthz", "", nil))
	assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/readyz", "", nil))

	assert.Equal(t, "owner\n", sh.run("key", "get", "k"))
	node.stop()
	assert.NotContains(t, node.stderr.String(), "0123456789abcdef")
}

// newCertificate creates a self-signed certificate for 127.0.0.1, which is also its own CA.
func newCertificate(t *testing.T) server.CredentialFiles {
	publicKey, key, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, publicKey, key)
	require.NoError(t, err)
	privateKeyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	path := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	return server.CredentialFiles{Cert: path, CA: path, Key: writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateKeyDER})))}
}

func getCredentialEnv(f server.CredentialFiles) []string {
	return []string{"TENON_SECRET_FILE=" + f.Secret, "TENON_TLS_CERT=" + f.Cert, "TENON_TLS_KEY=" + f.Key, "TENON_TLS_CA=" + f.CA}
}

func loadTLSConfig(t *testing.T, f server.CredentialFiles) *tls.Config {
	t.Helper()
	credentials, err := f.Read()
	require.NoError(t, err)
	credentials.TLS.ServerName = "127.0.0.1"
	return credentials.TLS
}

func TestMutualTLSProtectsEveryPort(t *testing.T) {
	t.Parallel()
	trusted, untrusted := newCertificate(t), newCertificate(t)
	untrusted.CA = trusted.CA
	node := serveOnEveryPort(shell{t, getCredentialEnv(trusted)})
	newShell(t, node.waitForListenAddr(), getCredentialEnv(trusted)...).run("key", "set", "k", "owner")
	newShell(t, node.waitForListenAddr()).assertAccessDenied(node)
	newShell(t, node.waitForListenAddr(), getCredentialEnv(untrusted)...).assertAccessDenied(node)

	redis, baseURL := node.waitForAddr("redis"), "https://"+node.waitForAddr("http")
	noClientCert := loadTLSConfig(t, trusted)
	noClientCert.Certificates = nil
	assert.NotContains(t, sendRedisCommand(dialTCP(t, redis), "SET k unauthorized"), "OK")
	for _, untrustedConfig := range []*tls.Config{noClientCert, loadTLSConfig(t, untrusted)} {
		assert.Empty(t, sendRedisCommand(tls.Client(dialTCP(t, redis), untrustedConfig), "SET k unauthorized"))
		assert.NotEqual(t, http.StatusOK, getHTTPStatus(t, baseURL+"/metrics", "", untrustedConfig))
	}
	assert.Equal(t, ":5", sendRedisCommand(tls.Client(dialTCP(t, redis), loadTLSConfig(t, trusted)), "STRLEN k"))
	assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/metrics", "", loadTLSConfig(t, trusted)))
	assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/healthz", "", noClientCert))
}

func TestCertificatesEncryptTheSecretOnTheRedisAndHTTPPorts(t *testing.T) {
	t.Parallel()
	certAndSecret := newCertificate(t)
	certAndSecret.Secret = writeFile(t, secret)
	node := serveOnEveryPort(shell{t, getCredentialEnv(certAndSecret)})
	newShell(t, node.waitForListenAddr(), getCredentialEnv(certAndSecret)...).run("key", "set", "k", "owner")
	newShell(t, node.waitForListenAddr(), "TENON_SECRET_FILE="+certAndSecret.Secret).assertAccessDenied(node)

	assert.NotContains(t, sendRedisCommand(dialTCP(t, node.waitForAddr("redis")), "AUTH "+secret), "OK")
	assert.NotEqual(t, http.StatusOK, getHTTPStatus(t, "http://"+node.waitForAddr("http")+"/metrics", secret, nil))

	noClientCert, baseURL := loadTLSConfig(t, certAndSecret), "https://"+node.waitForAddr("http")
	noClientCert.Certificates = nil
	for _, clientConfig := range []*tls.Config{noClientCert, loadTLSConfig(t, certAndSecret)} {
		redis := tls.Client(dialTCP(t, node.waitForAddr("redis")), clientConfig)
		assert.Contains(t, sendRedisCommand(redis, "GET k"), "-NOAUTH")
		assert.Contains(t, sendRedisCommand(redis, "AUTH "+wrongSecret), "-WRONGPASS")
		assert.Equal(t, "+OK", sendRedisCommand(redis, "AUTH "+secret))
		assert.Equal(t, ":5", sendRedisCommand(redis, "STRLEN k"))

		assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, baseURL+"/metrics", "", clientConfig))
		assert.Equal(t, http.StatusUnauthorized, getHTTPStatus(t, baseURL+"/metrics", wrongSecret, clientConfig))
		assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/metrics", secret, clientConfig))
		assert.Equal(t, http.StatusOK, getHTTPStatus(t, baseURL+"/healthz", "", clientConfig))
	}
}

func TestHTTPRequestHasNoEffectOnRaftAndRedisPorts(t *testing.T) {
	t.Parallel()
	node := serveOnEveryPort(shell{t: t})
	sh := newShell(t, node.waitForListenAddr())
	sh.run("key", "set", "k", "owner")
	for _, addr := range []string{node.waitForListenAddr(), node.waitForAddr("redis")} {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodOptions} {
			request, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+"/", strings.NewReader("\r\nGET k\r\nSET k page\r\n"))
			require.NoError(t, err)
			request.Header.Set("Origin", "http://localhost")
			request.Header.Set("Content-Type", "text/plain")
			conn := dialTCP(t, addr)
			_ = request.Write(conn) // the node may close the connection first
			reply, err := io.ReadAll(conn)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			assert.NotRegexp(t, `owner|HTTP/1\.. 2`, string(reply))
		}
	}
	assert.Equal(t, "owner\n", sh.run("key", "get", "k"))
}
