package raftstore_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/raftstore"
)

const testSecret = "a secret that is long enough"

// A syncBuffer is a buffer that is safe for concurrent use.
type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (r *syncBuffer) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.buf.Write(p)
}

func (r *syncBuffer) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.buf.String()
}

// A recordingConn records its traffic in both directions.
type recordingConn struct {
	net.Conn
	*syncBuffer
}

func (c recordingConn) Write(p []byte) (int, error) {
	_, _ = c.syncBuffer.Write(p)
	return c.Conn.Write(p)
}

func (c recordingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_, _ = c.syncBuffer.Write(p[:n])
	return n, err
}

func recordTraffic(dial *func(context.Context, string) (net.Conn, error), buffer *syncBuffer) {
	baseDial := *dial
	*dial = func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := baseDial(ctx, addr)
		if err != nil {
			return nil, err
		}
		return recordingConn{conn, buffer}, nil
	}
}

func TestSecretEncryptsAllTrafficAndIsNeverLogged(t *testing.T) {
	var traffic, logs syncBuffer
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		c.StartFirst("n1", "n2")
		c.Join("n2")
		e := c.Dial("a", func(config *client.Config) { config.Secret = testSecret; recordTraffic(&config.Dial, &traffic) })
		require.NoError(t, engine.NewKeys(e, engine.String()).Set(t.Context(), "k", "confidential", engine.Forever))
		var file bytes.Buffer
		_, err := c.Node("n2").Backup(t.Context(), &file, nil)
		require.NoError(t, err)
		require.Contains(t, file.String(), "confidential")

		require.NotEmpty(t, traffic.String())
		for _, text := range []string{"confidential", testSecret, c.Node("n1").Status().Cluster} {
			require.NotContains(t, traffic.String(), text)
		}
		require.NotContains(t, logs.String(), testSecret)
	}, func(config *raftstore.Config) {
		config.Secret, config.Logger = testSecret, slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
		recordTraffic(&config.Dial, &traffic)
	})
}

func TestWrongOrMissingCredentialsAreDenied(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		trustedCA, untrustedCA := testcluster.NewAuthority(t), testcluster.NewAuthority(t)
		trustedConfig := trustedCA.Issue("127.0.0.1")
		untrustedConfig := &tls.Config{Certificates: untrustedCA.Issue("a").Certificates, RootCAs: trustedConfig.RootCAs}
		var logs syncBuffer
		for id, credentials := range map[string]raftstore.Config{"secret": {Secret: testSecret}, "tls": {TLS: trustedConfig}, "misnamed": {TLS: trustedCA.Issue("other.test")}, "plain": {}} {
			c.Restart(id, func(config *raftstore.Config) {
				config.Secret, config.TLS, config.Logger = credentials.Secret, credentials.TLS, slog.New(slog.NewTextHandler(&logs, nil))
			})
		}
		for _, test := range []struct {
			node                  string
			client                client.Config
			clientError, nodeLogs string
		}{
			{"secret", client.Config{}, "missing secret", "missing secret"},
			{"secret", client.Config{Secret: testSecret + "?"}, "wrong secret", "wrong secret"},
			{"tls", client.Config{}, "missing certificate", "missing certificate"},
			{"tls", client.Config{TLS: untrustedConfig}, "peer rejected the local certificate", "certificate failed verification"},
			{"tls", client.Config{TLS: untrustedCA.Issue("a")}, "unknown authority", "peer rejected the local certificate"},
			{"misnamed", client.Config{TLS: trustedConfig}, "certificate failed verification", "peer rejected the local certificate"},
			{"plain", client.Config{TLS: trustedConfig}, "the node has none", "this node has none"},
		} {
			var traffic syncBuffer
			config, before := test.client, len(logs.String())
			config.Addrs, config.Dial = []string{c.Addr(test.node)}, c.Net.Dialer("a")
			recordTraffic(&config.Dial, &traffic)
			status, err := client.Ask(t.Context(), config)
			require.ErrorIs(t, err, client.ErrDenied, test.clientError)
			require.ErrorContains(t, err, test.clientError)
			require.NotContains(t, err.Error(), testSecret)
			require.Zero(t, status)
			require.NotContains(t, traffic.String(), c.Node(test.node).Status().Cluster)
			time.Sleep(10 * time.Second)
			require.Contains(t, logs.String()[before:], test.nodeLogs)
		}

		_, err := c.Open(t.Context(), "joiner", withJoin(c.Addr("secret")))
		require.ErrorIs(t, err, raftstore.ErrDenied)
	})
}

func TestInsecureConfigIsRejectedBeforeCreatingFiles(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		authority := testcluster.NewAuthority(t)
		trustedConfig := authority.Issue("n1.test")
		for _, test := range []struct {
			config   raftstore.Config
			expected string
		}{
			{raftstore.Config{Advertise: "n1.test:1"}, "not on loopback"},
			{raftstore.Config{Join: []string{"n1.test:1"}}, "not on loopback"},
			{raftstore.Config{ID: "a", Peers: map[string]string{"a": "127.0.0.1:1", "b": "b.test:1"}}, "not on loopback"},
			{raftstore.Config{Listener: c.Net.Listen("x", "192.0.2.9:1")}, "not on loopback"},
			{raftstore.Config{Secret: "short"}, "a secret must have 16"},
			{raftstore.Config{Secret: testSecret, TLS: trustedConfig}, "not both"},
			{raftstore.Config{TLS: &tls.Config{RootCAs: trustedConfig.RootCAs}}, "no certificate"},
			{raftstore.Config{TLS: &tls.Config{Certificates: trustedConfig.Certificates}}, "no CA"},
			{raftstore.Config{TLS: &tls.Config{Certificates: trustedConfig.Certificates, RootCAs: trustedConfig.RootCAs, InsecureSkipVerify: true}}, "sets InsecureSkipVerify"},
			{raftstore.Config{TLS: trustedConfig, Advertise: "0.0.0.0:1"}, "needs a host"},
		} {
			test.config.Dir, test.config.Dial = c.Dir("x"), c.Net.Dialer("x")
			if test.config.Listener == nil {
				test.config.Listener = c.Net.Listen("x", c.Addr("x"))
			}
			_, err := raftstore.Open(t.Context(), test.config)
			require.ErrorContains(t, err, test.expected)
			require.NoDirExists(t, c.Dir("x"))
		}
		_, err := client.Dial(t.Context(), client.Config{Addrs: []string{"n1.test:1"}, Dial: c.Net.Dialer("a")})
		require.ErrorContains(t, err, "not on loopback")

		// An address that is stored in the data directory needs credentials too.
		c.Restart("n1", withAdvertise("n1.test:1"), func(config *raftstore.Config) { config.TLS = trustedConfig })
		time.Sleep(time.Second)
		require.NoError(t, c.Stop("n1"))
		_, err = c.Open(t.Context(), "n1")
		require.ErrorContains(t, err, `"n1.test:1" is not on loopback`)
	})
}

// Members know each other by host names, whose addresses change at each restart.
// The client reaches only a load balancer, and its dials of members time out.
func TestClusterBehindLoadBalancerWithChangingIPs(t *testing.T) {
	runOnEmptyCluster(t, func(t *testing.T, c *testcluster.Cluster) {
		authority, ids := testcluster.NewAuthority(t), []string{"n1", "n2", "n3"}
		start := func(id, subnet string, configure ...func(*raftstore.Config)) {
			c.SetAddr(id, subnet+id[1:]+":7420")
			c.Net.SetAlias(id+".tenon.test:7420", c.Addr(id))
			c.Net.SetAlias("any.tenon.test:7420", c.Addr("n1"), c.Addr("n2"), c.Addr("n3"))
			c.Restart(id, append(configure, func(config *raftstore.Config) {
				config.Advertise, config.TLS = id+".tenon.test:7420", authority.Issue("*.tenon.test")
			})...)
		}
		withLoadBalancer := func(config *client.Config) {
			config.Addrs, config.TLS = []string{"any.tenon.test:7420"}, authority.Issue("client")
			config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				if addr != "any.tenon.test:7420" {
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return c.Net.Dialer("a")(ctx, addr)
			}
		}
		start("n1", "192.0.2.")
		require.NoError(t, c.Stop("n1"))
		start("n1", "192.0.2.", withJoin("any.tenon.test:7420"))
		c.Net.SetAlias("any.tenon.test:7420", c.Addr("n1"))
		workload := startLoad(t, c.Dial("a", withLoadBalancer))
		start("n2", "192.0.2.", withJoin("any.tenon.test:7420"))
		start("n3", "192.0.2.", withJoin("any.tenon.test:7420"))
		requireVoters(t, c, ids...)
		for _, id := range ids {
			require.NoError(t, c.Stop(id))
			start(id, "198.51.100.")
			time.Sleep(time.Second)
		}
		require.Equal(t, "n2.tenon.test:7420", getMemberFromLeader(t, newAdmin(t, c, withLoadBalancer), "n2").Addr)
		workload.finish()
	})
}
