package engine

import (
	"time"

	"github.com/tenon/tenon/internal/dispatch"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/private"
)

func init() {
	private.DispatcherOf = func(engine any) *dispatch.Dispatcher { return engine.(*Engine).dispatcher }
	private.SetBackend = func(config any, backend machine.Backend, sessionTimeout time.Duration) {
		c := config.(*Config)
		c.backend, c.sessionTimeout = backend, sessionTimeout
	}
}
