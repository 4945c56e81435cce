package auth

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/tenon/tenon/internal/validate"
)

var errNoCertificate = errors.New("the callback returned no certificate")

// NewMutualConfig returns a copy of userConfig, for a client or a server, that requires TLS 1.3 and
// verifies the peer. RootCAs and ClientCAs default to each other, and never to the system roots,
// which issue certificates to anyone. A certificate callback that is set for only one role (client
// or server) serves both.
func NewMutualConfig(userConfig *tls.Config) (*tls.Config, error) {
	return NewMutualConfigWithClientAuth(userConfig, tls.RequireAndVerifyClientCert)
}

// NewMutualConfigWithClientAuth is [NewMutualConfig] with the given policy for client certificates,
// which also applies to each result of userConfig.GetConfigForClient.
func NewMutualConfigWithClientAuth(userConfig *tls.Config, clientAuth tls.ClientAuthType) (*tls.Config, error) {
	hasServerCertificate := len(userConfig.Certificates) > 0 || userConfig.GetCertificate != nil || userConfig.GetConfigForClient != nil
	hasClientCertificate := len(userConfig.Certificates) > 0 || userConfig.GetClientCertificate != nil
	switch {
	case !hasServerCertificate && !hasClientCertificate:
		return nil, validate.NewInvalidError("the TLS config has no certificate, which mutual TLS requires; set Certificates")
	case userConfig.RootCAs == nil && userConfig.ClientCAs == nil:
		return nil, validate.NewInvalidError("the TLS config has no CA to verify the peer with; set RootCAs")
	case userConfig.InsecureSkipVerify && userConfig.VerifyConnection == nil && userConfig.VerifyPeerCertificate == nil:
		return nil, validate.NewInvalidError("the TLS config sets InsecureSkipVerify without VerifyConnection or VerifyPeerCertificate")
	}
	config := userConfig.Clone()
	config.MinVersion, config.ClientAuth = tls.VersionTLS13, clientAuth
	config.RootCAs, config.ClientCAs = cmp.Or(userConfig.RootCAs, userConfig.ClientCAs), cmp.Or(userConfig.ClientCAs, userConfig.RootCAs)
	if getConfig := userConfig.GetConfigForClient; getConfig != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			selected, err := getConfig(hello)
			if selected == nil || err != nil {
				return nil, err
			}
			return NewMutualConfigWithClientAuth(selected, clientAuth)
		}
	}
	if !hasClientCertificate {
		config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return callServerCallbacks(request.Context(), config)
		}
	}
	if len(userConfig.Certificates) == 0 && userConfig.GetCertificate == nil && userConfig.GetClientCertificate != nil {
		config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return callClientCallback(hello.Context(), config)
		}
	}
	return config, nil
}

// callServerCallbacks returns the certificate that config would present, as a
// server, to a client that sends no server name.
func callServerCallbacks(ctx context.Context, config *tls.Config) (certificate *tls.Certificate, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		defer cancel()
		certificate, err = selectServerCertificate(config, hello)
		return nil, context.Canceled
	}}
	runLocalHandshake(ctx, &tls.Config{InsecureSkipVerify: true}, server)
	if certificate == nil || err != nil {
		return nil, fmt.Errorf("cannot get a client certificate from GetCertificate or GetConfigForClient; set GetClientCertificate: %w", cmp.Or(err, errNoCertificate))
	}
	return certificate, nil
}

// selectServerCertificate consults config in the same order as crypto/tls.
func selectServerCertificate(config *tls.Config, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if config.GetConfigForClient != nil {
		selected, err := config.GetConfigForClient(hello)
		if err != nil {
			return nil, err
		}
		config = cmp.Or(selected, config)
	}
	switch {
	case len(config.Certificates) > 0:
		return &config.Certificates[0], nil
	case config.GetCertificate != nil:
		return config.GetCertificate(hello)
	}
	return nil, errNoCertificate
}

// callClientCallback returns the result of config.GetClientCertificate.
func callClientCallback(ctx context.Context, config *tls.Config) (certificate *tls.Certificate, err error) {
	ephemeral, err := newSelfSignedCertificate(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		defer cancel()
		certificate, err = config.GetClientCertificate(request)
		return nil, context.Canceled
	}}
	runLocalHandshake(ctx, client, &tls.Config{Certificates: []tls.Certificate{ephemeral}, ClientAuth: tls.RequestClientCert, ClientCAs: config.RootCAs})
	if certificate == nil || err != nil {
		return nil, fmt.Errorf("cannot get a server certificate from GetClientCertificate; set GetCertificate: %w", cmp.Or(err, errNoCertificate))
	}
	return certificate, nil
}

// runLocalHandshake runs a handshake over an in-memory pipe until ctx ends. It
// carries no data and authenticates nothing. Its purpose is to obtain a complete
// argument for a certificate callback: outside crypto/tls one can be built only
// with a nil Context, on which a callback would panic.
func runLocalHandshake(ctx context.Context, client, server *tls.Config) {
	clientEnd, serverEnd := net.Pipe()
	var handshakes sync.WaitGroup
	for _, conn := range []*tls.Conn{tls.Client(clientEnd, client), tls.Server(serverEnd, server)} {
		handshakes.Go(func() {
			defer conn.NetConn().Close()
			_ = conn.HandshakeContext(ctx) // the callback aborts it
		})
	}
	handshakes.Wait()
}
