package raftstore

import (
	"context"
	"time"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/machine"
)

// A backend implements [machine.Backend] for the node's own engine.
type backend struct{ *Node }

// Connect implements [machine.Backend].
func (b backend) Connect(ctx context.Context, receive func([]machine.Reply)) (machine.Conn, error) {
	for nextRelay := time.Now(); ; {
		e := b.epoch.Load()
		switch {
		case b.ctx.Err() != nil:
			return nil, context.Cause(b.ctx)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		if conn := b.connectToLeader(e, receive); conn != nil {
			return conn.Upstream, nil
		}
		if !time.Now().Before(nextRelay) {
			if upstream := b.connectThroughMember(e, receive); upstream != nil {
				return upstream, nil
			}
			nextRelay = time.Now().Add(4 * pollInterval)
		}
		sleepContext(e.ctx, pollInterval)
	}
}

// RLockState implements [machine.LocalReplica].
func (b backend) RLockState(allowStale bool) (m *machine.Machine, now clock.Timestamp, _ machine.ReadLock) {
	if allowStale {
		m, now = b.fsm.RLockForStaleRead()
	} else if loop := b.epoch.Load().loop.Load(); loop != nil {
		m, now = loop.RLockForLinearizableRead()
	}
	return m, now, machine.ReadLock{}
}

// RUnlockState implements [machine.LocalReplica].
func (b backend) RUnlockState(machine.ReadLock) { b.fsm.RUnlock() }

// Counters implements [machine.LocalReplica].
func (b backend) Counters() *machine.OperationCounters { return &b.metrics.OperationCounters }

// Run implements [machine.Runner].
func (b backend) Run(p *machine.Pipeline) bool {
	loop := b.epoch.Load().loop.Load()
	return b.config.InMemory && loop != nil && loop.RunPipeline(p)
}

// SetInterpreter implements [machine.ScriptHost].
func (b backend) SetInterpreter(interpret machine.Interpreter) {
	b.interpreter.CompareAndSwap(nil, &interpret)
}
