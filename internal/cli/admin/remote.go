// Package admin implements the operator commands of tenon: it runs a local
// cluster, connects to a running one, manages its members, and backs it up.
package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tenon/tenon/client"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/cli/console"
)

// probesPerTimeout is how many times per Remote.Timeout a long-running command probes the cluster.
const probesPerTimeout = 10

var errResponseTimeout = errors.New("timeout waiting for a response from the cluster")

// A Remote holds the client configuration and the output printer of a command that connects to a
// running cluster. It is not safe for concurrent use.
type Remote struct {
	console.Printer
	Config client.Config
	// Timeout is the maximum time without a response from the cluster.
	Timeout time.Duration
}

// WithEngine dials the cluster and calls fn with the engine. fn has no deadline, but its context is
// cancelled once the cluster has not responded for r.Timeout.
func (r *Remote) WithEngine(ctx context.Context, fn func(context.Context, *engine.Engine) error) error {
	return r.withResponseTimeout(ctx, func(ctx context.Context, responseTimer *time.Timer) error {
		e, err := client.Dial(ctx, r.Config)
		if err != nil {
			return err
		}
		defer e.Close()

		var wg sync.WaitGroup
		defer wg.Wait()
		probeCtx, stop := context.WithCancel(ctx)
		defer stop()
		wg.Go(func() { r.probeQuorum(probeCtx, e, responseTimer) })
		return fn(ctx, e)
	})
}

// probeQuorum periodically sends a read, which needs a quorum, and resets responseTimer after each
// success. It returns when ctx is cancelled.
func (r *Remote) probeQuorum(ctx context.Context, e *engine.Engine, responseTimer *time.Timer) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(r.Timeout / probesPerTimeout):
		}
		if _, err := e.Lock("tenon").Inspect(ctx); err == nil {
			responseTimer.Reset(r.Timeout)
		}
	}
}

// withAdminClient calls fn with an admin client and a context that is cancelled after r.Timeout.
func (r *Remote) withAdminClient(ctx context.Context, fn func(context.Context, *client.Admin) error) error {
	return r.withResponseTimeout(ctx, func(ctx context.Context, _ *time.Timer) error {
		cluster, err := client.NewAdmin(ctx, r.Config)
		if err != nil {
			return err
		}
		return fn(ctx, cluster)
	})
}

// withResponseTimeout calls fn with a context that is cancelled when responseTimer fires. It adds a
// hint to an authentication or timeout error.
func (r *Remote) withResponseTimeout(ctx context.Context, fn func(ctx context.Context, responseTimer *time.Timer) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	responseTimer := time.AfterFunc(r.Timeout, func() { cancel(errResponseTimeout) })
	defer responseTimer.Stop()

	err := fn(ctx, responseTimer)
	switch {
	case errors.Is(err, client.ErrDenied):
		return fmt.Errorf("%w; use the same --secret-file as the nodes, or a --tls-cert signed by their CA", err)
	case errors.Is(context.Cause(ctx), errResponseTimeout) && (errors.Is(err, errResponseTimeout) || errors.Is(err, context.Canceled)):
		writeNote := ""
		if errors.Is(err, engine.ErrUnknown) {
			writeNote = ", so the write may or may not take effect"
		}
		return fmt.Errorf("the cluster at %s has not responded for %v%s; check with `tenon status` that a majority of its members is up, or raise --timeout",
			strings.Join(r.Config.Addrs, ","), r.Timeout, writeNote)
	}
	return err
}
