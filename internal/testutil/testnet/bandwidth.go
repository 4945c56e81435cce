package testnet

import (
	"context"
	"time"
)

// A Bandwidth limits a route. All connections on the route share one FIFO queue.
type Bandwidth struct {
	BitsPerSecond int64
	// QueueDelay is the backlog at which the route blocks its senders. Under a bulk
	// transfer it is also the latency of every other connection (bufferbloat).
	QueueDelay time.Duration
}

// A bandwidthLimiter is the state of one Bandwidth. Network.mu guards it.
type bandwidthLimiter struct {
	Bandwidth
	busyUntil time.Time
}

// LimitBandwidth limits the traffic from one host to another. If to is AnyHost, all destinations
// share the limit, as on an uplink. Heal removes every limit.
func (n *Network) LimitBandwidth(from, to string, bandwidth Bandwidth) {
	n.updateRoutes(func() { n.limits[route{from, to}] = &bandwidthLimiter{Bandwidth: bandwidth} })
}

// reserveBandwidth queues byteCount bytes on r. It returns when they arrive and when
// the sender may continue, or zero times if r has no limit.
func (n *Network) reserveBandwidth(r route, byteCount int) (arrival, nextSend time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	limiter := n.limits[r]
	if limiter == nil {
		limiter = n.limits[route{r.from, AnyHost}]
	}
	if limiter == nil {
		return time.Time{}, time.Time{}
	}
	if now := time.Now(); limiter.busyUntil.Before(now) {
		limiter.busyUntil = now
	}
	limiter.busyUntil = limiter.busyUntil.Add(time.Duration(8*byteCount) * time.Second / time.Duration(limiter.BitsPerSecond))
	return limiter.busyUntil, limiter.busyUntil.Add(-limiter.QueueDelay)
}

func sleepUntil(ctx context.Context, deadline time.Time) {
	select {
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
}
