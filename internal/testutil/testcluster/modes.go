package testcluster

import (
	"testing"
	"testing/synctest"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/raftstore"
)

// A Mode is a running instance of one of the four deployment modes.
type Mode struct {
	Name string
	// A and B are two engines on one state machine. In memory and disk modes, which have only one
	// engine, they are the same. In member mode, A is on the leader and B on a follower. In remote
	// mode they are on the hosts "a" and "b".
	A, B *engine.Engine
	// Cluster is nil in memory and disk modes.
	Cluster *Cluster
}

// ModeNames lists the four modes.
var ModeNames = []string{"memory", "disk", "member", "remote"}

// ForEachMode runs a test in all four modes, in fake time. A maxMemory of 0 is the
// default.
func ForEachMode(t *testing.T, maxMemory int64, test func(*testing.T, Mode)) {
	for _, name := range ModeNames {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, StartMode(t, name, maxMemory)) })
		})
	}
}

// NewMemoryEngine returns an in-memory engine that is closed in the test's cleanup.
func NewMemoryEngine(t testing.TB, config engine.Config) *engine.Engine {
	e, err := engine.New(config)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, e.Close()) })
	return e
}

// StartMode starts the mode with the given name, which is one of ModeNames.
func StartMode(t *testing.T, name string, maxMemory int64) Mode {
	switch name {
	case "memory":
		e := NewMemoryEngine(t, engine.Config{MaxMemory: maxMemory})
		return Mode{Name: name, A: e, B: e}
	case "disk":
		node, err := raftstore.Open(t.Context(), raftstore.Config{Dir: t.TempDir(), MaxMemory: maxMemory})
		requireNoError(t, err)
		t.Cleanup(func() { requireNoError(t, node.Close()) })
		return Mode{Name: name, A: node.Engine(), B: node.Engine()}
	}
	c := Start(t, 3, func(config *raftstore.Config) { config.MaxMemory = maxMemory })
	if followers := c.Followers(); name == "member" {
		return Mode{name, c.Node(c.Leader()).Engine(), c.Node(followers[0]).Engine(), c}
	}
	return Mode{name, c.Dial("a"), c.Dial("b"), c}
}
