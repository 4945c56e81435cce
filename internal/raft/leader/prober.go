package leader

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/cluster"
	"github.com/tenon/tenon/internal/notify"
)

// heartbeatRetryInterval is the delay after a heartbeat that a server did not accept.
const heartbeatRetryInterval = 50 * time.Millisecond

// A Prober finds out, with rounds of heartbeats, which of some servers follow this leader. It keeps at
// most one heartbeat in flight to each.
type Prober struct {
	servers    []cluster.Server
	senders    []heartbeatSender // by index in servers
	lastRound  atomic.Uint64     // the number of the last round that was started
	progressed notify.Signal
}

type heartbeatSender struct {
	roundStarted notify.Signal
	// The last rounds that started before a heartbeat that was accepted, and before one that was not.
	ackedRound, failedRound atomic.Uint64
}

// StartProber returns a prober that runs until ctx is done. isFollowing sends one heartbeat, and
// reports whether the server accepts it.
func StartProber(ctx context.Context, servers []cluster.Server, isFollowing func(cluster.Server) bool, startWorker func(work func())) *Prober {
	p := &Prober{servers: servers, senders: make([]heartbeatSender, len(servers)), progressed: notify.New()}
	for i, server := range servers {
		sender := &p.senders[i]
		sender.roundStarted = notify.New()
		startWorker(func() { p.sendHeartbeats(ctx, sender, func() bool { return isFollowing(server) }) })
	}
	return p
}

// sendHeartbeats calls isFollowing until the last round is acknowledged, and then waits for the next.
func (p *Prober) sendHeartbeats(ctx context.Context, sender *heartbeatSender, isFollowing func() bool) {
	for ctx.Err() == nil {
		switch round := p.lastRound.Load(); {
		case round == sender.ackedRound.Load():
			sender.roundStarted.Wait(ctx)
		case isFollowing() || ctx.Err() == nil && isFollowing(): // a pooled connection may predate a restart of the server
			sender.ackedRound.Store(round)
			p.progressed.Notify()
		default:
			sender.failedRound.Store(round)
			p.progressed.Notify()
			select {
			case <-time.After(heartbeatRetryInterval):
			case <-ctx.Done():
			}
		}
	}
}

// startRound makes every sender send a heartbeat, and returns the round's number. It does not block,
// and is safe for concurrent use.
func (p *Prober) startRound() uint64 {
	round := p.lastRound.Add(1)
	for i := range p.senders {
		p.senders[i].roundStarted.Notify()
	}
	return round
}

// Probe returns the servers that accept a heartbeat sent after the call began. It returns once
// isSufficient(responders) is true, every server has accepted or failed, or ctx is done. It has one
// caller at a time.
func (p *Prober) Probe(ctx context.Context, isSufficient func(responders []cluster.Server) bool) (responders []cluster.Server) {
	for round := p.startRound(); ; p.progressed.Wait(ctx) {
		pendingCount := 0
		responders = responders[:0]
		for i := range p.senders {
			if sender := &p.senders[i]; sender.ackedRound.Load() >= round {
				responders = append(responders, p.servers[i])
			} else if sender.failedRound.Load() < round {
				pendingCount++
			}
		}
		if pendingCount == 0 || isSufficient(responders) || ctx.Err() != nil {
			return responders
		}
	}
}
