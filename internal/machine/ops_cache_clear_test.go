package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/validate"
)

func TestCacheClearRemovesValuesAndLoadsOfOneCache(t *testing.T) {
	h := newHarness(t, 1<<20)
	s := h.openSession(time.Hour)
	put := CachePut{Cache: "other", Key: "value", State: cache.Value, Value: "v", TTL: time.Hour}
	mustApply(h, s, OpCachePut, put)
	usedBytes := h.getUsedBytes()
	put.Cache = "c"
	mustApply(h, s, OpCachePut, put)
	claim := CacheClaim{Cache: "c", Key: "loading", Timeout: time.Hour, Wait: true}
	earlier := mustApply(h, s, OpCacheClaim, claim)
	waiter := h.startWaiting(s, 1, OpCacheClaim.Bind(claim))

	mustApply(h, s, OpCacheClear, "c")
	require.Equal(t, LoadClaimed, mustDecodeResult(h, OpCacheClaim, h.requireSinglePush(waiter)).Flag)
	put.Key, put.Token = "loading", earlier.Token
	mustApply(h, s, OpCachePut, put)
	require.Zero(t, mustApply(h, s, OpCacheSize, "c"))

	mustApply(h, s, OpCacheClear, "c")
	require.Equal(t, usedBytes, h.getUsedBytes())

	_, err := ValidateRequest(nil, &Request{Session: s, Seq: 1, Op: Encode(nil, OpCacheClear.Bind("c"))}, Version1)
	require.ErrorIs(t, err, validate.ErrUnsupported)
}
