package raftconfig

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestSetRaftTimeoutDisablesLeaderLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, transportA := raft.NewInmemTransport("a")
		_, transportB := raft.NewInmemTransport("b")
		transportA.Connect("b", transportB)
		transportB.Connect("a", transportA)
		var members []*raft.Raft
		for _, transport := range []*raft.InmemTransport{transportA, transportB} {
			store := raft.NewInmemStore()
			require.NoError(t, store.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(
				raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b"}}})}))
			member, err := raft.NewRaft(New(string(transport.LocalAddr()), slog.New(slog.DiscardHandler)), new(raft.MockFSM), store, store, raft.NewDiscardSnapshotStore(), transport)
			require.NoError(t, err)
			defer func() { require.NoError(t, member.Shutdown().Error()) }()
			members = append(members, member)
		}
		time.Sleep(10 * time.Second)
		leader := members[0]
		if leader.State() != raft.Leader {
			leader = members[1]
		}

		for _, timeout := range []time.Duration{5 * time.Second, DefaultElectionTimeout} {
			require.NoError(t, SetTimeout(leader, timeout))
			require.Equal(t, timeout, leader.ReloadableConfig().HeartbeatTimeout)
		}
		transportA.DisconnectAll()
		transportB.DisconnectAll()
		time.Sleep(time.Minute)
		require.Equal(t, raft.Leader, leader.State())
	})
}

func TestRaftLoggerForwardsToSlog(t *testing.T) {
	var replies strings.Builder
	logger := slog.New(slog.NewTextHandler(&replies, &slog.HandlerOptions{Level: slog.LevelDebug}))
	newRaftLogger(logger).With("peer", "n2").Error("it failed", "error", errors.New("two\nlines"))
	require.Contains(t, replies.String(), `msg="it failed" source=raft severity=error peer=n2 error="two\nlines"`)
}
