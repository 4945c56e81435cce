// Package private gives Tenon's own packages access to an engine's internals, without adding
// exported names to package engine. That package sets the variables when it is initialized. Their
// engine parameters have type any, because this package cannot import it.
package private

import (
	"time"

	"github.com/tenon/tenon/internal/dispatch"
	"github.com/tenon/tenon/internal/machine"
)

// DispatcherOf returns the dispatcher of engine, which must be an *engine.Engine.
var DispatcherOf func(engine any) *dispatch.Dispatcher

// SetBackend makes config, which must be an *engine.Config, select backend instead of memory mode.
// A sessionTimeout of 0 selects the default.
var SetBackend func(config any, backend machine.Backend, sessionTimeout time.Duration)
