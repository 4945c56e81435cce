package command

import (
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/redis/protocol"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/lock"
)

func listLockCommands() []Spec {
	return []Spec{
		newSpec("lock.acquire", -3, writeFirstKeyFlags|FlagNoScript, lockAcquireCommand),
		newSpec("lock.renew", 4, writeFirstKeyFlags|FlagNoScript, lockRenewCommand),
		newSpec("lock.release", 3, writeFirstKeyFlags|FlagNoScript, lockReleaseCommand),
	}
}

func lockAcquireCommand(r *Request) ReplyFunc {
	nonBlocking := machine.Acquire{Name: r.args[0], Label: r.ClientName, Capacity: lock.Whole, Weight: lock.Whole, Lease: r.parseMilliseconds("lease", r.args[1], validate.MinLease)}
	blocking := nonBlocking
	blocking.Wait = true
	return translateBlockingCommand(r, machine.OpAcquire, nonBlocking, blocking, func(grant *machine.Grant) protocol.Value {
		if grant.Token == 0 {
			return protocol.NewNil()
		}
		return protocol.NewInt(int64(grant.Token))
	})
}

// parseLockHold parses a lock name and a fencing token. It makes the command reply 0 if the token
// does not hold the lock.
func (r *Request) parseLockHold() machine.LeaseRef {
	r.setFallbackReply(validate.ErrNotHeld, zeroReply)
	return machine.LeaseRef{Name: r.args[0], Token: uint64(r.parseInt(r.args[1]))}
}

func lockRenewCommand(r *Request) ReplyFunc {
	addStep(r, machine.OpRenew, machine.Renew{LeaseRef: r.parseLockHold(), Lease: r.parseMilliseconds("lease", r.args[2], validate.MinLease)})
	return oneReply
}

func lockReleaseCommand(r *Request) ReplyFunc {
	addStep(r, machine.OpRelease, r.parseLockHold())
	return oneReply
}
