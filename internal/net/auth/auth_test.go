package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/validate"
)

const testSecret Secret = "0123456789abcdef"

func TestSecretIsRedacted(t *testing.T) {
	var out strings.Builder
	config := struct{ Secret Secret }{testSecret}
	fmt.Fprintf(&out, "%v %+v %#v %s %q %x", config, config, config, testSecret, testSecret, testSecret)
	for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(handler).Info("", "secret", testSecret, "config", config)
	}
	require.Equal(t, 10, strings.Count(out.String(), redacted), out.String())
	require.NotContains(t, out.String(), string(testSecret))
}

func TestMatches(t *testing.T) {
	require.True(t, testSecret.Matches(string(testSecret)))
	require.False(t, testSecret.Matches(string(testSecret[1:])))
	require.False(t, Secret("").Matches(""))
}

func TestReadSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	_, err := ReadSecret(path)
	require.ErrorIs(t, err, os.ErrNotExist)

	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+testSecret+"\r\n"), 0o600))
	secret, err := ReadSecret(path)
	require.NoError(t, err)
	require.True(t, secret.Matches(string(testSecret)))

	for _, content := range []string{"\n", "hunter2", strings.Repeat("hunter2", maxSecretBytes)} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err = ReadSecret(path)
		require.ErrorContains(t, err, "a secret must have 16 to")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestMutualTLSAppliesToGetConfigForClient(t *testing.T) {
	permissiveConfig := &tls.Config{Certificates: make([]tls.Certificate, 1), RootCAs: x509.NewCertPool()}
	userConfig := permissiveConfig.Clone()
	userConfig.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return permissiveConfig, nil }
	mutualConfig, err := NewMutualConfig(userConfig)
	require.NoError(t, err)
	selected, err := mutualConfig.GetConfigForClient(nil)
	require.NoError(t, err)
	for _, config := range []*tls.Config{mutualConfig, selected} {
		require.Equal(t, tls.RequireAndVerifyClientCert, config.ClientAuth)
		require.EqualValues(t, tls.VersionTLS13, config.MinVersion)
		require.Same(t, permissiveConfig.RootCAs, config.ClientCAs)
	}
	require.Equal(t, tls.NoClientCert, userConfig.ClientAuth, "the user's config must not be modified")
}

func TestCheckAddr(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:7420", "[::1]:0", "localhost:65535", "LOCALHOST:7420", "LocalHost:7420"} {
		assert.NoError(t, CheckAddr(addr, false))
	}
	for addr, expected := range map[string]string{
		"": "HOST:PORT", "127.0.0.1": "HOST:PORT", "127.0.0.1:65536": "HOST:PORT", "127.0.0.1:http": "HOST:PORT",
		":7420": "loopback", "0.0.0.0:7420": "loopback", "localhost.invalid:7420": "loopback",
	} {
		err := CheckAddr(addr, false)
		assert.ErrorIs(t, err, validate.ErrInvalid, addr)
		assert.ErrorContains(t, err, expected, addr)
	}
}
