package resp_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	remote "github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/internal/testutil/testnet"
	"github.com/tenon/tenon/resp"
)

// shortestClientTimeout is Redisson's default timeout, after which it resends.
const shortestClientTimeout = 3 * time.Second

// incrementCommands each add 1 to key n. replyCount is their number of replies.
var incrementCommands = map[string]struct {
	text       string
	replyCount int
}{
	"INCR":        {encodeCommand("INCR", "n"), 1},
	"inline":      {"INCR n\r\n", 1},
	"script":      {encodeCommand("EVAL", incrementScript, "1", "n"), 1},
	"transaction": {"MULTI\r\nINCR n\r\nEXEC\r\n", 3},
	"watch":       {"WATCH other\r\nMULTI\r\nINCR n\r\nEXEC\r\n", 4},
}

// An outageFixture is a Redis client whose server's engine can lose its cluster.
type outageFixture struct {
	*client
	cluster *testcluster.Cluster
	host    string // of the server's engine
}

// runInClusterModes runs test with the server on the leader, on a follower and on
// a remote engine. Key n is 0, and the engine has a session.
func runInClusterModes(t *testing.T, test func(*testing.T, outageFixture)) {
	for _, mode := range []string{"leader", "follower", "remote"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				cluster := testcluster.Start(t, 3)
				enableScripts(cluster)
				host := map[string]string{"leader": cluster.Leader(), "follower": cluster.Followers()[0], "remote": "a"}[mode]
				var e *engine.Engine
				if mode == "remote" {
					e = cluster.Dial(host)
				} else {
					e = cluster.Node(host).Engine()
				}
				c := startServer(t, e, resp.Config{}).dial()
				c.expectReply("SET n 0", "+OK")
				test(t, outageFixture{c, cluster, host})
			})
		})
	}
}

// startOutage isolates the engine, waits until it has lost its connection to the
// leader, and heals the network remaining later.
func (f outageFixture) startOutage(remaining time.Duration) {
	f.cluster.Net.Isolate(f.host)
	time.Sleep(5 * time.Second)
	time.AfterFunc(remaining, f.cluster.Net.Heal)
}

// getCounter returns key n once the outage and all calls have ended.
func (c *client) getCounter() int {
	time.Sleep(30 * time.Second)
	text, _ := c.runCommand("GET", "n").(string)
	value, err := strconv.Atoi(strings.TrimPrefix(text, "$"))
	require.NoError(c.t, err)
	return value
}

// countReplies reads replyCount replies and counts them by kind: "applied" for an
// integer or an array, or else the first words of the reply.
func (c *client) countReplies(replyCount int) map[string]int {
	counts := map[string]int{}
	for range replyCount {
		text, isText := c.readReply().(string)
		switch {
		case !isText:
			counts["applied"]++
		case strings.HasPrefix(text, "-ERR the call may or may not"):
			counts["unknown"]++
		default:
			code, _, _ := strings.Cut(text, " ")
			counts[code]++
		}
	}
	return counts
}

func TestNoPipelinedCommandAppliesAfterTryAgain(t *testing.T) {
	const commandCount = 2000
	for name, command := range incrementCommands {
		t.Run(name, func(t *testing.T) {
			runInClusterModes(t, func(t *testing.T, f outageFixture) {
				// The outage ends while the server waits for the end of the pipeline.
				f.startOutage(resp.DefaultCommandTimeout + 10*time.Millisecond)
				f.write(strings.Repeat(command.text, commandCount))
				counts := f.countReplies(commandCount * command.replyCount)
				assert.Positive(t, counts["-TRYAGAIN"])
				assert.Zero(t, counts["applied"]+counts["unknown"]+counts["-ERR"]+counts["closed"], counts)
				assert.Zero(t, f.getCounter())
			})
		})
	}
}

func TestResentPipelineAppliesOnce(t *testing.T) {
	const commandCount = 2000
	runInClusterModes(t, func(t *testing.T, f outageFixture) {
		f.startOutage(11 * time.Second)
		for tryAgain := true; tryAgain; {
			start := time.Now()
			f.write(strings.Repeat(encodeCommand("INCR", "n"), commandCount))
			tryAgain = f.countReplies(commandCount)["-TRYAGAIN"] > 0
			assert.Less(t, time.Since(start), shortestClientTimeout)
		}
		assert.Equal(t, commandCount, f.getCounter())
	})
}

func TestReplyPrecedesDefaultClientTimeout(t *testing.T) {
	for _, command := range []string{"INCR n", "GET n", "WATCH n", "SUBSCRIBE news", "LOCK.ACQUIRE l 1000 WAIT 1500", "EVAL 'return 1' 0"} {
		t.Run(command, func(t *testing.T) {
			runInClusterModes(t, func(t *testing.T, f outageFixture) {
				f.startOutage(20 * time.Second)
				start := time.Now()
				f.expectReply(command, "-TRYAGAIN")
				assert.Less(t, time.Since(start), shortestClientTimeout)
			})
		})
	}
}

func TestPipelineWithUnknownOutcomeGetsNoTryAgain(t *testing.T) {
	const commandCount = 20_000
	runInClusterModes(t, func(t *testing.T, f outageFixture) {
		f.cluster.Net.Isolate(f.host)
		start := time.Now()
		f.write(strings.Repeat(encodeCommand("INCR", "n"), commandCount))
		counts := f.countReplies(commandCount)
		assert.Less(t, time.Since(start), shortestClientTimeout)
		assert.Positive(t, counts["unknown"])
		assert.Equal(t, commandCount, counts["unknown"]+counts["-ERR"], counts)
		f.cluster.Net.Heal()
		assert.LessOrEqual(t, f.getCounter(), counts["unknown"])
	})
}

func TestPipelineThatTookEffectGetsNoTryAgain(t *testing.T) {
	for name, parts := range map[string][2]string{
		"split inside a command": {"INCR n\r\nINC", "R n\r\n"},
		"split between commands": {"PING\r\nINCR n\r\n", "INCR n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := newEngine(t, 0)
				c := startServer(t, e, resp.Config{}).dial()
				c.write(parts[0])
				assert.Equal(t, 1, c.countReplies(strings.Count(parts[0], "\n"))["applied"])
				require.NoError(t, e.Close())
				time.Sleep(100 * time.Millisecond)
				c.write(parts[1])
				c.expectReply("", "-ERR the call was not applied")
				c.expectReply("INCR n", "-TRYAGAIN")
			})
		})
	}
}

// The server cannot tell where such a pipeline ends, so its rest may apply.
func TestPipelineThatIsStillArrivingGetsNoTryAgain(t *testing.T) {
	for name, send := range map[string]func(*client) (commandCount int){
		"paused inside a command": func(c *client) int {
			c.write("INCR n\r\n*2\r\n$4\r\nINCR\r\n")
			time.Sleep(20 * time.Second)
			c.write("$1\r\nn\r\nINCR n\r\n")
			return 3
		},
		"sent slowly": func(c *client) int {
			for range 200 {
				c.write("INCR n\r\n")
				time.Sleep(100 * time.Millisecond)
			}
			return 200
		},
	} {
		t.Run(name, func(t *testing.T) {
			runInClusterModes(t, func(t *testing.T, f outageFixture) {
				f.startOutage(12 * time.Second)
				commandCount := make(chan int)
				go func() { commandCount <- send(f.client) }()
				f.expectReply("", "-ERR the call was not applied")
				counts := f.countReplies(<-commandCount - 1)
				assert.Zero(t, counts["-TRYAGAIN"])
				assert.Equal(t, counts["applied"], f.getCounter())
			})
		})
	}
}

// delayedConn delays each write.
type delayedConn struct {
	net.Conn
	delay time.Duration
}

func (c delayedConn) Write(data []byte) (int, error) {
	time.Sleep(c.delay)
	return c.Conn.Write(data)
}

// dialWithDelay returns a remote engine whose calls each take at least delay.
func dialWithDelay(t *testing.T, delay time.Duration) *engine.Engine {
	return testcluster.Start(t, 1).Dial("a", func(config *remote.Config) {
		dial := config.Dial
		config.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := dial(ctx, addr)
			return delayedConn{conn, delay}, err
		}
	})
}

func TestSlowBatchesShareOneTimeout(t *testing.T) {
	const commandCount = 20_000
	synctest.Test(t, func(t *testing.T) {
		c := startServer(t, dialWithDelay(t, 300*time.Millisecond), resp.Config{}).dial()
		c.expectReply("SET n 0", "+OK")
		start := time.Now()
		c.write(strings.Repeat(encodeCommand("INCR", "n"), commandCount))
		counts := c.countReplies(commandCount)
		assert.Less(t, time.Since(start), shortestClientTimeout)
		assert.Positive(t, counts["applied"])
		assert.Equal(t, commandCount, counts["applied"]+counts["unknown"]+counts["-ERR"], counts)
		assert.LessOrEqual(t, c.getCounter(), counts["applied"]+counts["unknown"])
	})
}

func TestCommandStreamCanExceedCommandTimeout(t *testing.T) {
	for name, stream := range map[string]struct {
		callDelay, interval time.Duration
		commandsPerWrite    int
	}{
		"bulk load with fast commits":   {50 * time.Millisecond, 0, 500},
		"multiplexed with slow commits": {300 * time.Millisecond, 70 * time.Millisecond, 1},
	} {
		t.Run(name, func(t *testing.T) {
			const writeCount = 200
			synctest.Test(t, func(t *testing.T) {
				c := startServer(t, dialWithDelay(t, stream.callDelay), resp.Config{}).dial()
				start := time.Now()
				go func() {
					for range writeCount {
						c.write(strings.Repeat(encodeCommand("INCR", "n"), stream.commandsPerWrite))
						time.Sleep(stream.interval)
					}
				}()
				commandCount := writeCount * stream.commandsPerWrite
				assert.Equal(t, map[string]int{"applied": commandCount}, c.countReplies(commandCount))
				assert.Greater(t, time.Since(start), 2*resp.DefaultCommandTimeout)
				time.Sleep(time.Second)
			})
		})
	}
}

func TestOversizedCommandAfterWriteKeepsConnection(t *testing.T) {
	for name, oversized := range map[string]string{
		"bytes":     encodeCommand("MSET", "a", makeString(9<<20), "b", "INCR n\r\n"),
		"arguments": encodeCommand(repeatArgs("DEL", 70_000, "n")...),
	} {
		t.Run(name, func(t *testing.T) {
			runInEachMode(t, 0, func(_ *testing.T, s testServer, _ *engine.Engine) {
				c := s.dial()
				c.write("INCR n\r\n" + oversized + "INCR n\r\nMULTI\r\nINCR n\r\n" + oversized + "EXEC\r\nGET n\r\n")
				c.expectTranscript("=> 1\n=> -ERR Protocol error\n=> 2\n=> +OK\n=> +QUEUED\n=> -ERR Protocol error\n=> -EXECABORT\n=> $2")
			})
		})
	}
}

// serveUntilStopped returns a client of a new server, and a function that makes
// the server stop.
func serveUntilStopped(t *testing.T, e *engine.Engine) (*client, context.CancelFunc) {
	s := testServer{t, testnet.New()}
	listener := s.net.Listen("server", serverAddr)
	ctx, stop := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- resp.Serve(ctx, listener, e, resp.Config{}) }()
	t.Cleanup(func() { assert.NoError(t, <-result) })
	return s.dial(), stop
}

func TestShutdownRepliesToWholePipeline(t *testing.T) {
	for name, parts := range map[string][2]string{
		"split inside a command": {"INCR n\r\nINC", "R n\r\nINCR n\r\n"},
		"split between commands": {"PING\r\nINCR n\r\n", "INCR n\r\nINCR n\r\n"},
		"blocking command":       {"INCR n\r\nDELAY.TAKE q 1000 WAIT 1000\r\nINCR n\r\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			testcluster.ForEachMode(t, 0, func(t *testing.T, mode testcluster.Mode) {
				c, stop := serveUntilStopped(t, mode.B)
				c.expectReply("SET n 0", "+OK")
				c.write(parts[0])
				time.Sleep(100 * time.Millisecond)
				stop()
				time.Sleep(100 * time.Millisecond)
				c.write(parts[1])
				counts := c.countReplies(strings.Count(parts[0]+parts[1], "\n"))
				delete(counts, "+PONG")
				assert.Equal(t, map[string]int{"applied": 1, "-ERR": 2}, counts)
				c.expectReply("", "closed")
			})
		})
	}
}

func TestShutdownRepliesToInFlightWrite(t *testing.T) {
	for delay, expected := range map[time.Duration]string{1500 * time.Millisecond: "1", 4 * time.Second: "-ERR the call may or may not"} {
		t.Run(fmt.Sprint(delay), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := testcluster.Start(t, 1)
				c, stop := serveUntilStopped(t, cluster.Dial("a"))
				c.expectReply("SET n 0", "+OK")
				cluster.Net.Block("n1", "a")
				time.AfterFunc(delay, cluster.Net.Heal)
				c.write("INCR n\r\n")
				synctest.Wait()
				stop()
				c.expectReply("", expected)
				c.expectReply("", "closed")
			})
		})
	}
}
