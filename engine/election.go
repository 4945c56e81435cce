package engine

import (
	"context"
	"iter"

	"github.com/tenon/tenon/internal/machine"
)

// An Election elects one leader for a role. It is implemented by the [Lock] with the role's name,
// so candidates are elected in FIFO order and the leader has a fencing token.
type Election struct{ lock Lock }

// A Leader identifies the leader of a role. The zero value means that there is none.
type Leader struct {
	Name  string
	Token uint64
}

// Election returns the election for a role.
func (e *Engine) Election(role string) Election { return Election{e.Lock(role)} }

// Campaign blocks until the caller is elected, with name as its [Leader.Name]. It is the leader
// until the lease's context ends. To resign, release the lease.
func (el Election) Campaign(ctx context.Context, name string) (*Lease, error) {
	return el.lock.WithLabel(name).Acquire(ctx)
}

// Do campaigns, runs work as the leader and then resigns; see [Lock.Do].
func (el Election) Do(ctx context.Context, name string, work func(context.Context, *Lease) error) error {
	return el.lock.WithLabel(name).Do(ctx, work)
}

// Leader returns the current leader, or false if there is none.
func (el Election) Leader(ctx context.Context) (Leader, bool, error) {
	state, err := el.lock.Inspect(ctx)
	if len(state.Holders) == 0 || state.Holders[0].Revoked {
		return Leader{}, false, err
	}
	return Leader{state.Holders[0].Label, state.Holders[0].Token}, true, nil
}

// Watch yields the current leader, and then each change, without polling. A slow consumer skips to
// the latest leader. The sequence ends after yielding an error, which includes the end of ctx.
func (el Election) Watch(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		leader, _, err := el.Leader(ctx)
		for yield(leader, err) && err == nil {
			var holder machine.Holder
			holder, err = el.lock.engine.dispatcher.CallAcrossSessions(ctx, machine.OpAwaitHolder, machine.LeaseRef{Name: el.lock.acquireArgs.Name, Token: leader.Token})
			leader = Leader{holder.Label, holder.Token}
		}
	}
}
