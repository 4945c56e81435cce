package workload

import (
	"context"
	"strings"
	"time"

	"github.com/tenon/tenon/internal/faults/history"
)

const (
	readInterval = 5 * time.Millisecond
	// pollDuration bounds a run of equal reads, and so how many reads a kill leaves unchecked.
	pollDuration = time.Second
	// A new object of each type becomes hot every hotObjectPeriod, and a new filter key every
	// hotFilterKeyPeriod.
	hotObjectPeriod    = 4 * time.Second
	hotFilterKeyPeriod = 500 * time.Millisecond
	maxTTL             = 300 * time.Millisecond
)

// Each object has its own reader, so that a blocked read does not stop the reads of another object
// that is still leased.
var readHeavyTasks = []task{
	newObjectReader(history.HotKey),
	newObjectReader(history.HashField),
	newObjectReader(history.CacheEntry),
	newObjectReader(history.Counter),
	{"filter-reader", time.Millisecond, func(c *client, ctx context.Context) {
		c.pollRead(ctx, func() history.Op { return c.newHotFilterOp(history.FilterContains) })
	}, true},
	{"hot-writer", 150 * time.Millisecond, (*client).writeHotObject, false},
}

func newObjectReader(object history.Object) task {
	return task{string(object) + " reader", time.Millisecond, func(c *client, ctx context.Context) {
		c.pollRead(ctx, func() history.Op { return c.newHotObjectOp(history.Get, object) })
	}, true}
}

func (c *client) newHotObjectOp(kind history.Kind, object history.Object) history.Op {
	prefix := strings.ReplaceAll(string(object), " ", "-")
	return history.Op{Kind: kind, Object: object, Name: c.getPeriodName(prefix, hotObjectPeriod)}
}

func (c *client) newHotFilterOp(kind history.Kind) history.Op {
	return history.Op{Kind: kind, Name: filterName, Item: c.getPeriodName("hot", hotFilterKeyPeriod)}
}

// pollRead repeats the read that newRead returns for pollDuration. Of each run of equal
// reads it records only the first and the last: if those are linearizable and the value did not
// change in between, so are the others.
func (c *client) pollRead(ctx context.Context, newRead func() history.Op) {
	var current, unrecorded history.Op // the current run's read without its times, and its last read
	endRun := func() {
		if unrecorded.Outcome == history.Completed {
			c.recorder.RecordReturned(unrecorded)
		}
		unrecorded = history.Op{}
	}
	defer endRun()
	for end := c.recorder.Now() + pollDuration; ctx.Err() == nil && c.recorder.Now() < end; time.Sleep(readInterval) {
		read := newRead()
		read.Client = c.name
		readCtx, cancel := context.WithTimeout(ctx, c.chooseTimeout())
		callTime := c.recorder.Now()
		c.invoke(readCtx, &read)
		timed := read
		timed.Call, timed.Return = callTime, c.recorder.Now()
		cancel()

		if read == current {
			unrecorded = timed
		} else {
			endRun()
			c.recorder.RecordReturned(timed)
			current = read
		}
	}
}

// writeHotObject changes one of the objects that the readers poll. Across both drivers the writes
// are plain commands, transactions, scripts and expiries, all of which must invalidate a lease.
func (c *client) writeHotObject(ctx context.Context) {
	registerKind := chooseRandom(c, history.Set, history.Set, history.Set, history.Set, history.Delete)
	op := chooseRandom(c,
		c.newHotObjectOp(registerKind, history.HotKey),
		c.newHotObjectOp(registerKind, history.HashField),
		c.newHotObjectOp(registerKind, history.CacheEntry),
		c.newHotObjectOp(chooseRandom(c, history.Deposit, history.Transfer, history.Swap), history.Counter),
		c.newHotFilterOp(history.FilterAdd),
	)
	if op.Object == history.CacheEntry && !c.driver.hasFullAPI() {
		return
	}
	op.N = 1 + c.Int64N(1e9)
	if supportsTTL := op.Object == history.HotKey || op.Object == history.HashField && c.driver.hasFullAPI(); supportsTTL && op.Kind == history.Set && c.IntN(3) == 0 {
		op.Duration = time.Millisecond + c.randomDuration(maxTTL)
	}
	c.callWithTimeout(ctx, op)
}
