package leader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
)

func TestSortClaimsGroupsSessionsAndMovesNoOtherRequest(t *testing.T) {
	const holderSession, tailSession = 1, 2
	var writes []queuedRequest
	for seq, session := range []uint64{holderSession, 4, 3, 9, tailSession, 4, holderSession, tailSession} {
		writes = append(writes, queuedRequest{Request: machine.Request{Session: session, Seq: uint64(seq)}})
	}
	sortClaims(writes, []int{0, 1, 2, 4, 5, 6, 7}, holderSession, tailSession)
	var order []uint64
	for _, request := range writes {
		order = append(order, request.Seq)
	}
	require.Equal(t, []uint64{4, 7, 1, 3, 5, 2, 0, 6}, order)
}
