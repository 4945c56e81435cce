package machine

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/cache"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/rate"
)

const evictionTestLimit = 64 << 10

// putCacheEntries writes keys 0 to count-1, alternating between two caches.
func putCacheEntries(h *testHarness, count, valueBytes int) {
	value := strings.Repeat("x", valueBytes)
	for i := range count {
		h.PutCached(&CachePut{CacheKey: newCacheKey(i), State: cache.Value, Value: value, TTL: time.Hour - time.Duration(i)})
		h.WakeReadyWaiters()
	}
}

func newCacheKey(i int) CacheKey { return CacheKey{strconv.Itoa(i % 2), strconv.Itoa(i)} }

func isCached(h *testHarness, key CacheKey) bool {
	return h.caches.get(key.Cache).Get(h.now.Due, key.Key) != nil
}

func newLargeSet(name string, valueBytes int) Set {
	return Set{Key: Key{Name: name}, Value: strings.Repeat("x", valueBytes)}
}

func TestCacheEntriesAreEvictedInInsertionOrder(t *testing.T) {
	h := newHarness(t, evictionTestLimit)
	putCacheEntries(h, 40, 1000)
	putCacheEntries(h, 5, 1000) // an overwrite keeps its position
	for _, h := range []*testHarness{h.cloneViaSnapshot(), h} {
		mustApply(h, h.openSession(time.Hour), OpSet, newLargeSet("k", evictionTestLimit/2))
		require.InDelta(t, evictionTestLimit-600, h.getUsedBytes(), 600)
		for i := range 40 {
			require.Equal(t, i >= 13, isCached(h, newCacheKey(i)), "key %d", i)
		}
	}
}

func TestFailedWriteEvictsNothing(t *testing.T) {
	h := newHarness(t, evictionTestLimit)
	session := h.openSession(time.Hour)
	putCacheEntries(h, 100, 1000)
	usedBefore := h.getUsedBytes()
	steps := func() []Call {
		return []Call{OpSet.Bind(newLargeSet("a", evictionTestLimit/2)), OpSet.Bind(newLargeSet("b", evictionTestLimit/2))}
	}
	require.ErrorIs(t, getApplyError(h, session, OpSet, newLargeSet("a", evictionTestLimit)), validate.ErrFull)
	require.ErrorIs(t, getApplyError(h, session, OpCommit, Commit{Steps: steps()}), validate.ErrFull)
	mustApply(h, session, OpCommit, Commit{Mode: DryRun, Steps: steps()[:1]})
	pipeline := &Pipeline{Commands: []Command{{Steps: steps()}}}
	pipeline.ApplyDirect(h.Machine)
	require.ErrorIs(t, pipeline.Commands[0].Err, validate.ErrFull)
	mustApply(h, session, OpCachePut, CachePut{CacheKey: CacheKey{"0", "large"}, State: cache.Value, Value: strings.Repeat("x", evictionTestLimit), TTL: time.Hour})
	require.Equal(t, usedBefore, h.getUsedBytes())
}

func TestPipelinesAndScriptsEvictCacheEntries(t *testing.T) {
	h := newHarness(t, evictionTestLimit)
	putCacheEntries(h, 100, 1000)
	pipeline := &Pipeline{Commands: []Command{{Steps: []Call{OpSet.Bind(newLargeSet("a", evictionTestLimit/3))}}}}
	pipeline.ApplyDirect(h.Machine)
	require.NoError(t, pipeline.Commands[0].Err)
	require.LessOrEqual(t, h.getUsedBytes(), int64(evictionTestLimit))

	script := &Pipeline{Commands: []Command{{Steps: []Call{OpEval.Bind(Eval{})}}}}
	request := h.newRequest(h.openSession(time.Hour), 0, script)
	request.Op = h.NewScriptBatch(h.now, func(o *Overlay, _ *Eval) (EncodedReply, bool) {
		require.NoError(t, o.Run([]Call{OpSet.Bind(newLargeSet("b", evictionTestLimit/3))}))
		require.ErrorIs(t, o.Run([]Call{OpSet.Bind(newLargeSet("c", evictionTestLimit/3))}), validate.ErrFull)
		return nil, true
	}).Execute(&request, script)
	h.send(request)
	require.True(t, mustApply(h, 0, OpGet, Key{Name: "b"}).Found)
	require.LessOrEqual(t, h.getUsedBytes(), int64(evictionTestLimit))
}

func TestEvictingALoadWakesItsWaiter(t *testing.T) {
	h := newHarness(t, evictionTestLimit)
	claim := CacheClaim{CacheKey{"0", "loading"}, time.Hour, true}
	mustApply(h, h.openSession(time.Hour), OpCacheClaim, claim)
	waiter := h.startWaiting(h.openSession(time.Hour), 0, OpCacheClaim.Bind(claim))
	putCacheEntries(h, 100, 1000)
	require.Equal(t, LoadClaimed, mustDecodeResult(h, OpCacheClaim, h.requireSinglePush(waiter)).Flag)
}

func TestEvictionIsBoundedPerBatchAndResumes(t *testing.T) {
	h := newHarness(t, validate.DefaultMaxMemory)
	putCacheEntries(h, maxEvictionsPerOperation+1000, 0)
	h.apply(Entry{TermStart: true, Timestamp: h.now, Version: Version, MaxMemory: evictionTestLimit})
	h.advanceTime(0)
	require.Equal(t, 1000, h.caches.get("0").Len()+h.caches.get("1").Len())
	require.Zero(t, h.TimeUntilDeadline(h.now))
	h.advanceTime(0)
	require.LessOrEqual(t, h.getUsedBytes(), int64(evictionTestLimit))
	require.Positive(t, h.TimeUntilDeadline(h.now))
}

func TestEntriesWrittenAtVersion1AreEvictedAfterTheUpgrade(t *testing.T) {
	h := newHarnessAtVersion(t, evictionTestLimit, Version1)
	session := h.openSession(time.Hour)
	putCacheEntries(h, 100, 1000)
	require.ErrorIs(t, getApplyError(h, session, OpSet, newLargeSet("k", 2000)), validate.ErrFull)
	h.apply(Entry{TermStart: true, Timestamp: h.now, Version: Version2, MaxMemory: evictionTestLimit})
	mustApply(h, session, OpSet, newLargeSet("k", 2000))
	require.False(t, isCached(h, newCacheKey(0)))
}

func TestSlidingLogsStayWithinTheLimiterQuota(t *testing.T) {
	h := newHarness(t, evictionTestLimit)
	session, grantCount := h.openSession(time.Hour), 0
	for range 120 {
		h.advanceTime(time.Second)
		for key := range 20 {
			if mustApply(h, session, OpAllow, Allow{LimiterKey: LimiterKey{"api", strconv.Itoa(key)}, Limit: rate.SlidingWindow(100, time.Hour), N: 1}).Allowed {
				grantCount++
			}
		}
	}
	require.Equal(t, 20*100, grantCount)
	require.InDelta(t, evictionTestLimit/4-16, h.getUsedBytes(), 16)
}
