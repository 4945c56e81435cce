package raftstore_test

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/bloom"
	"github.com/tenon/tenon/delay"
	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/internal/machine"
	"github.com/tenon/tenon/internal/private"
	"github.com/tenon/tenon/internal/testutil/testcluster"
	"github.com/tenon/tenon/rate"
	"github.com/tenon/tenon/resp"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// A formatFixture writes and verifies a state whose creation uses every operation. All its names
// start with prefix.
type formatFixture struct {
	t      *testing.T
	e      *engine.Engine
	prefix string
}

// must and mustFind panic on failure: they cannot take a *testing.T, as a multi-value call must be
// the only argument.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func mustFind[T any](result T, ok bool, err error) T {
	if !must(ok, err) {
		panic("not found")
	}
	return result
}

func (f formatFixture) requireNoError(err error)     { require.NoError(f.t, err) }
func (f formatFixture) getKeys() engine.Keys[string] { return engine.NewKeys(f.e, engine.String()) }
func (f formatFixture) getHash() engine.Hash[string] {
	return engine.NewHash(f.e, f.prefix+"hash", engine.String())
}

func (f formatFixture) getQueue() engine.Queue[string] {
	return engine.NewQueue(f.e, f.prefix+"queue", engine.String())
}

func (f formatFixture) newCache() *engine.Cache[string] {
	return must(engine.NewCache(f.e, f.prefix+"cache", engine.String(), engine.CacheConfig{TTL: day, Size: 10}))
}

func (f formatFixture) getLimiters() (all []engine.Limiter) {
	for i, limit := range []rate.Limit{rate.FixedWindow(9, day), rate.SlidingWindow(9, day), rate.TokenBucket(9, day, 9), rate.LeakyBucket(9, day)} {
		all = append(all, f.e.Limiter(fmt.Sprint(f.prefix, "limiter", i), limit))
	}
	return all
}

func (f formatFixture) makeKey(name string) machine.Key { return machine.Key{Name: f.prefix + name} }
func (f formatFixture) makeScript() machine.Script {
	return machine.Script("return '" + f.prefix + "'")
}

// callDirectly executes calls that the public API makes only under conditions that are hard to
// reproduce.
func (f formatFixture) callDirectly(calls ...machine.Call) {
	for _, call := range calls {
		f.requireNoError(private.DispatcherOf(f.e).CallBlocking(f.t.Context(), call))
	}
}

func (f formatFixture) writeState(c *testcluster.Cluster) {
	f.writeKeys()
	f.writeLocks(c)
	f.writeMessages()
	f.writeOtherTypes()
	f.writeRedisOperations()
}

func (f formatFixture) writeKeys() {
	ctx, p, keys, hash := f.t.Context(), f.prefix, f.getKeys(), f.getHash()
	for _, name := range []string{"key", "deleted", "expiring"} {
		f.requireNoError(keys.Set(ctx, p+name, "value \x00\xff", engine.Forever))
	}
	must(keys.Delete(ctx, p+"deleted"))
	must(keys.Expire(ctx, p+"expiring", day))
	must(f.e.Counter(p+"counter").Add(ctx, -42))
	for _, field := range []string{"field", "deleted", "expiring"} {
		f.requireNoError(hash.Set(ctx, field, "value", engine.Forever))
	}
	must(hash.Delete(ctx, "deleted"))
	must(hash.Expire(ctx, "expiring", day))
	must(hash.Add(ctx, "number", 7))
}

func (f formatFixture) writeLocks(c *testcluster.Cluster) {
	ctx, p := f.t.Context(), f.prefix
	fixedLease := must(f.e.Lock(p + "fixed").WithLabel("label").WithLease(time.Minute).Acquire(ctx))
	f.requireNoError(fixedLease.Extend(ctx, time.Hour))
	must(f.e.Semaphore(p+"session", 5).Permits(2).Acquire(ctx))
	releasingLease := must(f.e.Lock(p + "resigned").Acquire(ctx))
	f.callDirectly(machine.OpBeginRelease.Bind(machine.LeaseRef{Name: p + "resigned", Token: releasingLease.Token()}))
	_ = releasingLease.Release() // it frees the lock, and reports that the lease was no longer held

	released, tx := must(f.e.Lock(p+"released").Acquire(ctx)), f.e.Begin()
	released.In(tx).Fence()
	f.getKeys().In(tx).RequireAbsent(p + "deleted")
	f.e.Counter(p + "token").In(tx).Set(int64(fixedLease.Token()))
	released.In(tx).Release()
	f.requireNoError(tx.Commit(ctx))

	f.callDirectly(
		machine.OpAwaitHolder.Bind(machine.LeaseRef{Name: p + "fixed"}),
		machine.OpReleaseOrphan.Bind(machine.ReleaseOrphan{Name: p + "fixed", Session: 1, Ref: 2}), // this session is not the holder
	)

	// A partitioned holder never acknowledges a forced release.
	must(c.Dial(p).Lock(p + "revoked").Acquire(ctx))
	c.Net.Isolate(p)
	must(f.e.Lock(p + "revoked").ForceRelease(ctx))
}

func (f formatFixture) writeMessages() {
	ctx, q := f.t.Context(), f.getQueue()
	takeMessage := func(id string) engine.Delivery[string] {
		must(q.Offer(ctx, id, "payload", 0))
		return must(q.Take(ctx, time.Minute))
	}
	f.requireNoError(takeMessage("acknowledged").Ack(ctx))
	f.requireNoError(takeMessage("purged").Bury(ctx, "why"))
	must(q.PurgeDead(ctx))
	f.requireNoError(takeMessage("dead").Bury(ctx, "why"))
	must(q.Offer(ctx, "cancelled", "payload", day))
	must(q.Cancel(ctx, "cancelled"))
	must(q.Offer(ctx, "delayed", "payload", time.Second, engine.Headers{"trace": "7"}))
	must(q.Reschedule(ctx, "delayed", day))

	waitCtx, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := q.Take(waitCtx, time.Minute)
	require.ErrorIs(f.t, err, context.DeadlineExceeded)
	synctest.Wait()
}

func (f formatFixture) writeOtherTypes() {
	ctx, p := f.t.Context(), f.prefix
	for _, name := range []string{"filter", "rebuilt", "deleted"} {
		must(f.e.Filter(p+name).Create(ctx, 20, 0.001))
		must(f.e.Filter(p+name).Add(ctx, name))
	}
	f.requireNoError(f.e.Filter(p+"filter").Replace(ctx, p+"rebuilt"))
	must(f.e.Filter(p + "deleted").Delete(ctx))

	for _, limiter := range f.getLimiters() {
		must(limiter.For("used").Allow(ctx, 1))
		must(limiter.For("reset").Allow(ctx, 1))
		f.requireNoError(limiter.For("reset").Reset(ctx))
	}
	mustFind(f.newCache().Get(ctx, "key", func(context.Context, string) (string, bool, error) { return "loaded", true, nil }))

	channel := engine.NewChannel(f.e, p+"channel", engine.String())
	f.requireNoError(must(channel.Subscribe(ctx)).Close())
	must(channel.Subscribe(ctx))
	tx := f.e.Begin()
	channel.In(tx).Publish("event")
	f.requireNoError(tx.Commit(ctx))

	other := machine.OpOpenSession.Bind(machine.OpenSession{Name: "other", Timeout: time.Minute})
	f.callDirectly(other, machine.OpResume.Bind(machine.None{}), machine.OpCacheTouch.Bind(machine.CacheKey{Cache: p + "cache", Key: "key"}))
	session := machine.CloseSession{Session: uint64(other.Result)}
	f.callDirectly(machine.OpKeepAlive.Bind(machine.KeepAlive{Session: session.Session}), machine.OpSuspend.Bind(session), machine.OpCloseSession.Bind(session))
}

// writeRedisOperations runs pipelines, in which reads are logged too.
func (f formatFixture) writeRedisOperations() {
	p, text, filter := f.prefix, f.makeKey("text"), machine.Hashes{Name: f.prefix + "inserted", First: bloom.Sum([]byte("key"))}
	resp.EnableScripts(f.e)
	f.runPipeline(machine.OpEval.Bind(machine.Eval{Source: "return redis.call('SET', KEYS[1], 'by a script')", Keys: []string{p + "scripted"}, Protocol: 2}))
	if p == "log:" {
		f.runPipeline(machine.OpFlushScripts.Bind(machine.FlushScripts{}))
	}
	f.runPipeline(
		machine.OpAppend.Bind(machine.Operand{Key: f.makeKey("renamed"), Value: "1"}),
		machine.OpAddDecimal.Bind(machine.Operand{Key: f.makeKey("renamed"), Value: "0.5"}),
		machine.OpRename.Bind(machine.Rename{Key: f.makeKey("renamed"), To: text.Name}),
		machine.OpSetExpiry.Bind(machine.SetExpiry{Key: text, Delay: day}),
		machine.OpFlush.Bind(machine.Flush{Database: 1}),
		machine.OpFilterInsert.Bind(machine.FilterInsert{Hashes: filter, Plan: must(bloom.NewPlan(20, 0.001))}),
		machine.OpLoadScript.Bind(f.makeScript()), machine.OpCacheScript.Bind(f.makeScript()+" -- cached"),

		machine.OpGet.Bind(text), machine.OpGetRange.Bind(machine.Range{Key: text, Last: -1}),
		machine.OpDescribe.Bind(machine.KeyOrField{Key: text}),
		machine.OpFieldGet.Bind(machine.Field{Key: f.makeKey("hash"), Field: "field"}), machine.OpFieldCount.Bind(f.makeKey("hash")),
		machine.OpCountKeys.Bind(0), machine.OpScan.Bind(machine.ScanArgs{Pattern: "none", Count: 1}),
		machine.OpFilterContains.Bind(filter), machine.OpFilterInfo.Bind(machine.FilterName(filter.Name)),
		machine.OpChannels.Bind("*"), machine.OpCountSubscribers.Bind("channel"), machine.OpCountPatterns.Bind(machine.None{}),
		machine.OpHasScript.Bind(f.makeScript().Digest()),
	)
}

func (f formatFixture) runPipeline(calls ...machine.Call) {
	p := &machine.Pipeline{Transactional: true}
	for _, call := range calls {
		p.Commands = append(p.Commands, machine.Command{Steps: []machine.Call{call}})
	}
	f.requireNoError(p.Check())
	f.callDirectly(p)
	for _, command := range p.Commands {
		f.requireNoError(command.Err)
	}
}

func mustCollect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}

// checkPermanentState verifies the state that does not depend on the date.
func (f formatFixture) checkPermanentState() {
	t, ctx, p := f.t, f.t.Context(), f.prefix
	require.Equal(t, "value \x00\xff", mustFind(f.getKeys().Get(ctx, p+"key")))
	require.Equal(t, "by a script", mustFind(f.getKeys().Get(ctx, p+"scripted")))
	require.EqualValues(t, -42, must(f.e.Counter(p+"counter").Get(ctx)))

	holders := must(f.e.Lock(p + "fixed").Inspect(ctx)).Holders
	require.Len(t, holders, 1)
	require.Equal(t, "label", holders[0].Label)
	require.EqualValues(t, must(f.e.Counter(p+"token").Get(ctx)), holders[0].Token)
	require.InDelta(t, time.Hour, holders[0].Left, float64(time.Minute), "lease time must not advance during downtime")
	for _, name := range []string{"released", "resigned"} {
		require.Greater(t, mustFind(f.e.Lock(p+name).TryAcquire(ctx)).Token(), holders[0].Token)
	}

	deadLetters := mustCollect(f.getQueue().DeadLetters(ctx))
	require.Len(t, deadLetters, 1)
	require.Equal(t, []string{"dead", "payload", "why"}, []string{deadLetters[0].ID, deadLetters[0].Payload, deadLetters[0].Reason})
	require.Equal(t, engine.Headers{"trace": "7"}, mustFind(f.getQueue().Lookup(ctx, "delayed")).Headers)

	require.Equal(t, []bool{true, false}, must(f.e.Filter(p+"filter").ContainsBatch(ctx, []string{"rebuilt", "filter"})))
	require.True(t, must(f.e.Filter(p+"inserted").Contains(ctx, "key")))
	require.False(t, must(f.e.Filter(p+"deleted").Delete(ctx)))

	hasScript := machine.OpHasScript.Bind(f.makeScript().Digest())
	f.callDirectly(hasScript)
	require.EqualValues(t, p == "log:", hasScript.Result, "the later fixture flushed the scripts")
}

// checkExpiringState verifies that state with a TTL of one day exists if isRecent is true, and has
// expired otherwise.
func (f formatFixture) checkExpiringState(isRecent bool) {
	t, ctx, p := f.t, f.t.Context(), f.prefix
	names, fields := []string{p + "counter", p + "hash", p + "key", p + "scripted", p + "token"}, map[string]string{"field": "value", "number": "7"}
	cached, counts := "loaded again", delay.Counts{Ready: 1, Dead: 1}
	if isRecent {
		names, fields["expiring"] = append(names, p+"expiring", p+"text"), "value"
		cached, counts = "loaded", delay.Counts{Delayed: 1, Dead: 1}
		require.Equal(t, "1.5", mustFind(f.getKeys().Get(ctx, p+"text")))
		require.InDelta(t, day-time.Minute, mustFind(f.getKeys().TTL(ctx, p+"expiring")), float64(time.Second))
	}
	require.ElementsMatch(t, names, mustCollect(f.getKeys().List(ctx, p)))
	require.Equal(t, fields, must(f.getHash().All(ctx)))
	require.Equal(t, counts, must(f.getQueue().Counts(ctx)))
	require.Equal(t, cached, mustFind(f.newCache().Get(ctx, "key", func(context.Context, string) (string, bool, error) { return "loaded again", true, nil })))
	for i, limiter := range f.getLimiters() {
		used, reset := must(limiter.For("used").Allow(ctx, 1)), must(limiter.For("reset").Allow(ctx, 1))
		require.True(t, reset.Allowed)
		require.Equal(t, isRecent, used != reset, "limiter %d", i)
	}
}

// checkSession verifies the claims and subscriptions of the writer's session, which must exist only
// if isAlive is true.
func (f formatFixture) checkSession(isAlive bool) {
	t, ctx, p := f.t, f.t.Context(), f.prefix
	holders := must(f.e.Semaphore(p+"session", 5).Permits(1).Inspect(ctx)).Holders
	subscribers := machine.OpCountSubscribers.Bind(machine.ChannelName(p + "channel"))
	f.callDirectly(subscribers)
	if !isAlive {
		require.Empty(t, holders)
		require.Zero(t, subscribers.Result)
		return
	}
	require.Len(t, holders, 1)
	require.Equal(t, 2, holders[0].Permits)
	require.EqualValues(t, 1, subscribers.Result)
	require.True(t, must(f.e.Lock(p + "revoked").Inspect(ctx)).Holders[0].Revoked)
}
