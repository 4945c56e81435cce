// Package engine is Tenon's API: locks, delayed queues, keys and hashes, Bloom filters, rate
// limiters, caches, publish/subscribe, and transactions that span them.
//
// An [Engine] is created by [New] (in memory), by package raftstore (on disk, or as a cluster
// member) or by package client (remote). Results, errors and limits are the same in every mode.
// Every call is linearizable, takes effect at most once, and is retried automatically across a
// leader change. If there is no leader, a call blocks until there is one or its context ends.
//
// Handles such as [Lock] and [Queue] are small values that refer to state by name. Creating one
// does no I/O and cannot fail; an invalid name fails the first call. Handles are safe for
// concurrent use.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon/tenon/internal/dispatch"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/session"
	"github.com/tenon/tenon/internal/validate"
)

// DefaultSessionTimeout is the session timeout if none is configured.
const DefaultSessionTimeout = 10 * time.Second

// Config configures an in-memory engine. The zero value selects the defaults.
type Config struct {
	// MaxMemory is the limit on the size of the state, in bytes. The default is 1 GiB. See
	// [ErrFull].
	MaxMemory int64
	// Name is the label that [Lock.Inspect] shows for this engine's claims. The default is
	// "hostname/pid".
	Name string
	// Logger receives the engine's logs. By default they are discarded.
	Logger *slog.Logger

	// Set by private.SetBackend. A nil backend selects memory mode.
	backend        machine.Backend
	sessionTimeout time.Duration
}

// An Engine provides access to one Tenon state, local or remote. It is safe for concurrent use, and
// one per process is enough.
type Engine struct {
	dispatcher   *dispatch.Dispatcher
	client       *session.Client // dispatcher.Client(); not for calls
	log          *slog.Logger
	grants       grantRegistry
	handoffs     handoffRegistry
	id           string        // random; the key of Limiter.PerEngine
	lastClaimRef atomic.Uint64 // the Ref of the latest fixed-lease claim, less machine.HandoffRef
	caches       sync.Map      // cache name to *loadGroup
	pagePool     sync.Pool     // of *eventPage

	updateBatchers updateBatcherSet
}

// New returns an in-memory engine. Its state is discarded when it is closed.
func New(config Config) (*Engine, error) {
	e := &Engine{log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), id: "engine:" + rand.Text()}
	e.pagePool.New = func() any { return new(eventPage) }
	var err error
	if e.dispatcher, err = e.newDispatcher(config); err != nil {
		return nil, err
	}
	e.client = e.dispatcher.Client()
	e.client.Go(func(ctx context.Context) {
		<-ctx.Done()
		e.grants.close()
	})
	return e, nil
}

func (e *Engine) newDispatcher(config Config) (*dispatch.Dispatcher, error) {
	if config.Name == "" {
		hostname, _ := os.Hostname() // on error, the pid alone is enough
		config.Name = fmt.Sprintf("%s/%d", hostname, os.Getpid())
	}
	sessionConfig := session.Config{
		Backend:       config.backend,
		Session:       machine.OpenSession{Name: config.Name, Timeout: cmp.Or(config.sessionTimeout, DefaultSessionTimeout)},
		Logger:        e.log,
		OnSessionLost: e.grants.handleSessionLoss,
		OnRevoke:      e.handleRevocation,
		OnLockGranted: e.handoffs.notifyGranted,
	}
	if config.backend != nil {
		return dispatch.New(sessionConfig)
	}
	maxMemory, err := validate.ResolveMemoryLimit(config.MaxMemory)
	if err != nil {
		return nil, err
	}
	return dispatch.NewInMemory(sessionConfig, maxMemory)
}

// ReadLeaseStats counts an engine's use of read leases. An engine on a follower or in a remote client
// leases the keys, counters, hash fields, cached values and filters that it reads repeatedly, and then
// reads them from its own memory. Those reads are still linearizable.
type ReadLeaseStats struct {
	Hits          int64 // reads that were served from the engine's memory
	Invalidations int64 // leased values and filters that the leader revoked
}

// ReadLeaseStats returns the engine's counters since it was created.
func (e *Engine) ReadLeaseStats() ReadLeaseStats {
	hits, invalidations := e.dispatcher.GetReadLeaseStats()
	return ReadLeaseStats{hits, invalidations}
}

// Close shuts down the engine. Calls in progress fail with [ErrClosed], the contexts of its leases
// are canceled, and its auto-renewed locks are released. Fixed leases remain until they expire.
// Close is idempotent.
func (e *Engine) Close() error {
	e.dispatcher.Close()
	return nil
}
