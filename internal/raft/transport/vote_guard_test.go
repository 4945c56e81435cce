package transport

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cluster"
)

// A votingSender acknowledges every AppendEntries after latency, and records vote requests.
type votingSender struct {
	rpcSender
	latency      time.Duration
	hold         time.Duration // 0 for a member of format 1
	voteRequests []raft.RequestVoteRequest
	timeoutNow   *raft.TimeoutNowRequest
}

func (s *votingSender) AppendEntries(_ raft.ServerID, _ raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	time.Sleep(s.latency)
	if resp.Success, resp.Term, resp.Addr = true, args.Term, []byte("n2/123456"); s.hold > 0 {
		setHeaderNumber(&resp.RPCHeader, uint64(s.hold))
	}
	return nil
}

func (s *votingSender) RequestVote(_ raft.ServerID, _ raft.ServerAddress, args *raft.RequestVoteRequest, _ *raft.RequestVoteResponse) error {
	s.voteRequests = append(s.voteRequests, *args)
	return nil
}

func (s *votingSender) TimeoutNow(_ raft.ServerID, _ raft.ServerAddress, args *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	s.timeoutNow = args
	return nil
}

func newGuardedTransport() (*Transport, *votingSender) {
	sender := &votingSender{hold: MaxVoteHold}
	return &Transport{rpcSender: sender, voteGuard: voteGuard{hold: MaxVoteHold}}, sender
}

func startTestLease(transport *Transport, term uint64, voters ...cluster.ServerName) *LeaderLease {
	start := time.Now()
	var servers []cluster.Server
	for _, name := range voters {
		servers = append(servers, cluster.Server{Name: name})
	}
	return transport.StartLease(term, servers, func() time.Duration { return time.Since(start) })
}

func sendHeartbeat(t *testing.T, transport *Transport, id raft.ServerID, term uint64) {
	_, err := transport.SendHeartbeat(id, "", raft.RPCHeader{}, term)
	require.NoError(t, err)
}

func TestNodeWithholdsItsVoteAfterAnAppendOrARestart(t *testing.T) {
	for _, startHold := range []func(*Transport){(*Transport).HoldVotesAfterRestart, func(t *Transport) { t.voteGuard.observeAppend(4) }} {
		synctest.Test(t, func(t *testing.T) {
			transport, sender := newGuardedTransport()
			startHold(transport)
			time.Sleep(MaxVoteHold - 1)
			request := &raft.RequestVoteRequest{Term: 5}
			require.False(t, transport.voteGuard.acceptVote(request))
			require.NoError(t, transport.RequestVote("n2", "", request, new(raft.RequestVoteResponse)))
			require.Empty(t, sender.voteRequests, "it must not vote for itself")

			time.Sleep(time.Nanosecond)
			require.True(t, transport.voteGuard.acceptVote(request))
		})
	}
}

func TestLeaseCountsFromTheSendToAMajorityOfVoters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, sender := newGuardedTransport()
		sender.latency = 100 * time.Millisecond
		lease := startTestLease(transport, 4, "n2", "n3", "n4", "n5")
		sendHeartbeat(t, transport, "n2", 4)
		sendHeartbeat(t, transport, "learner", 4)
		sendHeartbeat(t, transport, "n3", 3)
		sender.hold = 0
		sendHeartbeat(t, transport, "n4", 4)
		require.Zero(t, lease.GetExpiry())

		sender.hold = MaxVoteHold
		sendHeartbeat(t, transport, "n5", 4)
		require.Equal(t, 350*time.Millisecond, lease.GetExpiry(), "from the send to n2")
		require.False(t, transport.voteGuard.acceptVote(&raft.RequestVoteRequest{Term: 5}), "the leader is part of that majority")
	})
}

func TestTimeoutNowEndsTheLeaseForTheRestOfTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, _ := newGuardedTransport()
		lease := startTestLease(transport, 4, "n2")
		sendHeartbeat(t, transport, "n2", 4)
		require.NoError(t, transport.SendTimeoutNow("n2", "", raft.RPCHeader{}, 4))
		require.Zero(t, lease.GetExpiry())

		for _, term := range []uint64{4, 6} {
			lease = startTestLease(transport, term, "n2")
			sendHeartbeat(t, transport, "n2", term)
			require.Equal(t, term == 6, lease.GetExpiry() > 0)
		}
	})
}

func TestTimeoutNowExemptsOnlyTheElectionAfterItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, leaderSender := newGuardedTransport()
		require.NoError(t, leader.SendTimeoutNow("n2", "", raft.RPCHeader{}, 4))
		target, sender := newGuardedTransport()
		target.voteGuard.observeAppend(4)
		require.True(t, target.voteGuard.acceptTimeoutNow(leaderSender.timeoutNow))
		for _, term := range []uint64{5, 6} {
			require.NoError(t, target.RequestVote("n3", "", &raft.RequestVoteRequest{Term: term, LeadershipTransfer: true}, new(raft.RequestVoteResponse)))
		}
		require.Equal(t, []raft.RequestVoteRequest{{Term: 5, LeadershipTransfer: true}}, sender.voteRequests)

		target.voteGuard.observeAppend(6)
		require.False(t, target.voteGuard.acceptTimeoutNow(leaderSender.timeoutNow), "it was delayed into a later term")
	})
}
