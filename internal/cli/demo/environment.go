package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/localcluster"
)

// An environment holds the cluster and the engines of one scenario. It is safe for concurrent use.
type environment struct {
	label   string // the prefix of its progress lines
	config  *Config
	cluster *localcluster.Cluster
	engines nodeHandles[*engine.Engine]
}

// nodeHandles holds one handle per node.
type nodeHandles[T any] []T

// forCaller assigns caller indexes to nodes round-robin.
func (p nodeHandles[T]) forCaller(caller int) T { return p[caller%len(p)] }

// connect dials new engines, because an engine whose node was killed has failed over to another
// node.
func (env *environment) connect(ctx context.Context) error {
	for _, n := range env.cluster.Nodes {
		e, err := n.Dial(ctx)
		if err != nil {
			return err
		}
		env.engines = append(env.engines, e)
	}
	return nil
}

func (env *environment) disconnect() {
	var wg sync.WaitGroup // close in parallel, because each Close waits a second for nodes that are down
	for _, e := range env.engines {
		wg.Go(func() { e.Close() })
	}
	wg.Wait()
}

func (env *environment) getEngine(caller int) *engine.Engine { return env.engines.forCaller(caller) }

// logProgress writes a line to Config.Progress.
func (env *environment) logProgress(format string, args ...any) {
	fmt.Fprintf(env.config.Progress, "» %s: %s\n", env.label, fmt.Sprintf(format, args...))
}

// scaleDelay returns d if Config.RealTime is set, and otherwise d/10.
func (env *environment) scaleDelay(d time.Duration) time.Duration {
	if env.config.RealTime {
		return d
	}
	return d / 10
}

// newRandom returns a generator seeded with Config.Seed. It is not safe for concurrent use.
func (env *environment) newRandom() *rand.Rand { return rand.New(rand.NewPCG(env.config.Seed, 0)) }

// killLeader kills the leader's process without a graceful shutdown.
func (env *environment) killLeader(ctx context.Context) error {
	leader, err := env.cluster.WaitForLeader(ctx)
	if err != nil {
		return err
	}
	leader.Kill()
	env.logProgress("killed the leader, %s (process %d)", leader.ID, leader.PID())
	return nil
}

// restartKilledNode restarts the node that killLeader killed.
func (env *environment) restartKilledNode(ctx context.Context) error {
	env.logProgress("restarting the node that was killed")
	return env.cluster.Restart(ctx)
}

// runParallel calls fn in n goroutines, which start simultaneously. It returns the first error,
// which also cancels the context of the other calls.
func runParallel(ctx context.Context, n int, fn func(ctx context.Context, caller int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	start := make(chan struct{})
	for caller := range n {
		group.Go(func() error {
			<-start
			return fn(ctx, caller)
		})
	}
	close(start)
	return group.Wait()
}

// runAllParallel is runParallel for a list of different functions.
func runAllParallel(ctx context.Context, fns ...func(context.Context) error) error {
	return runParallel(ctx, len(fns), func(ctx context.Context, i int) error { return fns[i](ctx) })
}

// An interval holds the start and end times of a call, which took effect at some time between them.
type interval struct{ start, end time.Time }

func timeCall(fn func() error) (interval, error) {
	start := time.Now()
	err := fn()
	return interval{start, time.Now()}, err
}

func (i interval) duration() time.Duration { return i.end.Sub(i.start) }

// drainQueue runs worker on each of handles, which refer to one queue, until the queue has no
// message left to deliver. It returns the queue's final counts.
func drainQueue[T any](ctx context.Context, worker engine.Worker[T], handles ...engine.Queue[T]) (counts delay.Counts, err error) {
	group, ctx := errgroup.WithContext(ctx)
	workerCtx, stop := context.WithCancel(ctx)
	for _, queue := range handles {
		group.Go(func() error { return queue.Work(workerCtx, worker) })
	}
	group.Go(func() (err error) {
		defer stop()
		for {
			if counts, err = handles[0].Counts(ctx); err != nil || counts.Delayed+counts.Ready+counts.Taken == 0 {
				return err
			}
			if err := sleepContext(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	})
	err = group.Wait()
	return counts, err
}

func sleepContext(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
