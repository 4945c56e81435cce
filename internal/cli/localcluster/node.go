package localcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

// A Node is one member of a [Cluster], running or not. It is safe for
// concurrent use.
type Node struct {
	ID   string
	Addr string
	Dir  string // its data directory

	RedisAddr string // empty unless Config.Redis is set
	HTTPAddr  string // empty unless Config.HTTP is set

	config  Config
	peers   string
	process atomic.Pointer[process] // the latest; nil before the first start
}

// A process is one run of a node.
type process struct {
	*os.Process
	reportExit atomic.Bool   // an exit is unexpected, and is passed to Config.OnExit
	exited     chan struct{} // closed once it has been reaped
	err        error         // describes the exit; set before exited is closed
}

// LogPath returns the path of the file that the node logs to.
func (n *Node) LogPath() string { return n.Dir + ".log" }

// PID returns the id of the node's latest process.
func (n *Node) PID() int { return n.process.Load().Pid }

// IsRunning reports whether the node's process is running.
func (n *Node) IsRunning() bool {
	p := n.process.Load()
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill kills the node's process as kill -9 does, and waits until it has exited.
func (n *Node) Kill() {
	if p := n.process.Load(); p != nil {
		p.reportExit.Store(false)
		_ = p.Kill() // it fails only if the process has exited
		<-p.exited
	}
}

// start starts the node's process unless it is running, and waits until it responds.
func (n *Node) start(ctx context.Context) error {
	if n.IsRunning() {
		return nil
	}
	p, err := n.startProcess()
	if err != nil {
		return fmt.Errorf("cannot start node %s: %w", n.ID, err)
	}
	n.process.Store(p)
	return pollUntilSuccess(ctx, func(ctx context.Context) error {
		if !n.IsRunning() {
			return retry.Permanent(p.err)
		}
		_, err := n.getStatus(ctx)
		p.reportExit.Store(err == nil)
		return err
	})
}

func (n *Node) startProcess() (*process, error) {
	log, err := os.OpenFile(n.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(n.config.Executable, "serve", "--id", n.ID, "--data", n.Dir, "--peers", n.peers,
		"--redis="+n.RedisAddr, "--http="+n.HTTPAddr, "--until-stdin-closes")
	if n.config.Password != "" {
		// The user's file may be a pipe, which can be read only once.
		passwordFile := n.Dir + ".password"
		if err := os.WriteFile(passwordFile, []byte(n.config.Password), 0o600); err != nil {
			return nil, err
		}
		cmd.Args = append(cmd.Args, "--password-file", passwordFile)
	}
	// TENON_ variables set flags, and the user's values do not apply to this node.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TENON_") })
	cmd.Stderr = log
	// The command keeps the pipe open until Wait returns, or this process dies.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // cmd.ProcessState has the same information
		p.err = fmt.Errorf("node %s exited (%v); its last log line is: %s", n.ID, cmd.ProcessState, readLastLine(n.LogPath()))
		if p.reportExit.Load() && n.config.OnExit != nil {
			n.config.OnExit(p.err)
		}
	}()
	return p, nil
}

func readLastLine(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func (n *Node) getStatus(ctx context.Context) (client.Status, error) {
	return client.Ask(ctx, client.Config{Addrs: []string{n.Addr}})
}

// Dial returns an engine that connects only to n while n is running, so that a follower has to
// forward its calls.
func (n *Node) Dial(ctx context.Context) (*engine.Engine, error) {
	config := client.Config{
		Addrs: []string{n.Addr},
		Name:  "client of " + n.ID,
		// The client and the nodes share one machine, which may stall them all at once.
		SessionTimeout: time.Minute,
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			if addr != n.Addr && n.IsRunning() {
				return nil, fmt.Errorf("this client is pinned to node %s", n.ID)
			}
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
	}
	var e *engine.Engine
	err := pollUntilSuccess(ctx, func(ctx context.Context) (err error) {
		e, err = client.Dial(ctx, config)
		return err
	})
	return e, err
}
