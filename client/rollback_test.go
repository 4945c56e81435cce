package client

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/net/handshake"
)

func TestCommitIndexIsIgnoredWithoutLeaderTerm(t *testing.T) {
	var detector rollbackDetector
	connect := func(leader handshake.LeaderTerm, commitIndex uint64) error {
		err := detector.checkLeader(&handshake.Response{Leader: leader})
		if err == nil {
			detector.observeReplies(func([]machine.Reply) {})([]machine.Reply{{Kind: machine.ReplyCommitIndex, Seq: commitIndex}})
		}
		return err
	}
	require.NoError(t, connect(handshake.LeaderTerm{}, 9), "through a member of format 1")
	require.NoError(t, connect(handshake.LeaderTerm{Term: 4, FirstIndex: 6}, 12))
	require.ErrorIs(t, connect(handshake.LeaderTerm{Term: 5, FirstIndex: 12}, 20), machine.ErrRolledBack)
}
