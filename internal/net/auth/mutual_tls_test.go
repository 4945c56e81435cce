package auth_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/internal/net/auth"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

// exchangeByte sends one byte from a server to a client, and returns the errors of both.
func exchangeByte(t *testing.T, clientConfig, serverConfig *tls.Config) error {
	t.Helper()
	dialer, err := auth.New("", clientConfig)
	require.NoError(t, err)
	server, err := auth.New("", serverConfig)
	require.NoError(t, err)

	clientEnd, serverEnd := net.Pipe()
	var clientErr error
	var receivers sync.WaitGroup
	receivers.Go(func() {
		defer clientEnd.Close()
		_, clientErr = dialer.Client(clientEnd, "127.0.0.1:7420").Read(make([]byte, 1))
	})
	_, serverErr := server.Server(serverEnd).Write([]byte{1})
	serverEnd.Close()
	receivers.Wait()
	return errors.Join(clientErr, serverErr)
}

// newCallbackConfigs returns a config for each callback, with no other source of
// certificates. The callbacks use their argument, as real ones do.
func newCallbackConfigs(load func(context.Context) (*tls.Config, error), roots *tls.Config) map[string]*tls.Config {
	loadCertificate := func(ctx context.Context) (*tls.Certificate, error) {
		config, err := load(ctx)
		if err != nil {
			return nil, err
		}
		return &config.Certificates[0], nil
	}
	return map[string]*tls.Config{
		"GetCertificate": {RootCAs: roots.RootCAs, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := loadCertificate(hello.Context())
			if err != nil || hello.Conn.RemoteAddr() == nil {
				return nil, err
			}
			return certificate, hello.SupportsCertificate(certificate)
		}},
		"GetClientCertificate": {RootCAs: roots.RootCAs, GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := loadCertificate(request.Context())
			if err != nil {
				return nil, err
			}
			return certificate, request.SupportsCertificate(certificate)
		}},
		"GetConfigForClient": {RootCAs: roots.RootCAs, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return load(hello.Context())
		}},
	}
}

func TestEachCertificateCallbackServesBothRoles(t *testing.T) {
	authority := testcluster.NewAuthority(t)
	static := authority.Issue("127.0.0.1")
	untrusted := testcluster.NewAuthority(t).Issue("127.0.0.1")
	untrusted.RootCAs = static.RootCAs

	var current *tls.Config
	var loadErr error
	load := func(ctx context.Context) (*tls.Config, error) { return current, errors.Join(loadErr, ctx.Err()) }
	for name, dynamic := range newCallbackConfigs(load, static) {
		t.Run(name, func(t *testing.T) {
			current, loadErr = authority.Issue("127.0.0.1"), nil
			assert.NoError(t, exchangeByte(t, dynamic, static), "dialling")
			assert.NoError(t, exchangeByte(t, static, dynamic), "accepting")
			assert.Error(t, exchangeByte(t, untrusted, dynamic), "accepting an untrusted client")

			loadErr = errors.New("the certificate store is down")
			assert.ErrorIs(t, exchangeByte(t, dynamic, static), loadErr)
			assert.ErrorIs(t, exchangeByte(t, static, dynamic), loadErr)
		})
	}
}

func TestClusterAndClientWorkWithOnlyGetCertificate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		static := testcluster.NewAuthority(t).Issue("*.tenon.test")
		dynamic := newCallbackConfigs(func(context.Context) (*tls.Config, error) { return static, nil }, static)["GetCertificate"]
		dynamic.ServerName = "member.tenon.test"
		cluster := testcluster.Start(t, 3, func(config *raftstore.Config) { config.TLS = dynamic })
		require.NoError(t, cluster.Node(cluster.Followers()[0]).Engine().Counter("n").Set(t.Context(), 1))

		remote, err := client.Dial(t.Context(), cluster.ClientConfig("app", func(config *client.Config) { config.TLS = dynamic }))
		require.NoError(t, err)
		defer remote.Close()
		count, err := remote.Counter("n").Add(t.Context(), 1)
		require.NoError(t, err)
		assert.EqualValues(t, 2, count)
	})
}
