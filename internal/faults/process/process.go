//go:build linux

// Package process runs the members and clients of the fault harness as child processes. It has both
// the parent's control side and the child's side.
package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenon/tenon/internal/faults/failpoint"
	"github.com/tenon/tenon/internal/faults/network"
	"github.com/tenon/tenon/internal/faults/workload"
	"github.com/tenon/tenon/raftstore"
)

// controlTimeout is the timeout of a control RPC to a child.
const controlTimeout = time.Minute

// The documented bounds of the difference between two clock rates.
const (
	MaxSessionDrift   = 0.01
	MaxReadLeaseDrift = 0.1
)

// Now reads the monotonic clock, which is the same for all processes.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // never fails on Linux
	return time.Duration(now.Nano())
}

// A Role is the backend that a process runs its workload against.
type Role int

// The roles.
const (
	Member Role = iota // an embedded node, which also serves the Redis port
	Remote             // a remote engine
	Redis              // connections to the Redis ports
)

// A Spec configures a child process. Its addresses are the proxy's virtual addresses.
type Spec struct {
	Name       string
	Role       Role
	Seed       uint64
	ProxyAddr  string `json:"Switch"`
	HistoryDir string `json:"Journals"`
	Planted    string // the name of the enabled planted bug, if any
	Tasks      workload.TaskSet

	SessionTimeout time.Duration // of its engine; 0 is Tenon's default

	Addrs []string // the addresses that a client dials, or that a member joins through

	// Only for the role Member.
	Dir, Addr, RedisAddr string
	Peers                map[string]string
	Replace              bool
}

// A Report is the status of a child process.
type Report struct {
	Open             bool // its node or engine is open
	Status           raftstore.Status
	SnapshotInstalls int64  // snapshots installed from a leader
	LastDigestIndex  uint64 // log index of the last recorded digest
	HoldsLock        bool   // the lease that AcquireLock took has not been lost
}

// LeaseStats counts the reads that were served under a lease, by its holder.
type LeaseStats struct {
	LeaderReads, FollowerReads, RemoteReads int64
	Invalidations                           int64 // of engine leases
}

// Add adds other to s.
func (s *LeaseStats) Add(other LeaseStats) {
	s.LeaderReads += other.LeaderReads
	s.FollowerReads += other.FollowerReads
	s.RemoteReads += other.RemoteReads
	s.Invalidations += other.Invalidations
}

// Usage is the resource usage of a process, by resource name.
type Usage map[string]int64

// The resources.
const (
	Heap        = "live heap"
	Resident    = "resident memory"
	Goroutines  = "goroutines"
	Descriptors = "descriptors"
	Disk        = "disk"
)

// A Process is a running child. It dies with its parent. It is safe for
// concurrent use.
type Process struct {
	name    string
	proxy   *network.Proxy
	child   *os.Process
	control *rpc.Client
	exited  chan struct{}
	exitErr error // set before exited is closed
}

// Start launches program, which must call [Main], and registers its addresses with proxy.
func Start(program string, spec Spec, proxy *network.Proxy, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	spec.ProxyAddr = proxy.Addr()
	argument, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, string(argument))
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if spec.Role == Member && spec.Seed%2 == 1 { // as `tenon serve` runs on a small machine
		cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	}

	var addrs [listenerCount]net.Addr
	for i := range addrs {
		file, addr, err := createListenerFile()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		cmd.ExtraFiles, addrs[i] = append(cmd.ExtraFiles, file), addr
	}
	control, err := rpc.Dial("tcp", addrs[controlListener].String())
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, control.Close())
	}
	if spec.Role == Member {
		proxy.Register(spec.Addr, spec.Name, addrs[memberListener])
		proxy.Register(spec.RedisAddr, spec.Name, addrs[redisListener])
	}
	p := &Process{name: spec.Name, proxy: proxy, child: cmd.Process, control: control, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		p.exitErr = cmd.Wait()
		proxy.Unregister(spec.Name)
		control.Close()
	}()
	return p, nil
}

// The listeners that a child inherits, in order.
const (
	controlListener = iota
	memberListener
	redisListener
	listenerCount
)

func createListenerFile() (*os.File, net.Addr, error) {
	listener, err := network.Listen()
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	file, err := listener.File()
	return file, listener.Addr(), err
}

// Kill sends SIGKILL to all the processes, and then waits until they have exited.
func Kill(processes ...*Process) {
	for _, p := range processes {
		p.proxy.Unregister(p.name) // before another process can reuse its ports
		_ = p.child.Kill()         // fails only if the process has exited
	}
	for _, p := range processes {
		<-p.exited
	}
}

// Pause stops the process with SIGSTOP for d. If it has exited, the next RPC reports that.
func (p *Process) Pause(d time.Duration) {
	_ = p.child.Signal(syscall.SIGSTOP)
	time.Sleep(d)
	_ = p.child.Signal(syscall.SIGCONT)
}

// GetReport returns the status of the process.
func (p *Process) GetReport() (r Report, err error) {
	err = p.call("GetReport", true, &r)
	return r, err
}

// GetLeaseStats returns the counts since the process started.
func (p *Process) GetLeaseStats() (s LeaseStats, err error) {
	err = p.call("GetLeaseStats", true, &s)
	return s, err
}

// GetUsage runs a garbage collection in the process, and returns its resource usage.
func (p *Process) GetUsage() (u Usage, err error) {
	err = p.call("GetUsage", true, &u)
	return u, err
}

// SetFailpoints replaces the failpoint settings of the process, except for its planted bug.
func (p *Process) SetFailpoints(s failpoint.Settings) error { return p.call("SetFailpoints", s, nil) }

// SetClockDrift makes the lease clock of the process slow by fraction, or restores its initial rate
// if fraction is 0.
func (p *Process) SetClockDrift(fraction float64) error {
	return p.call("SetClockDrift", fraction, nil)
}

// SetLoad starts the workload as soon as the process is open, or stops it and waits for it to
// finish.
func (p *Process) SetLoad(enabled bool) error { return p.call("SetLoad", enabled, nil) }

// AcquireLock makes the process's engine acquire and hold the lock that is named after the process.
func (p *Process) AcquireLock() error { return p.call("AcquireLock", true, nil) }

// Shutdown stops a member's clients, Redis port and node, as `tenon serve` does on
// SIGTERM. The process stays until it is killed.
func (p *Process) Shutdown() error { return p.call("Shutdown", true, nil) }

func (p *Process) call(method string, args, reply any) error {
	select {
	case call := <-p.control.Go("Child."+method, args, reply, nil).Done:
		if call.Error == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("process %s has exited; see its log: %w", p.name, errors.Join(p.exitErr, call.Error))
		case <-time.After(time.Second):
			return fmt.Errorf("process %s has failed; see its log: %w", p.name, call.Error)
		}
	case <-time.After(controlTimeout):
		return fmt.Errorf("process %s did not respond to %s within %v", p.name, method, controlTimeout)
	}
}
