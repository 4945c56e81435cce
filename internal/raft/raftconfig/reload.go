package raftconfig

import (
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// DisabledTimeout turns off one of Raft's timers.
const DisabledTimeout = time.Hour

// SetTimeout sets Raft's heartbeat and election timeouts, and disables its leader
// lease. If timeout is lower than before, a follower checks it at once. Calls must not
// be concurrent with each other or with ReloadConfig.
//
// ReloadConfig cannot change the lease, and rejects a heartbeat timeout below it, so
// no initial value suits both an idle and a busy node. But Raft loads its
// configuration from an atomic.Value at each use, and this function stores to that.
func SetTimeout(r *raft.Raft, timeout time.Duration) error {
	field := reflect.ValueOf(r).Elem().FieldByName("conf")
	if !field.IsValid() || field.Type() != reflect.TypeFor[atomic.Value]() {
		return errors.New("raft.Raft has no field conf of type atomic.Value; build with hashicorp/raft v1.7.3")
	}
	stored := (*atomic.Value)(field.Addr().UnsafePointer())
	setLease := func(lease time.Duration) {
		config, _ := stored.Load().(raft.Config)
		config.LeaderLeaseTimeout = lease
		stored.Store(config)
	}
	setLease(timeout)
	defer setLease(DisabledTimeout)
	reloaded := r.ReloadableConfig()
	reloaded.HeartbeatTimeout, reloaded.ElectionTimeout = timeout, timeout
	return r.ReloadConfig(reloaded)
}
