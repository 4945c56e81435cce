package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/testutil/testports"
)

const (
	rabbitQuorum  = "rabbit-quorum"
	rabbitClassic = "rabbit-classic"
)

// findRabbit returns the paths of RabbitMQ's start script and of Erlang's port
// mapper.
func findRabbit() (server, epmd string, err error) {
	// On Debian, the script in PATH is a wrapper that runs as the system user and uses the system
	// directories.
	server, err = exec.LookPath("/usr/lib/rabbitmq/bin/rabbitmq-server")
	if err != nil {
		server, err = exec.LookPath("rabbitmq-server")
	}
	if err == nil {
		epmd, err = exec.LookPath("epmd")
	}
	if err != nil {
		err = errors.New("install rabbitmq-server (with apt-get or brew), and put Erlang's epmd in PATH")
	}
	return server, epmd, err
}

// startRabbit starts a cluster with its own epmd and Erlang cookie, and returns the AMQP address of
// its first node.
func startRabbit(tb testing.TB, nodes int) string {
	server, epmd, err := findRabbit()
	skipIfMissing(tb, err)
	addrs := testports.Reserve(tb, 1+2*nodes)
	epmdAddr, amqpAddrs, distributionAddrs := addrs[0], addrs[1:1+nodes], addrs[1+nodes:]
	spawnChild(tb, childSpec{Dir: tb.TempDir(), Program: &programSpec{Path: epmd, Args: []string{"-address", "127.0.0.1", "-port", parsePort(epmdAddr)}}})
	waitUntil(tb, "epmd", func() error {
		conn, err := net.Dial("tcp", epmdAddr)
		if err != nil {
			return err
		}
		return conn.Close()
	})

	name := func(i int) string { return fmt.Sprintf("bench%d@localhost", i) }
	var cluster strings.Builder
	cluster.WriteString("cluster_formation.peer_discovery_backend = classic_config\n")
	for i := range nodes {
		fmt.Fprintf(&cluster, "cluster_formation.classic_config.nodes.%d = %s\n", i+1, name(i))
	}
	cookie := rand.Text()
	for i := range nodes {
		dir := tb.TempDir()
		writeFile := func(name, content string) string {
			path := filepath.Join(dir, name)
			require.NoError(tb, os.WriteFile(path, []byte(content), 0o600))
			return path
		}
		writeFile(".erlang.cookie", cookie)
		config := cluster.String() + "log.console.level = warning\nlisteners.tcp.1 = " + amqpAddrs[i] + "\n"
		spawnChild(tb, childSpec{Dir: dir, Program: &programSpec{Path: server, Args: []string{"-noinput"}, Env: []string{
			"HOME=" + dir,
			"ERL_EPMD_PORT=" + parsePort(epmdAddr),
			"ERL_EPMD_ADDRESS=127.0.0.1",
			// These flags also reach the short-lived nodes that RabbitMQ starts.
			"ERL_FLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
			// This makes the script exec the server, so that one kill ends it.
			"RABBITMQ_ALLOW_INPUT=true",
			// By default every node would pin its busiest thread to the same core.
			"RABBITMQ_SCHEDULER_BIND_TYPE=u",
			"RABBITMQ_NODENAME=" + name(i),
			"RABBITMQ_DIST_PORT=" + parsePort(distributionAddrs[i]),
			"RABBITMQ_CONFIG_FILE=" + writeFile("rabbitmq.conf", config),
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + writeFile("advanced.config", "[].\n"),
			"RABBITMQ_CONF_ENV_FILE=" + writeFile("rabbitmq-env.conf", ""),
			"RABBITMQ_ENABLED_PLUGINS_FILE=" + writeFile("enabled_plugins", "[].\n"),
			"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
			"RABBITMQ_LOG_BASE=" + dir,
			"RABBITMQ_LOGS=-",
		}}})
		// Start the nodes sequentially, so that each discovers the first node and joins it.
		dialRabbit(tb, amqpAddrs[i])
	}
	return amqpAddrs[0]
}

// dialRabbit returns a channel on a new connection, in confirm mode.
func dialRabbit(tb testing.TB, addr string) *amqp.Channel {
	var conn *amqp.Connection
	waitUntil(tb, "RabbitMQ", func() (err error) {
		conn, err = amqp.Dial("amqp://" + addr)
		return err
	})
	tb.Cleanup(func() { conn.Close() })
	require.NoError(tb, results.recordSetup(setupRabbit, fmt.Sprint(conn.Properties["version"])))
	channel, err := conn.Channel()
	require.NoError(tb, err)
	require.NoError(tb, channel.Confirm(false))
	return channel
}

// declareQueue declares a durable queue, and returns its number of ready messages.
func declareQueue(tb testing.TB, channel *amqp.Channel, name string, args amqp.Table) int {
	q, err := channel.QueueDeclare(name, true, false, false, false, args)
	require.NoError(tb, err)
	return q.Messages
}

// consumeQueue consumes a queue with manual acknowledgements.
func consumeQueue(tb testing.TB, channel *amqp.Channel, name string) <-chan amqp.Delivery {
	require.NoError(tb, channel.Qos(1000, 0, false))
	deliveries, err := channel.Consume(name, "", false, false, false, false, nil)
	require.NoError(tb, err)
	return deliveries
}

// publishAndConfirm sends a persistent message to a queue, and waits for its confirm.
func publishAndConfirm(ctx context.Context, channel *amqp.Channel, name string, message amqp.Publishing) error {
	message.DeliveryMode = amqp.Persistent
	confirm, err := channel.PublishWithDeferredConfirmWithContext(ctx, "", name, false, false, message)
	if err != nil {
		return err
	}
	return checkResult(confirm.Wait(), nil, "the broker nacked a message")
}

// newRabbitQueue connects to the queue's leader node. Callers share one connection for publishing
// and one for consuming, which lets the broker batch. Only an offer waits for the broker:
// deliveries are prefetched, and AMQP does not confirm an acknowledgement.
func newRabbitQueue(b *testing.B, nodes int, kind string) queue {
	const name = "queue"
	args := amqp.Table{amqp.QueueTypeArg: kind}
	addr := startRabbit(b, nodes)
	publisher, consumer := dialRabbit(b, addr), dialRabbit(b, addr)
	declareQueue(b, publisher, name, args)
	deliveries := consumeQueue(b, consumer, name)
	return queue{
		offer: func(ctx context.Context, id, payload string) error {
			return publishAndConfirm(ctx, publisher, name, amqp.Publishing{MessageId: id, Body: []byte(payload)})
		},
		consume: func(context.Context) (string, string, error) {
			d := <-deliveries
			return d.MessageId, string(d.Body), d.Ack(false)
		},
		length: func() int64 {
			// Closing the channel requeues unacknowledged messages.
			require.NoError(b, consumer.Close())
			return int64(declareQueue(b, publisher, name, args))
		},
	}
}
