package transport

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/raft/raftconfig"
	"github.com/tenon/tenon/internal/raft/storage"
)

var discardLogger = slog.New(slog.DiscardHandler)

// The follower has a deposed leader's entry at index 2. The new leader has
// committed its own entry 2, and sends a message that verifies only entry 1.
func TestFollowerAppliesOnlyVerifiedEntries(t *testing.T) {
	countApplied := func(t *testing.T, wrap func(*raft.InmemTransport) raft.Transport) (n int) {
		synctest.Test(t, func(t *testing.T) {
			store, mockFSM := raft.NewInmemStore(), new(raft.MockFSM)
			peers := map[string]string{"follower": "f", "leader": "l"}
			require.NoError(t, store.StoreLogs([]*raft.Log{raftconfig.NewBootstrapEntry(raftconfig.NewInitialServers(peers, "")), {Index: 2, Term: 2, Data: []byte("never committed")}}))
			_, followerTransport := raft.NewInmemTransport("f")
			_, leaderTransport := raft.NewInmemTransport("l")
			leaderTransport.Connect("f", followerTransport)
			leaderTransport.Connect("f", followerTransport)
			follower, err := raft.NewRaft(raftconfig.New("follower", discardLogger), mockFSM, store, store, raft.NewDiscardSnapshotStore(), followerTransport)
			require.NoError(t, err)
			defer func() { require.NoError(t, follower.Shutdown().Error()) }()

			var resp raft.AppendEntriesResponse
			require.NoError(t, wrap(leaderTransport).AppendEntries("follower", "f", &raft.AppendEntriesRequest{
				ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("l"),
				Term: 3, PrevLogEntry: 1, PrevLogTerm: 1, LeaderCommitIndex: 2,
			}, &resp))
			require.True(t, resp.Success)
			synctest.Wait()
			n = len(mockFSM.Logs())
		})
		return n
	}
	require.Equal(t, 1, countApplied(t, func(sender *raft.InmemTransport) raft.Transport { return sender }), "the library no longer needs the clamp")
	require.Zero(t, countApplied(t, func(sender *raft.InmemTransport) raft.Transport {
		return &Transport{rpcSender: sender, asyncAppend: new(storage.AsyncAppend)}
	}))
}

type spySender struct {
	rpcSender
	entryCount int
}

func (s *spySender) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, args *raft.AppendEntriesRequest, _ *raft.AppendEntriesResponse) error {
	s.entryCount = len(args.Entries)
	return nil
}

func TestTransportSupportsPreVoteButNotPipelining(t *testing.T) {
	var wrapped raft.Transport = &Transport{rpcSender: new(rpcClient)}
	require.Implements(t, (*raft.WithPreVote)(nil), wrapped)
	_, err := wrapped.AppendEntriesPipeline("n2", "there")
	require.ErrorIs(t, err, raft.ErrPipelineReplicationNotSupported)
}

func TestTransportBoundsAMessageInBytes(t *testing.T) {
	sender, large := new(spySender), &raft.Log{Data: make([]byte, maxAppendBytes/2)}
	args := &raft.AppendEntriesRequest{PrevLogEntry: 14, LeaderCommitIndex: 18, Entries: []*raft.Log{large, large, large, large}}
	require.NoError(t, (&Transport{rpcSender: sender, asyncAppend: new(storage.AsyncAppend)}).AppendEntries("n2", "there", args, new(raft.AppendEntriesResponse)))
	require.Equal(t, 2, sender.entryCount)
	require.Len(t, args.Entries, 2, "Raft reads this to advance the follower's match index")
	require.EqualValues(t, 16, args.LeaderCommitIndex)
}

func TestMemberThatMissedAPromotionVotesForTheNewVoter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follower := startTestFollower(t)
		members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{
			{ID: "leader", Address: "l"}, {ID: "follower", Address: "f"}, {ID: "new", Address: "n", Suffrage: raft.Nonvoter},
		}})
		require.True(t, follower.sendEntry(raft.Log{Index: 1, Term: leaderTerm, Type: raft.LogConfiguration, Data: members}, 1))
		time.Sleep(4 * raftconfig.DefaultElectionTimeout) // the leader has failed

		requestVotes := func(candidate string, last uint64) (preVote, vote bool) {
			header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(candidate), Addr: []byte(candidate)}
			first, second := new(raft.RequestPreVoteResponse), new(raft.RequestVoteResponse)
			require.NoError(t, follower.leader.RequestPreVote("follower", "f", &raft.RequestPreVoteRequest{RPCHeader: header, Term: 100, LastLogIndex: last, LastLogTerm: leaderTerm}, first))
			require.NoError(t, follower.leader.RequestVote("follower", "f", &raft.RequestVoteRequest{RPCHeader: header, Term: 100, LastLogIndex: last, LastLogTerm: leaderTerm}, second))
			return first.Granted, second.Granted
		}
		preVote, vote := requestVotes("non-member", 2)
		require.False(t, preVote || vote)
		preVote, vote = requestVotes("new", 0)
		require.False(t, preVote || vote, "its log is behind")
		preVote, vote = requestVotes("new", 2)
		require.True(t, preVote && vote)
		_, vote = requestVotes("leader", 2)
		require.False(t, vote, "the follower has already voted in that term")
	})
}
